package bridge

import (
	"context"

	"headrace/internal/base/progress"
	"headrace/internal/catalog/dataset"
	"headrace/internal/transform/metadata"
)

// python/headrace/_index.py is the other side. Only scans_on_open needs an open dataset.
func init() {
	register("index_plan", func(ctx context.Context, _ *exchange, r indexRequest) (any, error) {
		spread, err := dataset.PlanSpread(ctx, r.Open, r.Output)
		if err != nil {
			return nil, err
		}
		return spread.Shards, nil
	})
	// What a part has to say, index_finish says again.
	register("index_part", func(ctx context.Context, _ *exchange, r indexRequest) (any, error) {
		spread, err := dataset.PlanSpread(ctx, r.Open, r.Output)
		if err != nil {
			return nil, err
		}
		return true, spread.Scan(ctx, r.Part, r.Parts)
	})
	register("index_finish", finishIndex)
	register("scans_on_open", func(_ context.Context, x *exchange, _ struct{}) (any, error) {
		return x.dataset != nil && x.dataset.ScansOnOpen(), nil
	})
}

type indexRequest struct {
	Open dataset.Options `json:"open"`
	// Output is empty for an index beside the data.
	Output   string `json:"output"`
	Metadata bool   `json:"metadata"`
	Part     int    `json:"part"`
	Parts    int    `json:"parts"`
}

func finishIndex(ctx context.Context, x *exchange, r indexRequest) (_ any, err error) {
	scanning, tabling := progress.New("indexing", true, x.notifyNow), progress.New("building the metadata table", false, x.notifyNow)
	defer scanning.Close()
	defer tabling.Close()
	r.Open.Notify, r.Open.Progress = x.notifyNow, scanning.Set
	var made metadata.Published
	if r.Metadata {
		made, err = metadata.Publish(ctx, r.Open, r.Output, tabling.Set)
	} else {
		made.Dataset, made.Index, err = dataset.Index(ctx, r.Open, r.Output == "", r.Output)
	}
	if err != nil {
		return nil, err
	}
	return map[string]any{"url": made.Index, "samples": made.Dataset.Samples, "shards": len(made.Dataset.Shards)}, nil
}
