package decode

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/catalog/dataset"
	"headrace/internal/table"
)

// addColumns makes those that the step needs beside the stored ones: an image's copies and its bucket, and the fields of structs.
func addColumns(d *dataset.Dataset, step arguments) (_ *dataset.Dataset, err error) {
	for _, name := range slices.Sorted(maps.Keys(step.Copies)) {
		if d, err = copied(d, name, step.Copies[name]); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(step.Images)) {
		o := step.Images[name]
		if err := o.Check(); err != nil {
			return nil, about("the image", name, err)
		} else if len(o.Sizes) == 0 {
			continue
		}
		d, err = d.WithColumn(table.Field(name+"_bucket", arrow.PrimitiveTypes.Int64), name, func(files table.Column) table.Column {
			buckets := make([]int64, len(files.Blobs))
			for row, file := range files.Blobs {
				buckets[row] = int64(o.Bucket(file))
			}
			return table.Int64s(buckets)
		})
		if err != nil {
			return nil, err
		}
	}
	lists := slices.Concat(slices.Collect(maps.Keys(step.Boxes)), slices.Collect(maps.Keys(step.Keypoints)), slices.Collect(maps.Keys(step.Masks)))
	for _, boxes := range step.Boxes {
		lists = append(lists, boxes.Labels...)
	}
	for _, name := range slices.Sorted(slices.Values(lists)) {
		if d, err = hoisted(d, name); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// copied puts columns of these names in a column's place. They share its bytes.
func copied(d *dataset.Dataset, source string, names []string) (*dataset.Dataset, error) {
	i, err := table.Find(d.Schema, source)
	if err != nil {
		return nil, err
	} else if err := checkFiles(d.Schema.Field(i)); err != nil || len(names) == 0 {
		return d, err
	}
	fields := d.Schema.Fields()
	if fields[i].Name = names[0]; names[0] != source && (d.Schema.HasField(names[0]) || table.IsReserved(names[0])) {
		return nil, fmt.Errorf("there is a column %q already: choose another name", names[0])
	}
	d = d.Relabel(fields)
	for _, name := range names[1:] {
		d, err = d.WithColumn(table.Field(name, fields[i].Type), names[0], func(files table.Column) table.Column {
			return table.Column{Blobs: slices.Clone(files.Blobs), Aliased: true}
		})
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

// hoisted makes a column of a name such as objects.bbox, in a struct of lists or a list of structs. Any other is left alone.
func hoisted(d *dataset.Dataset, name string) (*dataset.Dataset, error) {
	source, inner, _ := strings.Cut(name, ".")
	fields, found := d.Schema.FieldsByName(source)
	if !found || d.Schema.HasField(name) {
		return d, nil
	}
	kind := fields[0].Type
	list, isList := kind.(*arrow.ListType)
	if isList {
		kind = list.Elem()
	}
	record, isStruct := kind.(*arrow.StructType)
	if !isStruct {
		return d, nil
	}
	number, found := record.FieldIdx(inner)
	if !found {
		return d, nil
	} else if kind = record.Field(number).Type; isList {
		kind = arrow.ListOf(kind)
	}
	return d.WithColumn(table.Field(name, kind), source, func(whole table.Column) table.Column {
		if !isList {
			return table.Column{Array: whole.Array.(*array.Struct).Field(number)}
		}
		data := whole.Array.Data()
		member := whole.Array.(*array.List).ListValues().(*array.Struct).Field(number).Data()
		return table.Column{Array: array.MakeFromData(array.NewData(kind, data.Len(), data.Buffers(), []arrow.ArrayData{member}, data.NullN(), data.Offset()))}
	})
}
