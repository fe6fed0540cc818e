package metadata

import (
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/base/jsontree"
	"headrace/internal/table"
)

// Past these, an object is a map or a tree and no record, and stays text.
const mostFields, deepestShape = 1024, 16

// shape is all that was seen at one place in a JSON column.
type shape struct {
	Kinds   jsontree.Kind `json:"kinds"`
	Name    string        `json:"name,omitempty"`
	Element *shape        `json:"element,omitempty"`
	Fields  []*shape      `json:"fields,omitempty"`

	// positions finds Fields by their names in lower case, as SQL does.
	positions map[string]int
}

func (s *shape) note(v *jsontree.Value, depth int) {
	if s.add(v.Kind); depth == deepestShape && v.Kind >= jsontree.List {
		s.add(jsontree.Text)
	}
	for member, n := v.First, 0; member != nil && s.Kinds == v.Kind; member, n = member.Next, n+1 {
		if inner := s.inner(member.Name, n); inner != nil {
			inner.note(member, depth+1)
		}
	}
}

func (s *shape) merge(other *shape) {
	if s.add(other.Kinds); s.Kinds == jsontree.List && other.Element != nil {
		s.inner("", 0).merge(other.Element)
	}
	for n, field := range other.Fields {
		if inner := s.inner(field.Name, n); inner != nil {
			inner.merge(field)
		}
	}
}

func (s *shape) add(kinds jsontree.Kind) {
	if s.Kinds |= kinds; s.Kinds != jsontree.List && s.Kinds != jsontree.Object {
		s.Element, s.Fields, s.positions = nil, nil, nil
	}
}

// inner returns the shape of a list's elements, or of an object's field. It is nil if this one has become text.
func (s *shape) inner(name string, guess int) *shape {
	switch s.Kinds {
	case jsontree.List:
		if s.Element == nil {
			s.Element = &shape{}
		}
		return s.Element
	case jsontree.Object:
		position, known := s.position(name, guess)
		if known && s.Fields[position].Name == name {
			return s.Fields[position]
		}
		// SQL would take one of "Width" and "width" for the other.
		if !known && name != "" && !strings.ContainsRune(name, 0) && len(s.Fields) < mostFields {
			if s.positions == nil {
				s.positions = map[string]int{}
			}
			name = strings.Clone(name)
			s.positions[strings.ToLower(name)], s.Fields = len(s.Fields), append(s.Fields, &shape{Name: name})
			return s.Fields[len(s.Fields)-1]
		}
		s.add(jsontree.Text)
	}
	return nil
}

func (s *shape) position(name string, guess int) (int, bool) {
	if guess < len(s.Fields) && s.Fields[guess].Name == name {
		return guess, true
	}
	position, known := s.positions[strings.ToLower(name)]
	return position, known
}

// dataType is text wherever no other type holds every value exactly.
func (s *shape) dataType() arrow.DataType {
	switch s.Kinds {
	case jsontree.Bool:
		return arrow.FixedWidthTypes.Boolean
	case jsontree.Integer, jsontree.Long, jsontree.Integer | jsontree.Long:
		return arrow.PrimitiveTypes.Int64
	case jsontree.Float, jsontree.Integer | jsontree.Float:
		return arrow.PrimitiveTypes.Float64
	case jsontree.List:
		return arrow.ListOf(s.inner("", 0).dataType())
	case jsontree.Object:
		fields := make([]arrow.Field, len(s.Fields))
		for i, field := range s.Fields {
			fields[i] = table.Field(field.Name, field.dataType())
		}
		if len(fields) > 0 {
			return arrow.StructOf(fields...)
		}
	}
	return arrow.BinaryTypes.String
}

// append adds a value that the shape has noted to a builder of its dataType.
func (s *shape) append(builder array.Builder, v *jsontree.Value) {
	if v == nil || v.Kind == jsontree.Null {
		builder.AppendNull()
		return
	}
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(v.Text == "true")
	case *array.Int64Builder:
		number, _ := strconv.ParseInt(v.Text, 10, 64) // its kind says that it is one
		b.Append(number)
	case *array.Float64Builder:
		number, _ := strconv.ParseFloat(v.Text, 64) // what is out of range is infinite, as in Python
		b.Append(number)
	case *array.StringBuilder:
		b.Append(v.Text)
	case *array.ListBuilder:
		b.Append(true)
		for element := v.First; element != nil; element = element.Next {
			s.Element.append(b.ValueBuilder(), element)
		}
	case *array.StructBuilder:
		var room [32]*jsontree.Value
		members := append(room[:0], make([]*jsontree.Value, len(s.Fields))...)
		for member, n := v.First, 0; member != nil; member, n = member.Next, n+1 {
			position, _ := s.position(member.Name, n)
			members[position] = member // of two with one name, the last counts
		}
		b.Append(true)
		for i, field := range s.Fields {
			field.append(b.FieldBuilder(i), members[i])
		}
	}
}
