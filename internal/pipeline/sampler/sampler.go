// Package sampler reads the batches that a sampler of the user's own chooses, and keeps their state.
// As with PyTorch's DataLoader, the sampler gives one rank's batches, and nothing divides them again.
package sampler

import (
	"context"
	"errors"
	"fmt"
	"io"

	"headrace/internal/base/explain"
	"headrace/internal/catalog/dataset"
	"headrace/internal/pipeline"
	"headrace/internal/read/fetch"
	"headrace/internal/read/loader"
	"headrace/internal/transform/view"
)

// Lot is batches that the sampler gave in a row. A run reads one lot, and the next run starts from its last state.
type Lot struct {
	// Epoch is the sampler's, and Given counts its batches in that epoch before these.
	Epoch int64 `json:"epoch"`
	Given int64 `json:"given"`
	// Batches hold positions. A negative one counts from the end.
	Batches [][]int64 `json:"batches"`
	// Last means that the epoch has no more.
	Last bool `json:"last"`
}

// Of is the plan that reads a lot of a dataset.
func Of(d *dataset.Dataset, lot Lot) pipeline.Plan { return plan{pipeline.Of(d), d, lot} }

type plan struct {
	pipeline.Plan
	dataset *dataset.Dataset
	lot     Lot
}

func (p plan) Check(o loader.Options) error {
	if o.Order.Shuffle || o.DropLast || o.BatchSize != 1 {
		return explain.Coded("argument", "a batch_sampler chooses the batches: leave out batch_size, shuffle and drop_last")
	} else if err := p.dataset.NeedCounts("positions for a batch_sampler to choose"); err != nil {
		return err
	}
	o.Listed = &loader.Listed{}
	return p.Plan.Check(o)
}

// slots is what each batch counts as where random choices are seeded, as the sizes on other ranks are unknown.
const slots = 1 << 32

func (p plan) Start(ctx context.Context, o loader.Options, from pipeline.From, prepare func(*fetch.Budget, int64) error) (*pipeline.Feed, error) {
	at, err := p.state(ctx, o, from)
	if err != nil {
		return nil, err
	}
	r := &run{state: at, lot: p.lot, rank: o.Rank, perPass: o.Steps * o.Accumulate}
	o.Listed, o.Accumulate, o.Steps = &loader.Listed{}, 1, 0
	for _, batch := range p.lot.Batches {
		if r.fault = p.settle(batch); r.fault != nil {
			break
		}
		o.Listed.Batches, o.BatchSize = append(o.Listed.Batches, batch), max(o.BatchSize, int64(len(batch)))
	}
	r.sound = len(o.Listed.Batches)
	feed, err := pipeline.Of(view.InEpoch(p.dataset, p.lot.Epoch)).Start(ctx, o, pipeline.From{}, prepare)
	if err != nil {
		return nil, err
	}
	r.read, feed.Next = feed.Next, r.next
	return feed, nil
}

// settle checks a batch's positions, and makes them count from the start.
func (p plan) settle(batch []int64) error {
	if len(batch) == 0 {
		return errors.New("the batch_sampler gave an empty batch")
	}
	samples := p.dataset.Samples
	for i, position := range batch {
		if position < -samples || position >= samples {
			return fmt.Errorf("the batch_sampler gave %d, and %s has samples 0 to %d", position, p.dataset.Source.Label, samples-1)
		}
		batch[i] = (position + samples) % samples
	}
	return nil
}

type run struct {
	state
	lot  Lot
	read func() (pipeline.Batch, error)
	// perPass is the batches in a pass over an endless stream, or zero.
	rank, perPass int64
	// The lot's first sound batches are delivered before the fault of the next is.
	done, sound int
	fault       error
	ended       bool
}

func (r *run) next() (pipeline.Batch, error) {
	switch {
	case r.ended:
		return pipeline.Batch{}, io.EOF
	case r.passIsOver():
		r.state, r.ended = r.following(), r.perPass == 0
		return pipeline.Batch{State: r.state}, nil
	case r.done == r.sound && r.fault != nil:
		return pipeline.Batch{}, r.fault
	case r.done == r.sound:
		return pipeline.Batch{}, io.EOF
	}
	batch, err := r.read()
	batch.Epoch, batch.First, batch.Stride = r.Epoch, r.Taken*slots+r.rank, r.WorldSize
	r.done++
	r.Taken, r.Sampler = r.Taken+1, &place{Version: version, Epoch: r.lot.Epoch, Given: r.lot.Given + int64(r.done)}
	if batch.State, batch.Following = r.state, nil; r.passIsOver() {
		batch.Following = r.following()
	}
	return batch, err
}

func (r *run) passIsOver() bool {
	if r.perPass > 0 {
		return r.Taken >= r.perPass
	}
	return r.lot.Last && r.done == len(r.lot.Batches)
}

func (r *run) following() state {
	next := r.state
	if next.Epoch, next.Taken = next.Epoch+1, 0; r.perPass == 0 {
		next.Sampler = &place{Version: version, Epoch: next.Epoch}
	}
	return next
}
