package records

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

// longRange is the size from which a range keeps one request open.
const longRange = 16 << 20

type stream struct {
	reader *Reader
	// in is nil if there is nothing to read.
	in     *Input
	extra  []byte
	schema *arrow.Schema
	// bounds is nil unless the stream reads a range of a shard that can be entered.
	bounds  *bounds
	row, to int64
	// carriedTo, unless zero, is where the last piece ended within a sample.
	carriedTo int64
	// end is io.EOF, or the fault that follows the samples given so far.
	end error
}

// Stream implements format.Streamer.
func (r *Reader) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	s := &stream{reader: r, schema: schema, to: to}
	if within := from.Within; within != (format.Range{}) {
		start, err := r.startOf(ctx, shard)
		switch {
		case err != nil:
			return nil, err
		case start.search != nil:
			s.confine(ctx, shard, start, within)
			return s, nil
		case within.From > 0:
			s.end = io.EOF
			return s, nil
		}
		from = format.Cursor{}
	}
	var err error
	if s.in, s.extra, err = r.begin(ctx, shard, new(paced)); err != nil {
		return nil, err
	}
	if err := s.skipTo(from); err != nil {
		s.in.close()
		return nil, s.in.blame(s.in.Offset(), err)
	}
	s.in.pieces = new(pieces)
	s.in.rest(0)
	return s, nil
}

func (s *stream) confine(ctx context.Context, shard *format.Shard, start *start, within format.Range) {
	s.extra, s.bounds = start.extra, newBounds(start, within)
	s.in = rangedInput(ctx, shard, &pieces{lookback: start.search.Lookback})
	if s.in.start = start.first; within.To-within.From > longRange {
		s.in.pieces.flowEnd = min(within.To, shard.Object.Size)
	}
}

