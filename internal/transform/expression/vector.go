package expression

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/base/jsontree"
)

// Kind is the type of a Vector, in the words of an error.
type Kind string

// Exact holds integers and decimals, and Time microseconds since 1970.
const (
	Null  Kind = "null"
	Bool  Kind = "true or false"
	Exact Kind = "a number"
	Float Kind = "a floating-point number"
	Text  Kind = "text"
	Time  Kind = "a time"
	JSON  Kind = "JSON"
	List  Kind = "a list"
	Other Kind = "a value of another type"
)

// Vector has a value for each row.
type Vector struct {
	Kind Kind
	rows int
	// step masks a row's number: it is 0 for a constant, and all ones otherwise.
	step   int
	nulls  []bool
	ints   []int64
	floats []float64
	texts  []string
	trees  []*jsontree.Value
	// The list of row i is elements [ints[2i], ints[2i+1]).
	elements *Vector

	// scale is a decimal's digits after the point.
	scale int
	// single is a 32-bit float, dated a time that is only a date, and literal is text that takes the type of what it meets.
	single, dated, literal bool
}

func newVector(kind Kind, rows int, room *Room) *Vector {
	v := &Vector{Kind: kind, rows: rows, step: -1}
	switch kind {
	case Bool, Exact, Time:
		v.ints = room.Ints(rows)
		clear(v.ints)
	case Float:
		v.floats = room.floats(rows)
		clear(v.floats)
	case Text:
		v.texts = make([]string, rows)
	case JSON:
		v.trees = make([]*jsontree.Value, rows)
	case List:
		v.ints = make([]int64, 2*rows)
	case Null:
		for i := range rows {
			v.setNull(i)
		}
	}
	return v
}

func constant(kind Kind) *Vector {
	v := newVector(kind, 1, nil)
	v.step = 0
	return v
}

// IsNull reports whether a row has no value.
func (v *Vector) IsNull(row int) bool { return v.nulls != nil && v.nulls[row&v.step] }

func (v *Vector) int(row int) int64             { return v.ints[row&v.step] }
func (v *Vector) float(row int) float64         { return v.floats[row&v.step] }
func (v *Vector) text(row int) string           { return v.texts[row&v.step] }
func (v *Vector) tree(row int) *jsontree.Value  { return v.trees[row&v.step] }
func (v *Vector) span(row int) (from, to int64) { return v.ints[row&v.step*2], v.ints[row&v.step*2+1] }
func (v *Vector) isTrue(row int) bool           { return v.int(row) != 0 && !v.IsNull(row) }
func (v *Vector) isFalse(row int) bool          { return v.int(row) == 0 && !v.IsNull(row) }

// isFull reports whether each row has a value of its own.
func (v *Vector) isFull() bool { return v.step != 0 && v.nulls == nil }

func (v *Vector) setNull(row int) {
	if v.nulls == nil {
		v.nulls = make([]bool, v.rows)
	}
	v.nulls[row] = true
}

func (v *Vector) setBool(row int, value bool) {
	if value {
		v.ints[row] = 1
	}
}

// copy takes a value from a vector of the same type.
func (v *Vector) copy(row int, from *Vector, at int) {
	switch {
	case from.IsNull(at):
		v.setNull(row)
	case v.Kind == Float:
		v.floats[row] = from.float(at)
	case v.Kind == Text:
		v.texts[row] = from.text(at)
	case v.Kind == JSON:
		v.trees[row] = from.tree(at)
	case v.Kind == List || v.Kind == Other:
		refuse("%s cannot be chosen among", v.Kind)
	default:
		v.ints[row] = from.int(at)
	}
}

// OfJSON holds parsed values, of which nil is null. Each has its own type, whatever the other rows hold.
func OfJSON(trees []*jsontree.Value) *Vector {
	v := &Vector{Kind: JSON, rows: len(trees), step: -1, trees: trees}
	for i, tree := range trees {
		if tree == nil || tree.Kind == jsontree.Null {
			v.setNull(i)
		}
	}
	return v
}

