package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Coalesce gives each row the first value that it has in any of some columns of one type.
func Coalesce(columns []Column) (Column, error) {
	first := columns[0]
	switch {
	case len(columns) == 1:
		return first, nil
	case first.Array == nil:
		blobs := slices.Clone(first.Blobs)
		for _, column := range columns[1:] {
			for row, blob := range column.Blobs {
				if blobs[row] == nil {
					blobs[row] = blob
				}
			}
		}
		return Column{Blobs: blobs}, nil
	case first.Array.NullN() == 0:
		return first, nil
	}
	holder := func(row int) int {
		return max(0, slices.IndexFunc(columns, func(column Column) bool { return column.Array.IsValid(row) }))
	}
	var runs []arrow.Array
	for from, to := 0, 1; from < first.Array.Len(); to++ {
		if to == first.Array.Len() || holder(to) != holder(from) {
			runs, from = append(runs, array.NewSlice(columns[holder(from)].Array, int64(from), int64(to))), to
		}
	}
	values, err := array.Concatenate(runs, Allocator)
	return Column{Array: values}, err
}
