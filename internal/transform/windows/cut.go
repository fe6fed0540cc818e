package windows

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/read/fetch"
	"headrace/internal/table"
)

// rowSource gives the parent's row at a position. The positions never fall.
type rowSource func(position int64) (table.Ref, error)

// Locate gives all windows one size.
func (c *cutter) Locate(_ context.Context, _ *format.Shard, from, to int64) ([]int64, error) {
	offsets := make([]int64, to-from+1)
	for i := range offsets {
		offsets[i] = int64(i) * c.windowBytes()
	}
	return offsets, nil
}

// Read cuts windows from indexed data, whose rows it reads whole.
func (c *cutter) Read(ctx context.Context, s format.Span) (*table.Chunk, error) {
	count := int64(s.Len())
	if c.flat != nil {
		return c.cut(ctx, s.Schema, s.First, count, s.Buffer, nil)
	}
	first, last := c.rowOf(s.First*c.Length), c.rowOf((s.First+count)*c.Length+c.extra()-1)
	ids := make([]int64, last+1-first)
	for i := range ids {
		ids[i] = c.parent.ID(first + int64(i))
	}
	rows, err := fetch.TakeIDs(ctx, c.parent, c.read, ids)
	if err != nil {
		return nil, err
	}
	return c.cut(ctx, s.Schema, s.First, count, s.Buffer, func(position int64) (table.Ref, error) { return rows[position-first].Ref, nil })
}

func (c *cutter) cut(ctx context.Context, schema *arrow.Schema, first, count int64, buffer []byte, rows rowSource) (*table.Chunk, error) {
	size := (count*c.Length + c.extra()) * c.width
	if int64(len(buffer)) < size {
		buffer = make([]byte, size)
	}
	r := run{cutter: c, first: first * c.Length, chunk: &table.Chunk{Len: int(count)}}
	for _, each := range c.companions {
		r.tracks = append(r.tracks, newTrack(each, count*c.Length+c.extra()))
	}
	var err error
	if buffer = buffer[:size]; c.flat != nil {
		err = c.flat.read(ctx, &r, buffer)
	}
	switch {
	case err != nil:
	case c.width == 2:
		err = fill(&r, arrow.GetData[uint16](buffer), rows)
	case c.width == 4:
		err = fill(&r, arrow.GetData[int32](buffer), rows)
	default:
		err = fill(&r, arrow.GetData[int64](buffer), rows)
	}
	if err != nil {
		return nil, err
	}
	counted := false
	for _, field := range schema.Fields() {
		var column table.Column
		switch stored := r.track(field.Name); {
		case field.Name == positions:
			column.Blobs = r.documentStarts()
		case stored != nil:
			column = stored.column(&r)
		case field.Name == inputs:
			column, counted = table.Column{Blobs: r.slices(buffer, 0, c.width), Aliased: counted}, true
		case r.unpadded != nil:
			column.Blobs = r.slices(arrow.GetBytes(r.unpadded), c.extra(), 8)
		default:
			column, counted = table.Column{Blobs: r.slices(buffer, c.extra(), c.width), Aliased: counted}, true
		}
		r.chunk.Columns = append(r.chunk.Columns, column)
	}
	return r.chunk, nil
}

// run is neighbouring windows while they are cut.
type run struct {
	*cutter
	// first is the first token's place in the stream, from which breaks count.
	first  int64
	breaks []int64
	chunk  *table.Chunk
	tracks []*track
	// unpadded are the labels, where they differ from the tokens only by padding.
	unpadded []int64
}

var (
	errLength = errors.New("its number of tokens has changed since they were counted: open the data again, or delete the cache folder's windows/")
	errRange  = errors.New("a token is past 2,147,483,647: is the dtype right?")
)

// fill packs the rows, unless flat files were read into out, and finds where documents start.
func fill[T packed](r *run, out []T, rows rowSource) error {
	end := r.first + int64(len(out))
	for position, at := r.rowOf(r.first), r.first; r.flat == nil && at < end; position++ {
		start, next := r.starts.At(position), r.starts.At(position+1)
		if next == start {
			continue
		}
		ref, err := rows(position)
		if err != nil {
			return err
		}
		if r.documents && start >= r.first {
			r.breaks = append(r.breaks, start-r.first)
		}
		to := min(next, end)
		err = packRow(r.cutter, ref, next-start, at-start, out[at-r.first:to-r.first])
		for i := 0; err == nil && i < len(r.tracks); i++ {
			err = r.tracks[i].copyRow(r.cutter, ref, next-start, at-start, at-r.first, to-r.first)
		}
		if err != nil {
			r.fault(at-r.first, to-r.first, fmt.Errorf("%s, sample %d: %w", r.parent.Source.Label, r.parent.ID(position), err))
		}
		at = to
	}
	if r.EOS != nil && int64(T(*r.EOS)) == *r.EOS {
		for i, token := range out {
			if token == T(*r.EOS) {
				r.breaks = append(r.breaks, int64(i)+1)
			}
		}
	}
	if stored := r.track(positions); stored != nil {
		for i, position := range stored.integers {
			if position == 0 {
				r.breaks = append(r.breaks, int64(i))
			}
		}
	}
	slices.Sort(r.breaks)
	if mask := r.track(attention); mask != nil && r.track(labels) == nil {
		r.unpadded = withoutPadding(out, mask)
	}
	return nil
}

// packRow copies part of a row that takes length places in the stream.
func packRow[T packed](c *cutter, ref table.Ref, length, from int64, out []T) error {
	if fault := ref.Chunk.Faults[ref.Row]; fault != nil {
		return fault
	}
	if c.Separator != nil {
		if length--; from+int64(len(out)) > length {
			out[len(out)-1], out = T(*c.Separator), out[:len(out)-1]
		}
	}
	switch tokens, err := tokensOf(ref.Chunk.Columns[0], ref.Row); {
	case err != nil:
		return err
	case int64(tokens.length) != length:
		return errLength
	case !pack(tokens, int(from), out):
		return errRange
	}
	return nil
}

// fault spoils the windows that hold any of the run's tokens [from, to).
func (r *run) fault(from, to int64, err error) {
	if r.chunk.Faults == nil {
		r.chunk.Faults = map[int]error{}
	}
	for window := max(0, from-r.extra()) / r.Length; window*r.Length < to && window < int64(r.chunk.Len); window++ {
		r.chunk.Faults[int(window)] = err
	}
}

func (r *run) slices(buffer []byte, skipped, width int64) [][]byte {
	blobs := make([][]byte, r.chunk.Len)
	for i := range blobs {
		blobs[i] = buffer[(int64(i)*r.Length+skipped)*width:][:r.Length*width]
	}
	return blobs
}

func (r *run) documentStarts() [][]byte {
	blobs, starts, next := make([][]byte, r.chunk.Len), make([]int32, 0, len(r.breaks)), 0
	for i := range blobs {
		from, first := len(starts), int64(i)*r.Length
		for ; next < len(r.breaks) && r.breaks[next] < first+r.Length; next++ {
			starts = append(starts, int32(r.breaks[next]-first))
		}
		if blobs[i] = []byte{}; len(starts) > from {
			blobs[i] = arrow.GetBytes(starts[from:])
		}
	}
	return blobs
}
