package headrace

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/order"
	"headrace/internal/pipeline"
	"headrace/internal/pipeline/description"
	"headrace/internal/read/loader"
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
	dataset *description.Opened
	options loader.Options
	// start is where the next pass begins, and state is the place after the last batch given, if there is one.
	start pipeline.From
	state any
	// next is set once a pass was left after its second batch or later, and the pass after it is the next epoch.
	next *pipeline.From
}

// NewLoader returns a loader at the start of epoch 0.
func NewLoader(ctx context.Context, d *Dataset, o LoaderOptions) (*Loader, error) {
	l := &Loader{dataset: d.inner, options: loader.Options{
		Order:     order.Settings{Shuffle: o.Shuffle, Seed: o.Seed, Window: o.ShuffleWindow, Block: o.ShuffleBlock},
		BatchSize: o.BatchSize, Accumulate: cmp.Or(o.Accumulate, 1), Steps: o.Steps, Rank: o.Rank, WorldSize: cmp.Or(o.WorldSize, 1),
		DropLast: o.DropLast, Pad: o.Pad, WithIDs: o.WithIDs, Memory: o.Memory,
	}}
	err := l.dataset.Check(l.options)
	if err == nil {
		l.state, err = l.dataset.State(ctx, l.options, l.start)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Len is the batches in a whole pass. Uncounted data without Steps has none.
func (l *Loader) Len() (int64, error) { return l.dataset.Len(l.options) }

// Epoch is that of the current pass, or after a finished one of the next.
func (l *Loader) Epoch() int64 { return l.start.Epoch }

// SetEpoch chooses the next pass. The current epoch keeps a restored position.
func (l *Loader) SetEpoch(epoch uint32) {
	if int64(epoch) != l.start.Epoch {
		l.start, l.state = pipeline.From{Epoch: int64(epoch)}, nil
	} else if l.next != nil {
		l.start.State, l.state = nil, nil
	}
	l.next = nil
}

// State is the place after the last batch given, as JSON. It resumes on any number of ranks.
func (l *Loader) State() (_ []byte, err error) {
	if l.state == nil {
		// NewLoader has read all that a state needs.
		if l.state, err = l.dataset.State(context.Background(), l.options, l.start); err != nil {
			return nil, err
		}
	}
	return json.Marshal(l.state)
}

// Restore makes the next pass go on from a State, with that state's seed and shuffle settings.
func (l *Loader) Restore(ctx context.Context, saved []byte) error {
	// With the line's end, no bytes are a broken state, and not the lack of one.
	state, err := l.dataset.State(ctx, l.options, pipeline.From{State: append(slices.Clip(saved), '\n')})
	if err != nil {
		return err
	}
	resumed, err := l.dataset.Resumed(ctx)
	if err != nil {
		return err
	}
	l.dataset = resumed
	return l.moveTo(state)
}

func (l *Loader) moveTo(state any) (err error) {
	var place struct {
		Epoch int64          `json:"epoch"`
		Order order.Settings `json:"order"`
	}
	text, err := json.Marshal(state)
	if err == nil {
		err = json.Unmarshal(text, &place)
	}
	if err == nil {
		l.start, l.state, l.next, l.options.Order = pipeline.From{State: text, Epoch: place.Epoch}, state, nil, place.Order
	}
	return err
}

// Batches iterates over one pass: from its start or, after Restore, from there. Each pass is the next epoch, also after
// a break, but a look at one batch changes nothing. The batches belong to the caller. After an error, the iteration ends.
func (l *Loader) Batches(ctx context.Context) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if l.next != nil {
			l.start, l.state, l.next = *l.next, nil, nil
		}
		if err := l.pass(ctx, yield); err != nil {
			yield(nil, err)
		}
	}
}

func (l *Loader) pass(ctx context.Context, yield func(arrow.RecordBatch, error) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run, err := pipeline.Start(ctx, l.dataset, pipeline.Options{Options: l.options}, l.start, nil)
	if err != nil {
		return err
	}
	defer run.Close()
	for given := 1; ; given++ {
		batch, err := run.Next(newRoom)
		if err != nil {
			return err
		} else if batch.Chunk == nil {
			return l.moveTo(batch.State)
		}
		if l.state = batch.State; yield(batch.Chunk.Record(run.Schema), nil) {
			continue
		}
		if batch.Following != nil {
			_ = l.moveTo(batch.Following) // a state of the engine's own is JSON
			l.state = batch.State
		} else if given > 1 {
			l.next = &pipeline.From{Epoch: l.start.Epoch + 1}
		}
		return nil
	}
}
