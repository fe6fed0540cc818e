package view

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
)

// joined adds a table's columns to what its parent reads.
type joined struct {
	parent  *dataset.Dataset
	firstID map[*format.Shard]int64
	table   *Table
	rows    *Numbers
	// asked is the last schema with its own part, as readers keep their plans by a schema's address.
	asked atomic.Pointer[[2]*arrow.Schema]
}

// Join adds a table's columns to counted data. Rows holds each stored sample's row of it, which is 0 only in a left join.
func Join(parent *dataset.Dataset, added *Table, rows *Numbers, left bool) (*dataset.Dataset, error) {
	if rows.Len() != parent.Stored() {
		return nil, misfit(parent, "rows")
	}
	j := &joined{parent: parent, firstID: map[*format.Shard]int64{}, table: added, rows: rows}
	for i, shard := range parent.Shards {
		j.firstID[shard] = parent.FirstID(i)
	}
	view, metadata := parent.Derive(""), parent.Schema.Metadata()
	view.Schema = arrow.NewSchema(append(parent.Schema.Fields(), j.columns(left)...), &metadata)
	if parent.Ranger != nil {
		view.Ranger = j
	}
	if parent.Streamer != nil {
		view.Streamer = joinedStreamer{parent.Streamer, j}
	}
	return view, nil
}

// columns are the table's, marked where a sample of the view gets a null.
func (j *joined) columns(left bool) []arrow.Field {
	used := sync.OnceValue(func() []bool {
		used := make([]bool, j.table.Len()+1)
		for position := range j.parent.Samples {
			used[j.rows.At(j.parent.ID(position))] = true
		}
		return used
	})
	return j.table.Fields(func(row int64) bool { return (left || row > 0) && used()[row] })
}

// own returns the columns that the parent has to read.
func (j *joined) own(schema *arrow.Schema) *arrow.Schema {
	if last := j.asked.Load(); last != nil && last[0] == schema {
		return last[1]
	}
	metadata := schema.Metadata()
	own := arrow.NewSchema(slices.DeleteFunc(schema.Fields(), func(field arrow.Field) bool {
		return j.table.Schema.HasField(field.Name)
	}), &metadata)
	j.asked.Store(&[2]*arrow.Schema{schema, own})
	return own
}

func (j *joined) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	schema := span.Schema
	span.Schema = j.own(schema)
	chunk, err := j.parent.Ranger.Read(ctx, span)
	if err != nil {
		return nil, err
	}
	return j.extend(chunk, schema, j.firstID[span.Shard]+span.First)
}

// extend gives the parent's chunk, which starts at an id, all columns of schema.
func (j *joined) extend(chunk *table.Chunk, schema *arrow.Schema, first int64) (*table.Chunk, error) {
	out, own := &table.Chunk{Len: chunk.Len, Faults: chunk.Faults, Starts: chunk.Starts}, chunk.Columns
	for _, field := range schema.Fields() {
		if !j.table.Schema.HasField(field.Name) {
			out.Columns, own = append(out.Columns, own[0]), own[1:]
			continue
		}
		column, err := j.table.Column(field.Name, chunk.Len, func(i int) int64 { return j.rows.At(first + int64(i)) })
		if err != nil {
			return nil, err
		}
		out.Columns = append(out.Columns, column)
	}
	return out, nil
}

type joinedStreamer struct {
	format.Streamer
	join *joined
}

func (s joinedStreamer) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	stream, err := s.Streamer.Stream(ctx, shard, s.join.own(schema), from, to)
	if err != nil {
		return nil, err
	}
	return &joinedStream{Stream: stream, join: s.join, schema: schema, next: s.join.firstID[shard] + from.Row}, nil
}

type joinedStream struct {
	format.Stream
	join   *joined
	schema *arrow.Schema
	next   int64
}

func (s *joinedStream) Next(rows int, bytes int64) (*table.Chunk, error) {
	chunk, err := s.Stream.Next(rows, bytes)
	if err != nil {
		return nil, err
	}
	s.next += int64(chunk.Len)
	return s.join.extend(chunk, s.schema, s.next-int64(chunk.Len))
}
