package pointer

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
)

// reader makes pointers of what the format gives: places or bytes.
type reader struct {
	parent *dataset.Dataset
	ranger format.Ranger
	// columns holds the parent's fields of those that become pointers.
	columns map[string]arrow.Field
	numbers map[*format.Shard]int
}

func (r *reader) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	chunk, err := r.ranger.Read(ctx, span)
	return r.point(chunk, span.Schema, span.Shard), err
}

func (r *reader) point(chunk *table.Chunk, schema *arrow.Schema, shard *format.Shard) *table.Chunk {
	if chunk == nil {
		return nil
	}
	out := &table.Chunk{Len: chunk.Len, Faults: chunk.Faults, Starts: chunk.Starts}
	for i, column := range chunk.Columns {
		name := schema.Field(i).Name
		if _, ours := r.columns[name]; ours {
			pointers := make([][]byte, len(column.Blobs))
			for row, value := range column.Blobs {
				if place, ok := format.PlaceOf(value); ok {
					pointers[row] = pointTo(shard, r.numbers[shard], place, name)
				} else if value != nil {
					pointers[row] = carry(value, name)
				}
			}
			column = table.Column{Blobs: pointers}
		}
		out.Columns = append(out.Columns, column)
	}
	return out
}

func (r *reader) Probe(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	return r.parent.Streamer.Probe(ctx, shard)
}

// Stream asks for the bytes, as it passes over them anyway.
func (r *reader) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	fields, metadata := schema.Fields(), schema.Metadata()
	for i, field := range fields {
		if stored, ours := r.columns[field.Name]; ours {
			fields[i] = stored
		}
	}
	inner, err := r.parent.Streamer.Stream(ctx, shard, arrow.NewSchema(fields, &metadata), from, to)
	if err != nil {
		return nil, err
	}
	return stream{Stream: inner, reader: r, schema: schema, shard: shard}, nil
}

type stream struct {
	format.Stream
	reader *reader
	schema *arrow.Schema
	shard  *format.Shard
}

func (s stream) Next(rows int, bytes int64) (*table.Chunk, error) {
	chunk, err := s.Stream.Next(rows, bytes)
	return s.reader.point(chunk, s.schema, s.shard), err
}