func (s *stream) skipTo(from format.Cursor) error {
	if from.Offset > s.in.Offset() {
		s.row = from.Row
		if s.in.codec == nil {
			return s.in.seek(from.Offset)
		}
		for s.in.Offset() < from.Offset {
			if err := s.in.Skip(min(from.Offset-s.in.Offset(), format.MaxSample)); err != nil {
				return err
			}
		}
	}
	for ; s.row < from.Row; s.row++ {
		if err := s.reader.dialect.Next(s.in, s.extra); errors.Is(err, io.EOF) {
			return ErrTruncated
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) Next(rows int, bytes int64) (*table.Chunk, error) {
	if s.to >= 0 {
		rows = int(min(int64(rows), s.to-s.row))
	}
	if s.end == nil && rows == 0 {
		s.end = io.EOF
	}
	if s.end != nil {
		return nil, s.end
	}
	// A decoder refers to its last sample, so an idle stream keeps none.
	decode, err := s.reader.decoder(s.extra, s.schema)
	if err != nil {
		return nil, s.in.blame(0, err)
	}
	samples, starts := s.frame(rows, bytes)
	if len(samples) == 0 {
		return nil, s.end
	}
	s.row += int64(len(samples))
	last := len(samples) - 1
	end := starts[last] + int64(len(samples[last]))
	s.reader.sizes.add(int64(len(samples)), end-starts[0])
	chunk := table.Build(s.schema, len(samples), func(row int, out *table.Rows) error {
		if err := decode(samples[row], int(end-starts[row]), out); err != nil {
			return s.in.place(starts[row], err)
		}
		return nil
	})
	chunk.Starts = starts
	return chunk, nil
}

// frame cuts samples straight out of the buffers that they were read into.
func (s *stream) frame(rows int, bytes int64) (samples [][]byte, starts []int64) {
	in, b := s.in, s.bounds
	first := in.Offset()
	if b != nil {
		first = max(first, b.from)
	}
	goal := s.plan(first, rows, bytes)
	expected := min(int64(rows), max(0, goal-first)/in.pieces.sample*9/8+2)
	samples, starts = make([][]byte, 0, expected), make([]int64, 0, expected)
	if s.aim(first, goal, rows); b == nil {
		in.expect()
	} else if b.from > 0 {
		s.end = b.enter(in)
	}
	// To finish a piece's last sample would take a request of its own, so its start is carried to the next piece.
	carries := b != nil && in.pieces.flowEnd == 0 && goal < min(b.to, in.shard.Object.Size)
	s.carriedTo = 0
	// A range whose end is known has fetched all its samples.
	for s.end == nil && len(samples) < rows && (len(samples) == 0 || in.Offset() < goal || in.Offset()-first < bytes || b != nil && b.stop > 0) {
		start := in.Offset()
		s.aim(start, goal, rows-len(samples))
		if in.keep, in.stopped = in.next, false; carries && len(samples) > 0 && start < goal && goal-start <= mostUnfinished {
			in.limit = goal
		}
		err := s.reader.dialect.Next(in, s.extra)
		if in.limit = 0; err != nil && in.stopped {
			in.next, s.carriedTo = in.keep, goal
			break
		} else if err != nil {
			if s.end = io.EOF; !errors.Is(err, io.EOF) {
				s.end = in.blame(start, err)
			}
			if s.end != io.EOF && in.proveGarbled() {
				samples, starts, s.end = nil, nil, s.garbled()
			}
			in.next = in.keep
			break
		}
		samples, starts = append(samples, in.buffer[in.keep:in.next:in.next]), append(starts, start)
		if in.pieces.given = true; b != nil {
			s.end = b.check(in)
		}
	}
	if b != nil && b.unproven > 0 && b.search.Strays != nil && (s.end != nil && s.end != io.EOF || slices.ContainsFunc(samples, b.search.Strays)) {
		if err := s.proveEntry(); err != nil {
			samples, starts, s.end = nil, nil, err
		}
	}
	if s.end != nil {
		in.buffer = in.buffer[:in.next]
		in.close()
	}
	in.rest(max(0, s.carriedTo-in.Offset()) + carried(b != nil && b.search.Unsized, in.pieces.sample))
	return samples, starts
}

// garbled can be skipped only while no sample of the shard has been given.
func (s *stream) garbled() error {
	if s.row == 0 {
		return s.in.blame(0, s.in.err)
	}
	return fmt.Errorf("%s: %w. Up to %d samples of it were given before that showed, and may be wrong, so it cannot be skipped now: "+
		"index=True checks each shard first", s.in.shard.Object.URL(), s.in.err, s.row)
}

// plan sizes the reads of a piece that starts at first, and returns where it should end.
func (s *stream) plan(first int64, rows int, bytes int64) (goal int64) {
	in := s.in
	in.pieces.sample = s.reader.sizes.mean()
	in.pieces.slack = min(max(leastSlack, in.pieces.sample), mostSlack)
	if bytes = min(bytes, format.MaxSample); in.codec != nil { // a small shard should not claim a large buffer
		bytes = min(bytes, max(readSize, first, 4*in.shard.Object.Size))
	}
	if first = max(first, s.carriedTo); s.bounds != nil { // even pieces leave no short one at the end
		left := s.bounds.to - first
		bytes = left / (1 + max(0, left)/max(1, bytes+bytes/8))
		if s.bounds.from > 0 { // the way in passes over a sample and a half
			bytes = max(bytes, min(left, 3*in.pieces.sample))
		}
		if in.pieces.room = 0; bytes > 4*in.pieces.sample && int64(rows) > bytes/in.pieces.sample && bytes < mostAhead {
			in.pieces.room = bytes + 2*(in.pieces.sample+in.pieces.slack)
		}
	}
	return first + bytes
}

// aim keeps the next read from going far past the rows that are still wanted.
func (s *stream) aim(at, goal int64, rows int) {
	if b := s.bounds; b != nil && goal == b.end { // a range's last sample lies past its end
		goal += min(b.length/16, s.in.pieces.sample*3/2)
	}
	s.in.pieces.goal = min(goal, at+int64(min(rows, 1<<24))*s.in.pieces.sample)
}

func (s *stream) Cursor() format.Cursor {
	if s.in == nil {
		return format.Cursor{}
	}
	return format.Cursor{Row: s.row, Offset: s.in.Offset()}
}

func (s *stream) Close() error {
	if s.in != nil {
		s.in.close()
	}
	return nil
}
