package frame

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"headrace/internal/base/jsontree"
	"headrace/internal/table"
	"headrace/internal/transform/expression"
)

// values has one for each sample of a part: in an array or, without one, as parsed JSON.
type values struct {
	field arrow.Field
	array arrow.Array
	trees []*jsontree.Value
	// rows, if set, are the samples' places in an array that has others too.
	rows []int64
}

func (v values) taken() (_ values, err error) {
	if v.rows != nil {
		v.array, err = table.Take(v.array, v.rows)
	}
	v.rows = nil
	return v, err
}

// at follows a ref's fields.
func (p *part) at(r *ref) (values, error) {
	v, rest := p.columns[r.name], r.fields
	for len(rest) > 0 && v.array.DataType().ID() == arrow.STRUCT {
		fields, used := v.array.DataType().(*arrow.StructType).Fields(), len(rest)
		names := namesIn(fields)
		found := matching(names, strings.Join(rest, "."), r.sql)
		if r.sql || len(found) == 0 {
			found, used = matching(names, rest[0], r.sql), 1
		}
		if len(found) != 1 {
			return v, r.noField(rest[0], names)
		}
		v.field, v.array, rest = fields[found[0]], member(v.array.(*array.Struct), found[0]), rest[used:]
	}
	v, err := v.taken()
	if err != nil {
		return v, err
	}
	texts, isText := v.array.(array.StringLike)
	if isText && (len(rest) > 0 || table.Encoding(v.field) == table.EncodingJSON) {
		return values{field: v.field, trees: r.parse(texts, rest)}, nil
	} else if len(rest) > 0 {
		return v, fmt.Errorf("%s: %q holds %s, so there is no %q", r.label, v.field.Name, v.array.DataType(), r.text)
	}
	return v, nil
}

// member is null where its struct is.
func member(parent *array.Struct, number int) arrow.Array {
	child := parent.Field(number)
	if parent.NullN() == 0 || child.DataType().ID() == arrow.NULL {
		return child
	}
	data := child.Data()
	valid := make([]byte, (data.Offset()+data.Len()+7)/8)
	for i := range data.Len() {
		bitutil.SetBitTo(valid, data.Offset()+i, parent.IsValid(i) && child.IsValid(i))
	}
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, data.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(data.DataType(), data.Len(), buffers, data.Children(), array.UnknownNullCount, data.Offset()))
}

func (r *ref) parse(texts array.StringLike, path []string) []*jsontree.Value {
	var parser jsontree.Parser
	trees, dotted := make([]*jsontree.Value, texts.Len()), strings.Join(path, ".")
	for i := range trees {
		if texts.IsNull(i) {
			continue
		}
		top, ok := parser.Parse(texts.Value(i))
		if !ok {
			continue
		}
		if len(path) > 1 && !r.sql {
			trees[i] = top.Member(dotted)
		}
		if trees[i] == nil {
			trees[i] = top
			for _, name := range path {
				trees[i] = trees[i].Member(name)
			}
		}
		if trees[i] != nil && !r.seen.Load() {
			r.seen.Store(true)
		} else if top.Kind == jsontree.Object && r.lacking.Load() == nil {
			var names []string
			for field := top.First; field != nil; field = field.Next {
				names = append(names, strings.Clone(field.Name))
			}
			r.lacking.Store(&names)
		}
	}
	return trees
}

func (v values) vector(room *expression.Room) *expression.Vector {
	if v.array == nil {
		return expression.OfJSON(v.trees)
	}
	return expression.Of(v.array, room)
}

type kind uint8

const (
	null kind = iota
	boolean
	integer
	// unsigned is past an int64.
	unsigned
	float
	text
)

// scalar is one value. Bits holds all but text.
type scalar struct {
	kind kind
	bits uint64
	text string
}

func ofFloat(number float64) scalar {
	if number == 0 { // and not -0
		return scalar{kind: float}
	}
	return scalar{kind: float, bits: math.Float64bits(number)}
}

func ofBool(value bool) scalar {
	if value {
		return scalar{kind: boolean, bits: 1}
	}
	return scalar{kind: boolean}
}

func (s scalar) float() float64 {
	switch s.kind {
	case float:
		return math.Float64frombits(s.bits)
	case unsigned:
		return float64(s.bits)
	}
	return float64(int64(s.bits))
}

func (s scalar) String() string {
	switch s.kind {
	case null:
		return "null"
	case boolean:
		return strconv.FormatBool(s.bits == 1)
	case integer:
		return strconv.FormatInt(int64(s.bits), 10)
	case unsigned:
		return strconv.FormatUint(s.bits, 10)
	case float:
		return strconv.FormatFloat(s.float(), 'g', -1, 64)
	}
	return s.text
}

func (s scalar) compare(other scalar) int {
	if s.kind == float {
		return cmp.Compare(s.float(), other.float())
	}
	return cmp.Or(cmp.Compare(s.kind, other.kind), cmp.Compare(int64(s.bits), int64(other.bits)), strings.Compare(s.text, other.text))
}

