package metadata

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/registry"
	"headrace/internal/table"
)

// role is what the table makes of a column.
type role int

const (
	copied role = iota
	// typed is JSON, which becomes structs, lists and numbers.
	typed
	// placed is a blob, or a list of them, whose reader is asked where it lies.
	placed
	// unread is a large value of which the table tells only the object.
	unread
)

// mostElements admits embeddings, and keeps out images that are stored as arrays.
const mostElements = 4096

type tableColumn struct {
	arrow.Field
	role role
	// position is the column's number in a piece.
	position int
}

// columns is the plan of a table.
type columns struct {
	all []tableColumn
	// asked is what readers are asked for. A piece has the same columns, and then each row's error.
	asked, piece *arrow.Schema
}

func columnsOf(schema *arrow.Schema, formatName string) *columns {
	c := &columns{}
	var asked []arrow.Field
	fields := schema.Fields()
	slices.SortStableFunc(fields, func(a, b arrow.Field) int { return keyFirst(a) - keyFirst(b) })
	for _, field := range fields {
		role := roleOf(field, formatName)
		c.all = append(c.all, tableColumn{Field: field, role: role, position: len(asked)})
		switch role {
		case placed:
			asked = append(asked, format.WithEncoding(field, format.EncodingPlace))
		case copied, typed:
			asked = append(asked, field)
		}
	}
	selection, _ := table.Select(schema, []string{table.Key}) // never fails for Key
	mark := selection.Metadata()
	c.asked = arrow.NewSchema(asked, &mark)
	c.piece = arrow.NewSchema(append(asked, table.Field(errorColumn, arrow.BinaryTypes.LargeString)), nil)
	return c
}

func keyFirst(field arrow.Field) int {
	if field.Name == table.Key {
		return 0
	}
	return 1
}

func roleOf(field arrow.Field, formatName string) role {
	traits := registry.TraitsOf(formatName)
	list, isList := field.Type.(arrow.ListLikeType)
	switch {
	case table.Encoding(field) == table.EncodingJSON:
		return typed
	case table.IsBlob(field) && !traits.Columnar,
		field.Type.ID() == arrow.LIST && list.Elem().ID() == arrow.LARGE_BINARY && traits.Files:
		return placed
	case isList && traits.Tokens, !isSmall(field.Type, mostElements):
		return unread
	}
	return copied
}

// isSmall is false for blobs, long arrays, what Parquet has no type for, and all that holds one of those.
func isSmall(dataType arrow.DataType, elements int) bool {
	switch t := dataType.(type) {
	case *arrow.BinaryType, *arrow.LargeBinaryType, arrow.UnionType, *arrow.MonthIntervalType, *arrow.DayTimeIntervalType,
		*arrow.MonthDayNanoIntervalType, *arrow.Decimal32Type, *arrow.Decimal64Type:
		return false
	case *arrow.FixedSizeBinaryType:
		return t.ByteWidth > 0 && t.ByteWidth <= elements
	case *arrow.FixedSizeListType:
		return int(t.Len()) <= elements && isSmall(t.Elem(), elements/max(1, int(t.Len())))
	case arrow.NestedType:
		return t.NumFields() > 0 && !slices.ContainsFunc(t.Fields(), func(f arrow.Field) bool { return !isSmall(f.Type, elements) })
	}
	return true
}
