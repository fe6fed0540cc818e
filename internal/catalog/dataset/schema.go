package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/index"
	"headrace/internal/format"
	"headrace/internal/table"
)

const probedShards = 8

// probe finds the columns of uncounted data, and how lanes can read it, from the start of a few shards.
func (d *Dataset) probe(ctx context.Context, reader format.Reader) error {
	shards := evenly(d.Shards, probedShards)
	layouts := make([]*format.Layout, len(shards))
	group, ctx := errgroup.WithContext(ctx)
	for i, shard := range shards {
		group.Go(func() (err error) {
			layouts[i], err = d.Streamer.Probe(ctx, shard)
			if corrupt := new(format.Corrupt); d.SkipErrors && errors.As(err, &corrupt) {
				layouts[i] = cmp.Or(layouts[i], &format.Layout{Schema: arrow.NewSchema(nil, nil)})
				return nil // reading will report it
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	d.Uncounted = describe(d.Shards, layouts)
	return d.unify(reader, shards, layouts)
}

// Whole returns the dataset as it was opened, but with all its columns, and its index.
// The index is nil for data that is uncounted or that the caller reads.
func (d *Dataset) Whole() (*Dataset, *index.Index, error) {
	root := d.Root()
	if s, ok := root.Ranger.(*spared); ok {
		root = s.full
	}
	if root.index == nil || !root.Counted() {
		whole := root.Derive("")
		whole.Schema = cmp.Or(root.AllColumns, root.Schema)
		return whole, nil, nil
	}
	layouts := make([]*format.Layout, len(root.Shards))
	for i, shard := range root.Shards {
		layouts[i] = shard.Layout
	}
	whole := root.Derive("")
	return whole, root.index, whole.unify(root.index.Reader(), root.Shards, layouts)
}

// unify finds one schema for all shards. Empty ones have no say, unless all are empty.
func (d *Dataset) unify(reader format.Reader, shards []*format.Shard, layouts []*format.Layout) error {
	if checker, ok := format.As[format.Checker](reader); ok {
		schemas := make([]*arrow.Schema, len(layouts))
		for i, layout := range layouts {
			schemas[i] = layout.Schema
		}
		if err := checker.CheckShards(shards, schemas); err != nil {
			return err
		}
	}
	widen := format.Widening(reader)
	first := max(0, slices.IndexFunc(layouts, func(l *format.Layout) bool { return l.Count > 0 }))
	d.Schema = layouts[first].Schema
	seen := map[*arrow.Schema]bool{d.Schema: true}
	for i, layout := range layouts {
		// Some formats' probes count nothing, but all find the columns of a shard that has samples.
		bare := layout.Schema == nil || layout.Schema.NumFields() == 0 || layout.Schema.NumFields() == 1 && layout.Schema.HasField(table.Key)
		if seen[layout.Schema] || layout.Count == 0 && (d.Counted() || bare) {
			continue
		}
		seen[layout.Schema] = true
		var err error
		if d.Schema, err = table.Unify(d.Schema, layout.Schema, widen); err != nil {
			return fmt.Errorf("%s does not fit the shards from %s on: %w", shards[i].URL(), shards[first].URL(), err)
		}
	}
	d.Schema = table.MarkNulls(d.Schema, func(_ int, field arrow.Field) bool {
		for schema := range seen {
			if found := schema.FieldIndices(field.Name); schema.NumFields() > 0 && (found == nil || table.HasNulls(schema.Field(found[0]))) {
				return true
			}
		}
		return false
	})
	if extender, ok := format.As[format.Extender](reader); ok {
		d.Schema = extender.Extend(d.Schema)
	}
	return nil
}

// evenly picks up to n values, the first and the last among them.
func evenly[T any](values []T, n int) []T {
	if len(values) <= n {
		return values
	}
	picked := make([]T, n)
	for i := range picked {
		picked[i] = values[i*(len(values)-1)/(n-1)]
	}
	return picked
}
