package jsonl

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format/text"
	"headrace/internal/table"
)

// maxFields is the most keys of a nested object that is a struct. Past it the keys are taken to be data.
const maxFields = 256

type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindInt
	kindFloat
	kindString
	kindList
	kindStruct
	// kindJSON is any value, kept as text. It makes the whole column text, at whatever depth it arises.
	kindJSON
)

var scalarTypes = []arrow.DataType{kindNull: arrow.Null, kindBool: arrow.FixedWidthTypes.Boolean,
	kindInt: arrow.PrimitiveTypes.Int64, kindFloat: arrow.PrimitiveTypes.Float64, kindString: arrow.BinaryTypes.LargeString}

// shape is the type of the values at one place in the rows. A list or a struct must give back each value as it was
// written: its objects have the same keys in the same order, and its integers never meet floats.
type shape struct {
	name string
	// written is the name with its quotes and colon, if it needs no escapes.
	written string
	kind    kind
	// nested is a place inside a column's values.
	nested bool
	// wide means that some integer would be rounded by a float64.
	wide bool
	// filled counts the rows that have a value in a column.
	filled    int
	element   *shape
	fields    []*shape
	positions map[string]int
}

func (s *shape) find(name []byte) int {
	if len(s.fields) <= 8 {
		return slices.IndexFunc(s.fields, func(field *shape) bool { return field.name == string(name) })
	}
	if i, ok := s.positions[string(name)]; ok {
		return i
	}
	return -1
}

func (s *shape) add(field *shape) int {
	if !strings.ContainsFunc(field.name, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		field.written = `"` + field.name + `":`
	}
	if s.positions == nil {
		s.positions = map[string]int{}
	}
	s.positions[field.name] = len(s.fields)
	s.fields = append(s.fields, field)
	return len(s.fields) - 1
}

// covers reports whether a value of that kind leaves the shape as it is.
func (s *shape) covers(k kind, wide bool) bool {
	return s.kind == k && (s.wide || !wide || s.nested) || k == kindNull || s.kind == kindJSON ||
		s.kind == kindFloat && k == kindInt && !wide && !s.nested
}

// widen makes room for values of a kind.
func (s *shape) widen(k kind, wide bool) {
	switch {
	case s.covers(k, wide):
	case s.kind == kindNull, s.kind == k, s.kind == kindInt && k == kindFloat && !s.wide && !s.nested:
		if s.kind, s.wide = k, wide; k == kindList {
			s.element = &shape{nested: true}
		}
	default:
		s.giveUp()
	}
}

func (s *shape) giveUp() { *s = shape{name: s.name, written: s.written, kind: kindJSON} }

func (s *shape) merge(other *shape) {
	if s.kind == kindNull {
		*s = *other
		return
	}
	switch s.widen(other.kind, other.wide); {
	case s.kind != other.kind:
	case s.kind == kindList:
		s.element.merge(other.element)
	case !slices.EqualFunc(s.fields, other.fields, func(a, b *shape) bool { return a.name == b.name }):
		s.giveUp()
	default:
		for i, field := range other.fields {
			s.fields[i].merge(field)
		}
	}
}

func (s *shape) holds(test func(*shape) bool) bool {
	return test(s) || s.element != nil && s.element.holds(test) ||
		slices.ContainsFunc(s.fields, func(field *shape) bool { return field.holds(test) })
}

// column is the shape as a top-level field.
func (s *shape) column() arrow.Field {
	if s.holds(func(part *shape) bool { return part.kind == kindJSON }) {
		return table.EncodedField(s.name, table.EncodingJSON)
	}
	field := table.Field(s.name, s.dataType())
	if s.wide {
		return text.MarkWide(field)
	}
	return field
}

func (s *shape) dataType() arrow.DataType {
	switch s.kind {
	case kindList:
		return arrow.ListOf(s.element.dataType())
	case kindStruct:
		fields := make([]arrow.Field, len(s.fields))
		for i, field := range s.fields {
			fields[i] = table.Field(field.name, field.dataType())
		}
		return arrow.StructOf(fields...)
	}
	return scalarTypes[s.kind]
}

// shapeOf is the reverse of column. A type that column never gives becomes kindJSON.
func shapeOf(column arrow.Field) *shape {
	if table.Encoding(column) == table.EncodingJSON {
		return &shape{name: column.Name, kind: kindJSON}
	}
	s := shapeOfType(column.Name, column.Type)
	s.nested, s.wide = false, s.kind == kindInt && text.HasWide(column)
	return s
}

func shapeOfType(name string, dataType arrow.DataType) *shape {
	s := &shape{name: name, kind: kindJSON, nested: true}
	switch t := dataType.(type) {
	case *arrow.ListType:
		s.kind, s.element = kindList, shapeOfType("", t.Elem())
	case *arrow.StructType:
		s.kind = kindStruct
		for _, field := range t.Fields() {
			s.add(shapeOfType(field.Name, field.Type))
		}
	default:
		if i := slices.IndexFunc(scalarTypes, func(scalar arrow.DataType) bool { return scalar.ID() == t.ID() }); i >= 0 {
			s.kind = kind(i)
		}
	}
	return s
}
