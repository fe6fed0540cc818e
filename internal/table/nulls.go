package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// NullsKey marks a column of numbers that is known to lack some, and so is a tensor in no batch.
const NullsKey = "headrace.nulls"

// HasNulls reports whether a column is known to have nulls. Only numbers, and arrays of them, keep that in mind.
func HasNulls(field arrow.Field) bool {
	return field.Type.ID() == arrow.NULL || field.Metadata.FindKey(NullsKey) >= 0
}

// WithNulls sets or removes NullsKey.
func WithNulls(field arrow.Field, has bool) arrow.Field {
	element := field.Type
	for element.ID() == arrow.FIXED_SIZE_LIST {
		element = element.(arrow.ListLikeType).Elem()
	}
	keys, values := slices.Clone(field.Metadata.Keys()), slices.Clone(field.Metadata.Values())
	switch at := field.Metadata.FindKey(NullsKey); {
	case at < 0 && has && (isNumber(element.ID()) || element.ID() == arrow.BOOL):
		field.Metadata = arrow.NewMetadata(append(keys, NullsKey), append(values, "true"))
	case at >= 0 && !has:
		field.Metadata = arrow.NewMetadata(slices.Delete(keys, at, at+1), slices.Delete(values, at, at+1))
	}
	return field
}

// MarkNulls is WithNulls for each column.
func MarkNulls(schema *arrow.Schema, has func(i int, field arrow.Field) bool) *arrow.Schema {
	fields, metadata := schema.Fields(), schema.Metadata()
	for i, field := range fields {
		fields[i] = WithNulls(field, has(i, field))
	}
	if slices.EqualFunc(fields, schema.Fields(), arrow.Field.Equal) {
		return schema
	}
	return arrow.NewSchema(fields, &metadata)
}
