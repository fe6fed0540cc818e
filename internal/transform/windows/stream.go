package windows

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

// rowsBytes is how much of streamed data is decoded at once.
const rowsBytes = 1 << 20

// Probe is never called, as windows have counts.
func (c *cutter) Probe(context.Context, *format.Shard) (*format.Layout, error) {
	return nil, errors.ErrUnsupported
}

// Stream cuts windows from data that is read front to back.
func (c *cutter) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	if to < 0 {
		to = shard.Layout.Count
	}
	last := c.parent.ID(c.rowOf(to*c.Length + c.extra() - 1))
	return &stream{cutter: c, ctx: ctx, schema: schema, next: from.Row, end: to, lastID: last}, nil
}

type stream struct {
	*cutter
	ctx       context.Context
	schema    *arrow.Schema
	next, end int64
	lastID    int64

	// rows gives the parent's stored samples up to rowsEnd. chunk holds those from chunkID.
	rows             format.Stream
	rowsEnd, chunkID int64
	chunk            *table.Chunk
}

func (s *stream) Next(rows int, bytes int64) (*table.Chunk, error) {
	if s.next == s.end {
		return nil, io.EOF
	}
	count := min(int64(rows), s.end-s.next, max(1, bytes/(s.windowBytes()+8*s.Length*int64(len(s.companions)))))
	chunk, err := s.cut(s.ctx, s.schema, s.next, count, nil, s.row)
	s.next += count
	return chunk, err
}

func (s *stream) row(position int64) (table.Ref, error) {
	id := s.parent.ID(position)
	if s.rows == nil || id >= s.rowsEnd {
		if err := s.open(id); err != nil {
			return table.Ref{}, err
		}
	}
	for id >= s.chunkID+int64(s.chunk.Len) {
		s.chunkID += int64(s.chunk.Len)
		chunk, err := s.rows.Next(int(s.rowsEnd-s.chunkID), rowsBytes)
		if s.chunk = chunk; errors.Is(err, io.EOF) {
			err = &format.Corrupt{Place: s.parent.Source.Label, Err: fmt.Errorf("a shard ends before sample %d: copy it again", id)}
		}
		if err != nil {
			return table.Ref{}, err
		}
	}
	return table.Ref{Chunk: s.chunk, Row: int(id - s.chunkID)}, nil
}

// open starts at a stored sample, for as far as its block or these windows reach.
func (s *stream) open(id int64) (err error) {
	s.Close()
	d := s.parent
	unit := d.BlockOf(id)
	shard, row, _ := d.Find(id)
	s.rowsEnd, s.chunkID, s.chunk = min(unit.First+unit.Count, s.lastID+1), id, &table.Chunk{}
	s.rows, err = d.Streamer.Stream(s.ctx, d.Shards[shard], s.read, format.Cursor{Row: row}, row+s.rowsEnd-id)
	return err
}

func (s *stream) Cursor() format.Cursor { return format.Cursor{Row: s.next} }

func (s *stream) Close() (err error) {
	if s.rows != nil {
		err, s.rows = s.rows.Close(), nil
	}
	return err
}
