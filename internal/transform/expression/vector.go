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

func newVector(kind Kind, rows int) *Vector {
	v := &Vector{Kind: kind, rows: rows, step: -1}
	switch kind {
	case Bool, Exact, Time:
		v.ints = make([]int64, rows)
	case Float:
		v.floats = make([]float64, rows)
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
	v := newVector(kind, 1)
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
func Of(values arrow.Array) *Vector {
	v := &Vector{Kind: Exact, rows: values.Len(), step: -1}
	switch a := values.(type) {
	case *array.Null:
		return newVector(Null, a.Len())
	case *array.Boolean:
		v = newVector(Bool, a.Len())
		for i := range a.Len() {
			v.setBool(i, a.Value(i))
		}
	case *array.Float64:
		v.Kind, v.floats = Float, a.Float64Values()
	case *array.Float32:
		v = newVector(Float, a.Len())
		for i, value := range a.Float32Values() {
			v.floats[i] = float64(value)
		}
		v.single = true
	case array.StringLike:
		v = newVector(Text, a.Len())
		for i := range v.texts {
			v.texts[i] = a.Value(i)
		}
	case *array.Date32:
		v.Kind, v.dated, v.ints = Time, true, scaled(a.Date32Values(), microsPerDay)
	case *array.Timestamp:
		v.Kind, v.ints = microseconds(a)
	case *array.Map:
		v.Kind = Other
	case array.ListLike:
		v = newVector(List, a.Len())
		for i := range a.Len() {
			v.ints[2*i], v.ints[2*i+1] = a.ValueOffsets(i)
		}
		v.elements = Of(a.ListValues())
	default:
		var whole bool
		if v.ints, whole = Integers(values); !whole {
			v.Kind = Other
		}
	}
	for i := 0; values.NullN() > 0 && i < values.Len(); i++ {
		if values.IsNull(i) {
			v.setNull(i)
		}
	}
	return v
}

// Integers returns an array's values, if they are integers that an int64 holds.
func Integers(values arrow.Array) ([]int64, bool) {
	switch a := values.(type) {
	case *array.Int64:
		return a.Int64Values(), true
	case *array.Int32:
		return scaled(a.Int32Values(), 1), true
	case *array.Int16:
		return scaled(a.Int16Values(), 1), true
	case *array.Int8:
		return scaled(a.Int8Values(), 1), true
	case *array.Uint32:
		return scaled(a.Uint32Values(), 1), true
	case *array.Uint16:
		return scaled(a.Uint16Values(), 1), true
	case *array.Uint8:
		return scaled(a.Uint8Values(), 1), true
	case *array.Uint64:
		for i, value := range a.Uint64Values() {
			if value > math.MaxInt64 && a.IsValid(i) {
				return nil, false
			}
		}
		return scaled(a.Uint64Values(), 1), true
	}
	return nil, false
}

func scaled[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](values []T, factor int64) []int64 {
	out := make([]int64, len(values))
	for i, value := range values {
		out[i] = int64(value) * factor
	}
	return out
}

func microseconds(a *array.Timestamp) (Kind, []int64) {
	nanoseconds := int64(a.DataType().(*arrow.TimestampType).Unit.Multiplier())
	out := scaled(a.TimestampValues(), max(1, nanoseconds/1000))
	for i := 0; nanoseconds == 1 && i < len(out); i++ {
		if out[i]%1000 != 0 && a.IsValid(i) {
			return Other, nil
		}
		out[i] /= 1000
	}
	return Time, out
}
