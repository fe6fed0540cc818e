package frame

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/base/jsontree"
	"headrace/internal/table"
	"headrace/internal/transform/metadata"
)

// Read gives the named columns, and then one of positions: first with no rows, and then in parts, in any order and from
// several goroutines. Without names it gives all, and builds the metadata table for that.
func (f *Frame) Read(ctx context.Context, names []string, visit func(arrow.RecordBatch) error) (err error) {
	if err := f.View.NeedCounts("metadata"); err != nil {
		return err
	}
	whole := names == nil
	if whole {
		if names, err = f.Names(ctx); err != nil {
			return err
		}
	}
	refs := make([]*ref, len(names))
	for i, name := range names {
		if refs[i], err = f.find(ctx, name); err != nil {
			return err
		}
	}
	return f.each(ctx, refs, metadata.Query{Typed: true, Whole: whole}, func(p *part) error {
		var fields []arrow.Field
		var arrays []arrow.Array
		for _, r := range refs {
			v, err := p.columns[r.name], error(nil)
			if len(r.fields) > 0 {
				v, err = p.at(r)
			} else {
				v, err = v.taken()
			}
			if err != nil {
				return err
			}
			if v.array == nil {
				v.array = textsOf(v.trees)
			}
			fields, arrays = append(fields, arrow.Field{Name: r.text, Type: v.array.DataType(), Nullable: true, Metadata: v.field.Metadata}), append(arrays, v.array)
		}
		schema := arrow.NewSchema(append(fields, table.Field("position", arrow.PrimitiveTypes.Int64)), nil)
		return visit(array.NewRecordBatch(schema, append(arrays, table.Int64s(slices.Clone(p.positions)).Array), int64(p.rows)))
	})
}

func textsOf(trees []*jsontree.Value) arrow.Array {
	texts := array.NewStringBuilder(table.Allocator)
	for _, tree := range trees {
		if tree == nil || tree.Kind == jsontree.Null {
			texts.AppendNull()
		} else {
			texts.Append(tree.Text)
		}
	}
	return texts.NewArray()
}
