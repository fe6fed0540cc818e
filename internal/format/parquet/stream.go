package parquet

import (
	"context"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/table"
)

// A chunk stops at about maxChunkBytes, as its pages are held until it has been copied out of them.
const (
	maxChunkBytes = 4 << 20
	maxChunkRows  = 1 << 16
	// A caller that takes longPiece at once has few streams, and would lose much by waiting for a request each time.
	longPiece = 3 << 20
)

// stream reads rows [row, end) of a file, a row group at a time. Between calls it holds no request, unless it is eager.
type stream struct {
	ctx      context.Context
	file     *file
	columns  []*column
	row, end int64
	// groupEnd is the row before which the open leaves end.
	groupEnd int64
	// rowBytes is what a row takes as a result.
	rowBytes average
	// eager is set while its caller takes long pieces. Its requests then reach the end of the row group.
	eager bool
	err   error
}

func newStream(ctx context.Context, f *file, schema *arrow.Schema, from, to int64) *stream {
	s := &stream{ctx: ctx, file: f, row: from, end: to, groupEnd: from}
	positions := table.Positions(f.schema)
	for _, field := range schema.Fields() {
		var source *node
		if position, ok := positions[field.Name]; ok {
			source = f.columns[position]
		}
		s.columns = append(s.columns, newColumn(f, source, field))
	}
	return s
}

func (s *stream) Cursor() format.Cursor { return format.Cursor{Row: s.row} }

func (s *stream) Close() error {
	s.closeGroup()
	s.end = s.row
	return nil
}

func (s *stream) Next(rows int, bytes int64) (chunk *table.Chunk, err error) {
	if s.err != nil {
		return nil, s.err
	}
	if s.row >= s.end {
		return nil, io.EOF
	}
	rows, bytes = min(max(rows, 1), maxChunkRows), min(bytes, maxChunkBytes)
	if s.err = s.ctx.Err(); s.err == nil && s.row == s.groupEnd {
		s.err = s.openGroup(rows, bytes)
	} else if s.err == nil {
		s.begin(rows, bytes)
		s.err = s.request()
	}
	if s.err == nil {
		chunk, s.err = s.read(rows, bytes)
	}
	if s.err != nil || s.row == s.groupEnd {
		s.closeGroup()
	}
	for _, l := range s.leaves() {
		l.rest(s.eager)
	}
	return chunk, s.err
}

func (s *stream) leaves() (leaves []*leaf) {
	for _, c := range s.columns {
		leaves = append(leaves, c.leaves...)
	}
	return leaves
}

func (s *stream) begin(rows int, bytes int64) {
	s.eager = min(bytes, s.rowBytes.of(int64(rows))) >= longPiece
	s.plan(rows, bytes)
}

// plan tells the leaves how far they are likely to read for up to rows more rows, or bytes more bytes.
func (s *stream) plan(rows int, bytes int64) {
	likely := s.rowBytes.rowsFor(rows, bytes)
	for _, c := range s.columns {
		for _, l := range c.leaves {
			if row := max(l.row, l.from); l.plannedRow < l.to || row > l.from {
				if l.plannedRow = row + likely; s.eager || int64(rows) >= l.to-row && s.rowBytes.of(l.to-row) <= bytes {
					l.plannedRow = l.to
				}
			}
		}
	}
}

// request starts the leaves' requests together.
func (s *stream) request() error {
	var inputs []*input
	for _, l := range s.leaves() {
		if in := l.awaited(); in != nil {
			inputs = append(inputs, in)
		}
	}
	if len(inputs) < 2 {
		return nil
	}
	var requests errgroup.Group
	requests.SetLimit(maxRequests)
	for _, in := range inputs {
		requests.Go(in.open)
	}
	return requests.Wait()
}

// read learns the size of rows as it goes, and takes ever fewer as it nears its bytes.
func (s *stream) read(rows int, bytes int64) (*table.Chunk, error) {
	rows = int(min(int64(rows), s.groupEnd-s.row))
	faults := make([]map[int]error, len(s.columns))
	for i, c := range s.columns {
		if faults[i] = map[int]error{}; c.ahead != nil {
			rows = min(rows, c.ahead.Len-c.ahead.given)
		}
	}
	chunk := &table.Chunk{Columns: make([]table.Column, len(s.columns))}
	for step, before := 1, int64(0); step > 0; {
		size := int64(0)
		for i, c := range s.columns {
			taken, err := c.read(chunk.Len, step, faults[i])
			if err != nil {
				return nil, err
			}
			size += taken
		}
		s.rowBytes.add(size-before, int64(step))
		if chunk.Len += step; size >= bytes {
			break
		}
		s.plan(rows-chunk.Len, bytes-size)
		rowSize := max(1, size/int64(chunk.Len), (size-before)/int64(step))
		step, before = min(rows-chunk.Len, 4*step, 1024, int((bytes-size)/rowSize/2+1)), size
	}
	for i, c := range s.columns {
		var err error
		if chunk.Columns[i], err = c.finish(chunk.Len, faults[i]); err != nil {
			return nil, err
		}
		for row, err := range faults[i] {
			if chunk.Faults == nil {
				chunk.Faults = map[int]error{}
			}
			chunk.Faults[row] = err
		}
	}
	s.rowBytes.fade()
	s.row += int64(chunk.Len)
	return chunk, nil
}
