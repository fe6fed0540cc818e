package fetch

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
)

// sparePlaces is how many places AnyGood tries.
const sparePlaces = 64

// AnyGood returns one sample that decodes, the same one every time, or nothing.
func AnyGood(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema) (found []Sample, err error) {
	for place := range int64(sparePlaces) {
		if d.Counted() {
			found, err = Take(ctx, d, schema, []int64{place * d.Samples / sparePlaces})
		} else if place < int64(len(d.Shards)) {
			found, err = firstGood(ctx, d, schema, int(place))
		}
		if corrupt := new(format.Corrupt); err != nil && err != io.EOF && !errors.As(err, &corrupt) {
			return nil, err
		}
		if err == nil && len(found) > 0 && found[0].Fault() == nil {
			return found, nil
		}
	}
	return nil, nil
}

func firstGood(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, shard int) ([]Sample, error) {
	stream, err := d.Streamer.Stream(ctx, d.Shards[shard], schema, format.Cursor{}, -1)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for row := int64(0); ; row++ {
		chunk, err := stream.Next(1, 1)
		if err != nil {
			return nil, err
		}
		if sample := (Sample{Ref: table.Ref{Chunk: chunk}, ID: uncountedID(shard, chunk, 0, row), Shard: shard}); sample.Fault() == nil {
			return []Sample{sample}, nil
		}
	}
}
