package parquet

import (
	"maps"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/table"
)

// A column whose rows take up to briefColumn is decoded at once, as its pages would take more.
const briefColumn = 128 << 10

// share estimates, from the footer alone, what some of a chunk's rows take as results.
func (c *chunk) share(leaf *node, rows, groupRows int64) int64 {
	size := float64(c.values) * float64(leaf.slotSize())
	if leaf.width == 0 && c.unencoded >= 0 {
		size += float64(c.unencoded)
	} else if leaf.width == 0 {
		size += float64(c.uncompressed)
	}
	return int64(min(size*float64(rows)/float64(groupRows), 1<<48))
}

// decoded is rows of a column that are yet to be delivered.
type decoded struct {
	*table.Chunk
	given    int
	rowBytes int64
}

// readAhead decodes the column's rows, and lets go of their pages. It stops early if they take more than bytes.
func (c *column) readAhead(rows int, bytes int64) error {
	faults, read, size := map[int]error{}, 0, int64(0)
	for step := 1; step > 0 && size < bytes; step = min(rows-read, 4*step, levelStep, int((bytes-size)/max(1, size/int64(read))/2+1)) {
		var err error
		if size, err = c.read(read, step, faults); err != nil {
			return err
		}
		read += step
	}
	values, err := c.finish(read, faults)
	if err != nil {
		return err
	}
	c.ahead = &decoded{Chunk: &table.Chunk{Len: read, Columns: []table.Column{values}, Faults: faults}, rowBytes: (size + int64(read) - 1) / int64(read)}
	if read == rows {
		c.closeLeaves()
	}
	return nil
}

// take copies the next rows out, so that they are measured and freed on their own.
func (d *decoded) take(rows int, faults map[int]error) (column table.Column, err error) {
	part := d.Slice(d.given, d.given+rows)
	d.given += rows
	maps.Copy(faults, part.Faults)
	if column = part.Columns[0]; rows == d.Len {
		return d.Columns[0], nil
	} else if column.Array != nil {
		column.Array, err = array.Concatenate([]arrow.Array{column.Array}, table.Allocator)
	}
	return column, err
}
