package fetch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
)

// Take reads the samples at these positions of any view, in parallel, with one read for neighbours.
// The samples own their memory, unless the context lends a Slab.
func Take(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, positions []int64) ([]Sample, error) {
	ids, err := d.IDsAt(positions)
	if err != nil {
		return nil, err
	}
	return TakeIDs(ctx, d, schema, ids)
}

// TakeIDs is Take for stored samples.
func TakeIDs(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, ids []int64) ([]Sample, error) {
	wanted := slices.Compact(slices.Sorted(slices.Values(ids)))
	found := make([]Sample, len(wanted))
	group, ctx := errgroup.WithContext(ctx)
	take, workers := takeRun, concurrency(d)
	if !d.Ranged() {
		take, workers = takeFromBlock, blocksAtOnce(d)
	}
	group.SetLimit(workers)
	merger := newMerger(d, largestPiece)
	for from := 0; from < len(wanted) && ctx.Err() == nil; {
		ids, out := wanted[from:from+merger.together(wanted[from:])], found[from:]
		group.Go(func() error { return take(ctx, d, schema, ids, out[:len(ids)]) })
		from += len(ids)
	}
	stopped := ctx.Err()
	if err := cmp.Or(group.Wait(), stopped); err != nil {
		return nil, err
	}
	samples := make([]Sample, len(ids))
	for i, id := range ids {
		n, _ := slices.BinarySearch(wanted, id)
		samples[i] = found[n]
	}
	return samples, nil
}

func takeRun(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, ids []int64, out []Sample) error {
	shard, span, err := locate(ctx, d, schema, ids)
	if err != nil {
		return err
	}
	span.Buffer = readBuffer(ctx, storedBytes(span))
	chunk, err := readSpan(ctx, d, span)
	if err != nil {
		return err
	}
	for i, id := range ids {
		out[i] = Sample{Ref: table.Ref{Chunk: chunk, Row: int(id - ids[0])}, ID: id, Shard: shard}
	}
	if sparse(ids) {
		return Detach(schema, out)
	}
	return nil
}

// locate finds the span from the first to the last of some sorted ids in one shard.
func locate(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, ids []int64) (shard int, span format.Span, err error) {
	shard, span.First, _ = d.Find(ids[0])
	span.Shard, span.Schema = d.Shards[shard], schema
	defer guard(span.Shard.URL, &err)
	if span.Offsets, err = d.Locate(ctx, span.Shard, span.First, span.First+ids[len(ids)-1]-ids[0]+1); err != nil {
		return shard, span, err
	}
	if err = format.CheckSize("a sample", storedBytes(span), format.MaxSample); err != nil {
		err = fmt.Errorf("%s, row %d: %w", span.Shard.URL(), span.First, err)
	}
	return shard, span, err
}

func storedBytes(span format.Span) int64 { return span.Offsets[span.Len()] - span.Offsets[0] }

func readSpan(ctx context.Context, d *dataset.Dataset, span format.Span) (chunk *table.Chunk, err error) {
	defer guard(span.Shard.URL, &err)
	return d.Ranger.Read(ctx, span)
}

func takeFromBlock(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, ids []int64, out []Sample) error {
	p := &picker{ctx: ctx, dataset: d, schema: schema, end: ids[len(ids)-1] + 1}
	defer p.close()
	samples, err := p.read(dataset.IDs(ids), 0, int64(len(ids)))
	if err != nil {
		return err
	}
	copy(out, samples)
	return Detach(schema, out) // its chunks may be slices of much more
}
