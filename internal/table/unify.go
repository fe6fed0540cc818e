package table

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Unify returns the columns of a and b, in the order first seen. Widen settles each column that differs.
// A nil schema has no columns.
func Unify(a, b *arrow.Schema, widen func(a, b arrow.Field) (arrow.Field, error)) (*arrow.Schema, error) {
	switch {
	case a == nil:
		return b, nil
	case b == nil || a == b || a.Equal(b):
		return a, nil
	}
	fields, err := unite(a.Fields(), b.Fields(), widen)
	if err != nil {
		return nil, err
	}
	metadata := a.Metadata()
	return arrow.NewSchema(fields, &metadata), nil
}

func unite(a, b []arrow.Field, widen func(a, b arrow.Field) (arrow.Field, error)) ([]arrow.Field, error) {
	fields := slices.Clone(a)
	positions := make(map[string]int, len(a))
	for i, field := range a {
		positions[field.Name] = i
	}
	for _, field := range b {
		i, seen := positions[field.Name]
		if !seen {
			positions[field.Name], fields = len(fields), append(fields, field)
			continue
		}
		wide, other := WithNulls(fields[i], false), WithNulls(field, false)
		if !wide.Equal(other) {
			var err error
			if wide, err = widen(wide, other); err != nil {
				return nil, err
			}
		}
		fields[i] = WithNulls(wide, fields[i].Metadata.FindKey(NullsKey) >= 0 || field.Metadata.FindKey(NullsKey) >= 0)
	}
	return fields, nil
}

// Widen returns a field that holds the values of both without loss. Integers and floats meet in float64,
// and Conform refuses the rare integer that does not fit.
func Widen(a, b arrow.Field) (arrow.Field, error) {
	switch {
	case a.Type.ID() == arrow.NULL:
		return b, nil
	case b.Type.ID() == arrow.NULL:
		return a, nil
	}
	sameMeaning := !slices.ContainsFunc(meaningKeys, func(key string) bool { return metadataOf(a, key) != metadataOf(b, key) })
	if wide := widenType(a.Type, b.Type); sameMeaning && wide != nil {
		a.Type, a.Nullable = wide, true
		return a, nil
	}
	return arrow.Field{}, fmt.Errorf("column %q is %s in one place and %s in another: leave it out with columns=, or open the parts separately",
		a.Name, describe(a), describe(b))
}

var meaningKeys = []string{EncodingKey, ShapeKey, ClassesKey}

func metadataOf(field arrow.Field, key string) string {
	value, _ := field.Metadata.GetValue(key)
	return value
}

func describe(field arrow.Field) string {
	text := field.Type.String()
	for _, key := range meaningKeys {
		if value := metadataOf(field, key); value != "" {
			text += fmt.Sprintf(" (%s %.200s)", key[len("headrace."):], value)
		}
	}
	return text
}

// widenType returns nil where no type holds both.
func widenType(a, b arrow.DataType) arrow.DataType {
	x, y := a.ID(), b.ID()
	switch {
	case y == arrow.NULL || arrow.TypeEqual(a, b):
		return a
	case x == arrow.NULL:
		return b
	case isNumber(x) && isNumber(y):
		return widenNumber(a, b)
	case isText(x) && isText(y):
		return arrow.BinaryTypes.LargeString
	case isBytes(x) && isBytes(y):
		return arrow.BinaryTypes.LargeBinary
	case isList(x) && isList(y):
		return widenList(a.(arrow.ListLikeType), b.(arrow.ListLikeType))
	case x == arrow.STRUCT && y == arrow.STRUCT:
		if fields, err := unite(a.(*arrow.StructType).Fields(), b.(*arrow.StructType).Fields(), Widen); err == nil {
			return arrow.StructOf(fields...)
		}
	case x == arrow.MAP && y == arrow.MAP:
		first, second := a.(*arrow.MapType), b.(*arrow.MapType)
		key, item := widenType(first.KeyType(), second.KeyType()), widenType(first.ItemType(), second.ItemType())
		if key != nil && item != nil {
			return arrow.MapOf(key, item)
		}
	case x == arrow.TIMESTAMP && y == arrow.TIMESTAMP:
		if first, second := a.(*arrow.TimestampType), b.(*arrow.TimestampType); first.TimeZone == second.TimeZone {
			return &arrow.TimestampType{Unit: max(first.Unit, second.Unit), TimeZone: first.TimeZone}
		}
	}
	return nil
}

func widenNumber(a, b arrow.DataType) arrow.DataType {
	if bitWidth(a) < bitWidth(b) {
		a, b = b, a
	}
	switch {
	case arrow.IsInteger(a.ID()) != arrow.IsInteger(b.ID()):
		return arrow.PrimitiveTypes.Float64
	case arrow.IsUnsignedInteger(a.ID()) == arrow.IsUnsignedInteger(b.ID()),
		arrow.IsSignedInteger(a.ID()) && bitWidth(a) > bitWidth(b):
		return a
	}
	// An unsigned type meets a signed one that is no wider.
	return map[int]arrow.DataType{8: arrow.PrimitiveTypes.Int16, 16: arrow.PrimitiveTypes.Int32, 32: arrow.PrimitiveTypes.Int64}[bitWidth(a)]
}

func widenList(a, b arrow.ListLikeType) arrow.DataType {
	element := widenType(a.Elem(), b.Elem())
	first, _ := a.(*arrow.FixedSizeListType)
	second, _ := b.(*arrow.FixedSizeListType)
	switch {
	case element == nil:
		return nil
	case first != nil && second != nil && first.Len() == second.Len():
		return arrow.FixedSizeListOf(first.Len(), element)
	case a.ID() == arrow.LARGE_LIST || b.ID() == arrow.LARGE_LIST:
		return arrow.LargeListOf(element)
	}
	return arrow.ListOf(element)
}

func bitWidth(dataType arrow.DataType) int { return dataType.(arrow.FixedWidthDataType).BitWidth() }

func isNumber(id arrow.Type) bool {
	return arrow.IsInteger(id) || id == arrow.FLOAT16 || id == arrow.FLOAT32 || id == arrow.FLOAT64
}

func isText(id arrow.Type) bool {
	return id == arrow.STRING || id == arrow.LARGE_STRING || id == arrow.STRING_VIEW
}

func isBytes(id arrow.Type) bool {
	return id == arrow.BINARY || id == arrow.LARGE_BINARY || id == arrow.BINARY_VIEW || id == arrow.FIXED_SIZE_BINARY
}

func isList(id arrow.Type) bool {
	return id == arrow.LIST || id == arrow.LARGE_LIST || id == arrow.FIXED_SIZE_LIST || id == arrow.LIST_VIEW || id == arrow.LARGE_LIST_VIEW
}