// Of holds an array's values. Text points into the array.
func Of(values arrow.Array, room *Room) *Vector {
	v := &Vector{Kind: Exact, rows: values.Len(), step: -1}
	switch a := values.(type) {
	case *array.Null:
		return newVector(Null, a.Len(), room)
	case *array.Boolean:
		v = newVector(Bool, a.Len(), room)
		for i := range a.Len() {
			v.setBool(i, a.Value(i))
		}
	case *array.Float64:
		v.Kind, v.floats = Float, a.Float64Values()
	case *array.Float32:
		v.Kind, v.single, v.floats = Float, true, floatsOf(a.Float32Values(), room)
	case array.StringLike:
		v = newVector(Text, a.Len(), room)
		for i := range v.texts {
			v.texts[i] = a.Value(i)
		}
	case *array.Date32:
		v.Kind, v.ints = microseconds(a, widened(a.Date32Values(), room), microsPerDay*1000)
		v.dated = true
	case *array.Timestamp:
		v.Kind, v.ints = microseconds(a, widened(a.TimestampValues(), room), int64(a.DataType().(*arrow.TimestampType).Unit.Multiplier()))
	case *array.Map:
		v.Kind = Other
	case array.ListLike:
		v = newVector(List, a.Len(), room)
		for i := range a.Len() {
			v.ints[2*i], v.ints[2*i+1] = a.ValueOffsets(i)
		}
		v.elements = Of(a.ListValues(), room)
	default:
		var whole bool
		if v.ints, whole = Integers(values, room); !whole {
			v.Kind = Other
		}
	}
	for i, gaps := 0, values.NullN() > 0; gaps && i < v.rows; i++ {
		if values.IsNull(i) {
			v.setNull(i)
		}
	}
	return v
}

// Integers returns an array's values, if they are integers that an int64 holds.
func Integers(values arrow.Array, room *Room) ([]int64, bool) {
	switch a := values.(type) {
	case *array.Int64:
		return a.Int64Values(), true
	case *array.Int32:
		return widened(a.Int32Values(), room), true
	case *array.Int16:
		return widened(a.Int16Values(), room), true
	case *array.Int8:
		return widened(a.Int8Values(), room), true
	case *array.Uint32:
		return widened(a.Uint32Values(), room), true
	case *array.Uint16:
		return widened(a.Uint16Values(), room), true
	case *array.Uint8:
		return widened(a.Uint8Values(), room), true
	case *array.Uint64:
		for i, value := range a.Uint64Values() {
			if value > math.MaxInt64 && a.IsValid(i) {
				return nil, false
			}
		}
		return widened(a.Uint64Values(), room), true
	}
	return nil, false
}

// Floats returns an array's values, if they are floats of 32 or 64 bits, or Integers.
func Floats(values arrow.Array, room *Room) ([]float64, bool) {
	switch a := values.(type) {
	case *array.Float64:
		return a.Float64Values(), true
	case *array.Float32:
		return floatsOf(a.Float32Values(), room), true
	}
	ints, ok := Integers(values, room)
	return floatsOf(ints, room), ok
}

func floatsOf[T int64 | float32](values []T, room *Room) []float64 {
	out := room.floats(len(values))
	for i, value := range values {
		out[i] = float64(value)
	}
	return out
}

func widened[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](values []T, room *Room) []int64 {
	out := room.Ints(len(values))
	for i, value := range values {
		out[i] = int64(value)
	}
	return out
}

// microseconds converts times in units of so many nanoseconds. One that does not fit, such as a date that stands for
// infinity, makes them Other.
func microseconds(a arrow.Array, times []int64, nanoseconds int64) (Kind, []int64) {
	factor := max(1, nanoseconds/1000)
	limit := math.MaxInt64 / factor
	for i, time := range times {
		fits := -limit <= time && time <= limit
		if times[i] = time * factor; nanoseconds == 1 {
			times[i], fits = time/1000, time%1000 == 0
		}
		if !fits && a.IsValid(i) {
			return Other, nil
		}
	}
	return Time, times
}
