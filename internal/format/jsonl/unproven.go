package jsonl

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

// scanVersion ends a shard's Extra. A scan without it merged the keys of objects, and integers with floats.
const scanVersion = 2

// openKey marks JSON text that stands in for a column of which only nulls were seen.
const openKey = "headrace.only_nulls_seen"

func isOpen(field arrow.Field) bool { return field.Metadata.FindKey(openKey) >= 0 }

// Probe implements format.Streamer. The start of a shard proves nothing of later values, so nested ones stay JSON text.
// Flat lists of numbers are the exception, as they are tokens and vectors.
func (r *reader) Probe(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	layout, err := r.Reader.Probe(ctx, shard)
	if layout == nil {
		return nil, err
	}
	r.retype(layout, func(column *shape) (arrow.Field, bool) {
		field := table.EncodedField(column.name, table.EncodingJSON)
		switch column.kind {
		case kindNull:
			field.Metadata = arrow.NewMetadata([]string{table.EncodingKey, openKey}, []string{table.EncodingJSON, "true"})
			return field, true
		case kindList:
			element := column.element.kind
			return field, element != kindInt && element != kindFloat && element != kindBool
		}
		return field, column.kind == kindStruct
	})
	return layout, err
}

// Revise implements format.Reviser.
func (r *reader) Revise(layout *format.Layout) bool {
	return len(layout.Extra) == 1 && r.retype(layout, func(column *shape) (arrow.Field, bool) {
		merged := column.holds(func(part *shape) bool { return part.kind == kindStruct || part.nested && part.kind == kindFloat })
		return table.EncodedField(column.name, table.EncodingJSON), merged
	})
}

// retype replaces the fields that change names, unless the user gave their types, and reports whether there were any.
func (r *reader) retype(layout *format.Layout, change func(column *shape) (arrow.Field, bool)) (changed bool) {
	fields := layout.Schema.Fields()
	for i, field := range fields {
		if _, given := r.dialect.types[field.Name]; given {
			continue
		}
		if other, ok := change(shapeOf(field)); ok {
			fields[i], changed = other, true
		}
	}
	if changed {
		layout.Schema = arrow.NewSchema(fields, nil)
	}
	return changed
}
