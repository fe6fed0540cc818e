package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// MeetAsJSON reports whether JSON text keeps the values of both columns as they are, where Widen would refuse them,
// give objects each other's keys, or make floats of nested integers.
func MeetAsJSON(a, b arrow.Field) bool {
	isJSON := func(field arrow.Field) bool { return Encoding(field) == EncodingJSON }
	fits := func(field arrow.Field) bool {
		return isJSON(field) || Encoding(field) == "" && hasJSONForm(field.Type)
	}
	return fits(a) && fits(b) && (isJSON(a) || isJSON(b) || arrow.IsNested(a.Type.ID()) && widensWithChange(a.Type, b.Type))
}

func hasJSONForm(dataType arrow.DataType) bool {
	switch id := dataType.ID(); id {
	case arrow.STRUCT, arrow.LIST, arrow.LARGE_LIST:
		return !slices.ContainsFunc(dataType.(arrow.NestedType).Fields(), func(field arrow.Field) bool { return !hasJSONForm(field.Type) })
	default:
		return id == arrow.NULL || id == arrow.BOOL || isNumber(id) || isText(id)
	}
}

func widensWithChange(a, b arrow.DataType) bool {
	switch x, y := a.ID(), b.ID(); {
	case x == arrow.STRUCT && y == arrow.STRUCT:
		return !slices.EqualFunc(a.(*arrow.StructType).Fields(), b.(*arrow.StructType).Fields(), func(f, g arrow.Field) bool {
			return f.Name == g.Name && !widensWithChange(f.Type, g.Type)
		})
	case isList(x) && isList(y):
		return widensWithChange(a.(arrow.ListLikeType).Elem(), b.(arrow.ListLikeType).Elem())
	default:
		return isNumber(x) && isNumber(y) && arrow.IsInteger(x) != arrow.IsInteger(y)
	}
}

// AsJSON gives a batch's column, of a field that MeetAsJSON accepts, as Blobs of JSON text.
func AsJSON(field arrow.Field, column Column, rows int) Column {
	if Encoding(field) == EncodingJSON {
		return column
	}
	texts := make([][]byte, rows)
	for row := range texts {
		out := jsonWriter{forPython: true}
		if _, isNull := column.Array.(*array.Null); column.Array == nil && column.Blobs[row] != nil || column.Array != nil && !isNull && column.Array.IsValid(row) {
			out.column(field, column, row)
		}
		texts[row] = out.text
	}
	return Column{Blobs: texts}
}
