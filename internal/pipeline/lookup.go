package pipeline

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"headrace/internal/catalog/dataset"
	"headrace/internal/read/loader"
	"headrace/internal/table"
	"headrace/internal/transform/decode"
)

// Lookup reads and decodes samples by position, as one batch. Seed fixes their random choices.
// Room is asked once. A bad sample is an error.
func Lookup(ctx context.Context, d *dataset.Dataset, ids []int64, seed int64, room Room) (*table.Chunk, error) {
	chunk, err := loader.Lookup(ctx, d, ids)
	if err != nil {
		return nil, err
	}
	stage := decode.New(d.Schema, runtime.GOMAXPROCS(0))
	defer stage.Close()
	out, err := room(stage.Bytes(chunk.Len), 0)
	if err != nil || len(stage.Columns()) == 0 {
		return chunk, err
	}
	draws := make([]int64, chunk.Len)
	for i := range draws {
		draws[i] = decode.Draw(seed, 0, int64(i))
	}
	if faults := stage.Fill(ctx, chunk, draws, out); faults != nil {
		row := slices.Min(slices.Collect(maps.Keys(faults)))
		return nil, fmt.Errorf("%s, position %d, %s, %w", d.Source.Label, ids[row], nameOf(d.Schema, chunk, row), faults[row])
	}
	err = stage.Mix(ctx, draws, out)
	stage.Attach(chunk, out)
	return chunk, err
}