// integers gives the values as they lie, if they are all integers.
func (v values) integers(room *expression.Room) ([]int64, bool) {
	if v.array == nil || v.array.NullN() > 0 {
		return nil, false
	}
	return expression.Integers(v.array, room)
}

// floats gives the values if they are all numbers.
func (v values) floats(room *expression.Room) ([]float64, bool) {
	if v.array == nil || v.array.NullN() > 0 {
		return nil, false
	}
	return expression.Floats(v.array, room)
}

// texts gives the values as they lie, if they are all text.
func (v values) texts() (*array.LargeString, bool) {
	texts, ok := v.array.(*array.LargeString)
	return texts, ok && texts.NullN() == 0
}

// scalars gives a ref's value for each sample. Text points into the part.
func (p *part) scalars(r *ref, purpose string) ([]scalar, error) {
	v, err := p.at(r)
	if err != nil {
		return nil, err
	}
	return v.scalars(r, purpose)
}

func (v values) scalars(r *ref, purpose string) ([]scalar, error) {
	nested := func(what any) error {
		return fmt.Errorf("%s: %s needs one value a sample, and %q holds %v", r.label, purpose, r.text, what)
	}
	out := make([]scalar, len(v.trees))
	for i, tree := range v.trees {
		if tree != nil && tree.Kind >= jsontree.List {
			return nil, nested("JSON objects or arrays")
		}
		out[i] = ofJSON(tree)
	}
	if v.array == nil {
		return out, nil
	} else if arrow.IsNested(v.array.DataType().ID()) {
		return nil, nested(v.array.DataType())
	}
	out, at := make([]scalar, v.array.Len()), scalarOf(v.array)
	for i := range out {
		if v.array.IsValid(i) {
			out[i] = at(i)
		}
	}
	return out, nil
}

// sound is scalars that refuses null and NaN.
func (v values) sound(r *ref, purpose string) ([]scalar, error) {
	all, err := v.scalars(r, purpose)
	for _, s := range all {
		if s.kind == null {
			// A field that this part's samples all lack may be a slip, so the fields that they have are told too.
			return nil, cmp.Or(r.checkSeen(), r.refusal(purpose, "is null", "is not null"))
		} else if s.kind == float && math.IsNaN(s.float()) {
			return nil, r.refusal(purpose, "is NaN", "<> 'nan'")
		}
	}
	return all, err
}

func ofJSON(tree *jsontree.Value) scalar {
	switch {
	case tree == nil || tree.Kind == jsontree.Null:
		return scalar{}
	case tree.Kind == jsontree.Bool:
		return ofBool(tree.Text == "true")
	case tree.Kind == jsontree.Float:
		number, _ := strconv.ParseFloat(tree.Text, 64) // what is out of range is infinite
		return ofFloat(number)
	case tree.IsNumber():
		number, _ := strconv.ParseInt(tree.Text, 10, 64) // its kind says that it is one
		return scalar{kind: integer, bits: uint64(number)}
	}
	return scalar{kind: text, text: tree.Text}
}

// scalarOf writes times and decimals as Arrow casts them to text, which is what splits hash.
func scalarOf(values arrow.Array) func(row int) scalar {
	if ints, ok := expression.Integers(values, nil); ok {
		return func(i int) scalar { return scalar{kind: integer, bits: uint64(ints[i])} }
	}
	asText := values.ValueStr
	switch a := values.(type) {
	case *array.Null:
		return func(int) scalar { return scalar{} }
	case *array.Boolean:
		return func(i int) scalar { return ofBool(a.Value(i)) }
	case *array.Uint64:
		return func(i int) scalar { return scalar{kind: integer + kind(a.Value(i)>>63), bits: a.Value(i)} }
	case *array.Float64:
		return func(i int) scalar { return ofFloat(a.Value(i)) }
	case *array.Float32:
		return func(i int) scalar { return ofFloat(float64(a.Value(i))) }
	case *array.Float16:
		return func(i int) scalar { return ofFloat(float64(a.Value(i).Float32())) }
	case *array.Duration:
		return func(i int) scalar { return scalar{kind: integer, bits: uint64(a.Value(i))} }
	case array.StringLike:
		asText = a.Value
	case interface{ Value(int) []byte }:
		asText = func(i int) string { return string(a.Value(i)) }
	case *array.Decimal128:
		asText = func(i int) string { return a.Value(i).ToString(a.DataType().(*arrow.Decimal128Type).Scale) }
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		layout := "2006-01-02 15:04:05" + [...]string{"", ".000", ".000000", ".000000000"}[t.Unit]
		toTime, err := t.GetToTimeFunc()
		if t.TimeZone == "UTC" {
			layout += "Z"
		} else if t.TimeZone != "" {
			layout += "-0700"
		}
		if err == nil {
			asText = func(i int) string { return toTime(a.Value(i)).Format(layout) }
		}
	}
	return func(i int) scalar { return scalar{kind: text, text: asText(i)} }
}
