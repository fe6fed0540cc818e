package dataset

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

// Relabel returns a view whose columns have these names and this metadata, one field for each column, of its type.
func (d *Dataset) Relabel(fields []arrow.Field) *Dataset {
	return d.Coalesce(fields, slices.Collect(slices.Chunk(d.Schema.Fields(), 1)))
}

// Coalesce is Relabel where each field takes, in each row, the first value that any of its sources has.
func (d *Dataset) Coalesce(fields []arrow.Field, sources [][]arrow.Field) *Dataset {
	view, metadata := d.Derive(""), d.Schema.Metadata()
	view.Schema = arrow.NewSchema(fields, &metadata)
	r := &relabelled{parent: d, sources: map[string][]arrow.Field{}}
	for i, field := range fields {
		r.sources[field.Name] = sources[i]
	}
	if d.Ranger != nil {
		view.Ranger = r
	}
	if d.Streamer != nil {
		view.Streamer = r
	}
	return view
}

// relabelled asks the parent for the same columns, under the parent's labels.
type relabelled struct {
	parent  *Dataset
	sources map[string][]arrow.Field

	mutex sync.Mutex
	// Readers keep what they work out for a schema by its address, so the last one is kept.
	asked *arrow.Schema
	last  request
}

// request is what the parent is asked for.
type request struct {
	schema *arrow.Schema
	// counts says how many of its columns make each of the view's.
	counts []int
}

func (r *relabelled) unlabel(schema *arrow.Schema) request {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if schema == r.asked {
		return r.last
	}
	var fields []arrow.Field
	var counts []int
	for _, field := range schema.Fields() {
		sources, known := r.sources[field.Name]
		if !known { // a later view hopes for a column that the start of the data did not show
			sources = []arrow.Field{field}
		}
		for _, source := range sources {
			if format.TakesPlace(field, true) {
				source = format.WithEncoding(source, table.Encoding(field))
			}
			fields = append(fields, source)
		}
		counts = append(counts, len(sources))
	}
	metadata := schema.Metadata()
	r.asked, r.last = schema, request{arrow.NewSchema(fields, &metadata), counts}
	return r.last
}

func (r *relabelled) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	q := r.unlabel(span.Schema)
	span.Schema = q.schema
	return q.coalesce(r.parent.Ranger.Read(ctx, span))
}

func (r *relabelled) Probe(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	return r.parent.Streamer.Probe(ctx, shard)
}

func (r *relabelled) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	q := r.unlabel(schema)
	stream, err := r.parent.Streamer.Stream(ctx, shard, q.schema, from, to)
	if err != nil || len(q.counts) == q.schema.NumFields() {
		return stream, err
	}
	return coalesced{stream, q}, nil
}

type coalesced struct {
	format.Stream
	request
}

func (c coalesced) Next(rows int, bytes int64) (*table.Chunk, error) {
	return c.coalesce(c.Stream.Next(rows, bytes))
}

func (q request) coalesce(chunk *table.Chunk, err error) (*table.Chunk, error) {
	if err != nil || len(q.counts) == q.schema.NumFields() {
		return chunk, err
	}
	out, rest := *chunk, chunk.Columns
	out.Columns = make([]table.Column, len(q.counts))
	for i, count := range q.counts {
		if out.Columns[i], err = table.Coalesce(rest[:count]); err != nil {
			return nil, err
		}
		rest = rest[count:]
	}
	return &out, nil
}
