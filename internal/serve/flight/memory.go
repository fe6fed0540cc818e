package flight

import (
	"context"
	"encoding/json"
	"fmt"

	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
	"headrace/internal/pipeline"
	"headrace/internal/read/fetch"
	"headrace/internal/read/loader"
)

// A client chooses the batch and the shuffle, so what those take beside the read-ahead is held to the cap here.
const (
	// copies is how many of a batch exist at once: the record, its message, and the one that gRPC still sends.
	copies = 4
	// leastSlotBytes is what planning and gathering take for each sample of a batch, however small the sample.
	leastSlotBytes = 1 << 10
	// laneBytes is what the planner keeps of each lane beside its data, and the garbage collector's slack for that.
	laneBytes       = 1 << 10
	measuredSamples = 32
)

// checkLanes refuses a shuffle that reads from more places at once than the memory can keep track of.
func (r request) checkLanes(ctx context.Context, d *dataset.Dataset) error {
	o := r.options
	if d.Kind != dataset.Indexed {
		return nil // its window is data, which the budget counts
	}
	state := loader.State{Order: o.Order}
	if _, err := r.dataset.Single(); err != nil {
		_ = json.Unmarshal(r.from.State, &state) // a mix's state has its order under the same name, and the mix checks it
	} else if len(r.from.State) > 0 {
		var err error
		if state, err = loader.Restore(ctx, d, o.Options, r.from.State); err != nil {
			return err
		}
	}
	plan := order.Plan{Settings: state.Order, Samples: d.Samples, Bytes: d.Bytes, Step: o.BatchSize * o.Accumulate * o.WorldSize, WorldSize: o.WorldSize, Slices: o.WorldSize}
	lanes := plan.Start(0).Last().Lanes // as in every later epoch
	if state.Position != nil {
		if resumed, err := plan.Resume(*state.Position); err == nil { // the loader reports a damaged one
			lanes = max(lanes, resumed.Last().Lanes)
		}
	}
	if lanes = min(lanes, d.Samples) / o.WorldSize; lanes > o.Memory/2/laneBytes {
		return fmt.Errorf("this shuffle reads from %d places at once, which does not fit the server's memory for one stream: "+
			"use a smaller window, accumulate or batch_size, or a larger block", lanes)
	}
	return nil
}

// unindexedBatch estimates a batch of uncounted data, whose samples' size only a read tells. It is zero for other data.
func (s *service) unindexedBatch(ctx context.Context, d *dataset.Dataset, o pipeline.Options) int64 {
	if d.Kind != dataset.Sequential {
		return 0
	}
	size, known := s.sampleBytes.Load(d)
	if !known {
		var err error
		if size, err = measure(ctx, d, o.Memory); err != nil {
			return 0 // the stream reports what it meets itself
		}
		s.sampleBytes.Store(d, size)
	}
	batch := size.(int64) * o.BatchSize
	if o.Steps == 0 {
		batch = min(batch, d.Bytes)
	}
	return batch
}

// measure returns the mean size of the first samples.
func measure(ctx context.Context, d *dataset.Dataset, memory int64) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run, err := loader.Start(ctx, d, loader.Options{BatchSize: measuredSamples, Accumulate: 1, WorldSize: 1, Memory: memory}, loader.State{}, nil)
	if err != nil {
		return 0, err
	}
	batch, err := run.Next()
	if err != nil || batch.Chunk == nil {
		return 0, err
	}
	return batch.Chunk.Bytes() / int64(batch.Chunk.Len), nil
}

// handover sets memory aside for the largest batch so far.
type handover struct {
	budget  *fetch.Budget
	largest int64
	decoded []byte
}

func (h *handover) fit(batchBytes int64) error {
	if batchBytes <= h.largest {
		return nil
	}
	h.largest = batchBytes
	return h.budget.SetHandover(copies*batchBytes, 0)
}

// room is a pipeline.Room.
func (h *handover) room(decoded, rest int64) ([]byte, error) {
	if err := h.fit(decoded + rest); err != nil {
		return nil, err
	}
	if int64(len(h.decoded)) < decoded {
		h.decoded = make([]byte, decoded)
	}
	return h.decoded, nil
}
