package headrace

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/dataset"
	"headrace/internal/loader"
	"headrace/internal/order"
)

// LoaderOptions say how to batch. Only BatchSize, which is per rank, is required.
type LoaderOptions struct {
	BatchSize int64
	Shuffle   bool
	Seed      int64
	// ShuffleWindow and ShuffleBlock are in bytes.
	ShuffleWindow, ShuffleBlock int64
	// Accumulate is the batches in one step.
	Accumulate int64
	// Steps makes each pass that long, over an endless stream.
	Steps           int64
	Rank, WorldSize int64
	DropLast        bool
	// Pad fills every batch, and adds the mask "__pad__".
	Pad bool
	// WithIDs adds "__id__", "__source__" and, where samples have names, "__key__".
	WithIDs bool
	// Memory caps the read-ahead, in bytes. The default is 1 GiB. The program's own garbage is not counted.
	Memory int64
}

// Loader gives one rank's batches. One goroutine uses it.
type Loader struct {
	dataset *dataset.Dataset
	options loader.Options
	// start is where the current pass began, and state is after the last batch given.
	start, state loader.State
	restored     bool
}

// NewLoader returns a loader at the start of epoch 0.
func NewLoader(ctx context.Context, d *Dataset, o LoaderOptions) (*Loader, error) {
	l := &Loader{dataset: d.inner, options: loader.Options{
		Order:     order.Settings{Shuffle: o.Shuffle, Seed: o.Seed, Window: o.ShuffleWindow, Block: o.ShuffleBlock},
		BatchSize: o.BatchSize, Accumulate: cmp.Or(o.Accumulate, 1), Steps: o.Steps, Rank: o.Rank, WorldSize: cmp.Or(o.WorldSize, 1),
		DropLast: o.DropLast, Pad: o.Pad, WithIDs: o.WithIDs, Memory: o.Memory,
	}}
	err := l.options.Check(l.dataset)
	if err == nil {
		l.start, err = loader.StartOf(ctx, l.dataset, l.options.Order, 0)
	}
	if err != nil {
		return nil, err
	}
	for _, message := range l.options.Advice(l.dataset, l.start) {
		l.dataset.Notify(l.dataset.Source.Label + " " + message)
	}
	l.state = l.start
	return l, nil
}

// Len is the batches in a whole pass. Sequential data without Steps has none.
func (l *Loader) Len() (int64, error) { return l.options.Len(l.dataset) }

// Epoch counts the finished passes.
func (l *Loader) Epoch() int64 { return l.start.Epoch }

// SetEpoch chooses the next pass. The current epoch keeps a restored position.
func (l *Loader) SetEpoch(epoch uint32) {
	if int64(epoch) != l.start.Epoch {
		l.start = l.state.StartOf(int64(epoch))
		l.state, l.restored = l.start, false
	}
}

// State is the place after the last batch given, as JSON. It resumes on any number of ranks.
func (l *Loader) State() ([]byte, error) { return json.Marshal(l.state) }

// Restore makes the next pass go on from a State, with that state's seed and shuffle settings.
func (l *Loader) Restore(ctx context.Context, saved []byte) error {
	state, err := loader.Restore(ctx, l.dataset, l.options, saved)
	if err == nil {
		l.start, l.state, l.restored = state.StartOf(state.Epoch), state, true
	}
	return err
}

// Batches iterates over one pass: from its start or, right after Restore, from there. A finished pass moves
// to the next epoch. The batches belong to the caller. After an error, the iteration ends.
func (l *Loader) Batches(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if !l.restored {
			l.state = l.start
		}
		l.restored = false
		run, err := loader.Start(ctx, l.dataset, l.options, l.state, nil)
		for err == nil {
			var batch loader.Batch
			if batch, err = run.Next(); err != nil {
				break
			}
			if l.state = batch.State; batch.Chunk == nil {
				l.start = l.state
				return
			}
			if !yield(batch.Chunk.Record(run.Schema), nil) {
				if batch.Following != nil {
					l.start = *batch.Following
				}
				return
			}
		}
		yield(nil, err)
	}
}
