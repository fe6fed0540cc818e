package bridge

import (
	"context"
	"io"
	"os"

	"headrace/internal/pipeline"
	"headrace/internal/table"
	"headrace/internal/transform/decode"
	"headrace/internal/transform/view"
)

// delivery announces a batch or, without a placement, the end of a pass.
type delivery struct {
	*placement
	State     any            `json:"state,omitempty"`
	Following any            `json:"following,omitempty"`
	Stats     pipeline.Stats `json:"stats"`
}

// placement says where a batch lies.
type placement struct {
	Rows    int `json:"rows"`
	Segment int `json:"segment"`
	// The layout starts after Decoded bytes.
	Decoded int64 `json:"decoded"`
	*layout
	// Queue is how many batches may wait. Holdable lets the reader keep the segment as its tensors.
	Queue    int   `json:"queue"`
	Holdable bool  `json:"holdable,omitempty"`
	Dropped  []int `json:"dropped,omitempty"`
}

type loaderRequest struct {
	Loader pipeline.Options `json:"loader"`
	pipeline.From
	Arrow bool `json:"arrow"`
	// Lends means that the trainer passes each segment on to its workers.
	Lends bool `json:"lends"`
	// Workers take the tasks of a view's functions.
	Workers int `json:"workers"`
}

type takeRequest struct {
	IDs  []int64 `json:"ids"`
	Seed int64   `json:"seed"`
	// Epoch is the one whose draw the positions are in, if the view is balanced or weighted.
	Epoch int64 `json:"epoch"`
	Arrow bool  `json:"arrow"`
}

func init() {
	register("check", func(_ context.Context, x *exchange, r loaderRequest) (any, error) {
		return true, x.plan.Check(r.Loader.Options)
	})
	register("length", func(_ context.Context, x *exchange, r loaderRequest) (any, error) {
		return x.plan.Len(r.Loader.Options)
	})
	register("state", func(ctx context.Context, x *exchange, r loaderRequest) (any, error) {
		return x.plan.State(ctx, r.Loader.Options, r.From)
	})
	register("take", take)
	register("stream", stream)
}

func take(ctx context.Context, x *exchange, r takeRequest) (any, error) {
	var only segment
	defer only.free()
	chunk, err := pipeline.Lookup(ctx, view.InEpoch(x.dataset, r.Epoch), r.IDs, r.Seed, only.room)
	if err != nil {
		return nil, err
	}
	stage := decode.New(x.dataset.Schema, 1)
	placed, file, err := place(&only, newEncoder(stage.Output, stage.Columns(), r.Arrow), chunk)
	if err != nil {
		return nil, err
	}
	return nil, x.reply(placed, file)
}

func place(s *segment, e *encoder, chunk *table.Chunk) (*placement, *os.File, error) {
	l, err := e.measure(chunk)
	if err != nil {
		return nil, nil, err
	}
	file, err := s.write(l)
	return &placement{Rows: chunk.Len, Decoded: s.decoded, layout: l}, file, err
}

func stream(ctx context.Context, x *exchange, r loaderRequest) (any, error) {
	if queue := x.channel.queue; queue != nil {
		ctx = withTasks(ctx, queue, r.Workers)
	}
	h := newHandover(ctx, x.receipts, r.Lends)
	defer h.close()
	run, err := pipeline.Start(ctx, x.plan, r.Loader, r.From, h.prepare)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	described, err := encodeSchemas(run.Schema, run.Decoded)
	if err == nil {
		err = x.reply(described, nil)
	}
	for e := newEncoder(run.Schema, run.Decoded, r.Arrow); err == nil; {
		err = deliver(x, run, e, h)
	}
	if err == io.EOF {
		return nil, nil
	}
	return nil, err
}

func deliver(x *exchange, run *pipeline.Run, e *encoder, h *handover) error {
	var number int
	batch, err := run.Next(func(decoded, rest int64) (_ []byte, err error) {
		if number, err = h.reserve(decoded, rest); err != nil {
			return nil, err
		}
		return h.segments[number].room(decoded, rest)
	})
	if err != nil {
		return err
	}
	message := delivery{State: batch.State, Following: batch.Following, Stats: run.Stats()}
	if batch.Chunk == nil {
		return x.reply(message, nil)
	}
	var file *os.File
	if message.placement, file, err = place(&h.segments[number], e, batch.Chunk); err != nil {
		return err
	}
	message.Segment, message.Queue, message.Holdable, message.Dropped = number, h.queue, h.spare > 0, h.dropped
	h.custody[number], h.dropped = waiting, nil
	return x.reply(message, file)
}
