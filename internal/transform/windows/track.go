package windows

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"headrace/internal/base/plural"
	"headrace/internal/table"
)

// ignored is the label that PyTorch's losses pass over.
const ignored = -100

// track holds a companion's values for the tokens of a run: integers, or else floats and booleans as reals.
type track struct {
	*companion
	integers []int64
	reals    []float64
}

func newTrack(c *companion, tokens int64) *track {
	if c.element.ID() == arrow.INT64 {
		return &track{companion: c, integers: make([]int64, tokens)}
	}
	return &track{companion: c, reals: make([]float64, tokens)}
}

func (r *run) track(name string) *track {
	for _, t := range r.tracks {
		if t.name == name {
			return t
		}
	}
	return nil
}

// copyRow fills [at, to) from a row that takes length places in the stream, starting with its from-th.
// A separator takes the value of the token before it.
func (t *track) copyRow(c *cutter, ref table.Ref, length, from, at, to int64) error {
	values, err := valuesOf(ref.Chunk.Columns[t.number], ref.Row)
	if c.Separator != nil {
		length--
	}
	if err != nil {
		return fmt.Errorf("column %q: %w", t.name, err)
	} else if int64(values.length) != length {
		return fmt.Errorf("column %q has %s for %s: filter such rows out, or leave it out with columns=",
			t.name, plural.Of(int64(values.length), "value"), plural.Of(length, "token"))
	}
	end := min(to, at+length-from)
	if !t.copy(values, from, at, end) || end < to && !t.copy(values, length-1, end, to) {
		return fmt.Errorf("column %q holds %s here, and %s in the first rows: store it as one type", t.name, values.values.DataType(), t.element)
	}
	if end < to && t.integers != nil {
		t.separate(*c.Separator, ref, &t.integers[end])
	}
	return nil
}

// separate corrects a separator's value. It is learnt only if the token before it is.
func (t *track) separate(separator int64, ref table.Ref, value *int64) {
	switch t.name {
	case positions:
		*value++
	case labels:
		tokens, _ := tokensOf(ref.Chunk.Columns[0], ref.Row) // packRow has checked them
		var last [1]int64
		if pack(tokens, tokens.length-1, last[:]) && last[0] == *value {
			*value = separator
		} else {
			*value = ignored
		}
	}
}

func (t *track) copy(s span, from, at, to int64) bool {
	if t.integers != nil {
		return pack(s, int(from), t.integers[at:to])
	}
	out, first := t.reals[at:to], s.first+int(from)
	switch values := s.values.(type) {
	case *array.Float64:
		copy(out, values.Values()[first:])
	case *array.Float32:
		for i := range out {
			out[i] = float64(values.Value(first + i))
		}
	case *array.Float16:
		for i := range out {
			out[i] = float64(values.Value(first + i).Float32())
		}
	case *array.Boolean:
		for i := range out {
			if values.Value(first + i) {
				out[i] = 1
			}
		}
	}
	return s.values.DataType().ID() == t.element.ID()
}

func (t *track) column(r *run) table.Column {
	if t.integers != nil {
		return table.Column{Blobs: r.slices(arrow.GetBytes(t.integers), t.ahead, 8)}
	}
	reals := t.reals[t.ahead:][:int64(r.chunk.Len)*r.Length]
	builder := array.NewBuilder(table.Allocator, t.element)
	builder.Reserve(len(reals))
	for _, value := range reals {
		switch b := builder.(type) {
		case *array.BooleanBuilder:
			b.UnsafeAppend(value != 0)
		case *array.Float16Builder:
			b.UnsafeAppend(float16.New(float32(value)))
		case *array.Float32Builder:
			b.UnsafeAppend(float32(value))
		case *array.Float64Builder:
			b.UnsafeAppend(value)
		}
	}
	lists := array.NewData(arrow.FixedSizeListOf(int32(r.Length), t.element), r.chunk.Len, []*memory.Buffer{nil}, []arrow.ArrayData{builder.NewArray().Data()}, 0, 0)
	return table.Column{Array: array.MakeFromData(lists)}
}

// withoutPadding returns the tokens as labels that ignore the padding, or nil if there is none.
func withoutPadding[T packed](tokens []T, mask *track) []int64 {
	if !slices.Contains(mask.integers, 0) && !slices.Contains(mask.reals, 0) {
		return nil
	}
	out := make([]int64, len(tokens))
	for i, token := range tokens {
		if out[i] = int64(token); mask.integers != nil && mask.integers[i] == 0 || mask.reals != nil && mask.reals[i] == 0 {
			out[i] = ignored
		}
	}
	return out
}
