package flight

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"headrace/internal/order"
	"headrace/internal/pipeline"
	"headrace/internal/pipeline/description"
	"headrace/internal/read/loader"
)

// ticket is the JSON by which a client asks for one rank's pass. Its keys are the arguments of hr.Loader.
type ticket struct {
	// Dataset is a name that the server was given, never a path.
	Dataset    string `json:"dataset"`
	BatchSize  int64  `json:"batch_size"`
	Accumulate int64  `json:"accumulate"`
	Steps      int64  `json:"steps"`
	Rank       int64  `json:"rank"`
	WorldSize  int64  `json:"world_size"`
	DropLast   bool   `json:"drop_last"`
	Pad        bool   `json:"pad"`
	WithIDs    bool   `json:"with_ids"`
	order.Settings
	pipeline.From
}

const defaultBatchSize = 256

type request struct {
	dataset *description.Opened
	options pipeline.Options
	from    pipeline.From
}

func (s *service) parse(ctx context.Context, text []byte) (r request, err error) {
	t := ticket{BatchSize: defaultBatchSize, Accumulate: 1, WorldSize: 1}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if len(text) > 0 {
		if err := decoder.Decode(&t); err != nil {
			return r, fmt.Errorf(`a ticket is JSON such as {"batch_size": 256, "shuffle": true, "rank": 0, "world_size": 8}: %w`, err)
		}
	}
	names := slices.Sorted(maps.Keys(s.datasets))
	if t.Dataset == "" && len(names) == 1 {
		t.Dataset = names[0]
	}
	if r.dataset = s.datasets[t.Dataset]; r.dataset == nil {
		return r, fmt.Errorf("this server has no dataset %q: it has %q", t.Dataset, names)
	}
	if r.from = t.From; string(t.State) == "null" {
		r.from.State = nil
	}
	r.options.Options = loader.Options{
		Order: t.Settings, BatchSize: t.BatchSize, Accumulate: t.Accumulate, Steps: t.Steps, Rank: t.Rank, WorldSize: t.WorldSize,
		DropLast: t.DropLast, Pad: t.Pad, WithIDs: t.WithIDs, Memory: s.memory,
	}
	if t.BatchSize > s.memory/leastSlotBytes {
		return r, fmt.Errorf("a batch of %d does not fit the server's memory for one stream: use a smaller batch_size", t.BatchSize)
	}
	if err := r.dataset.Check(r.options.Options); err != nil {
		return r, err
	}
	for _, part := range r.dataset.Parts {
		err = cmp.Or(err, r.checkLanes(ctx, part))
	}
	return r, err
}
