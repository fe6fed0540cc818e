package parquet

import (
	"bytes"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"headrace/internal/format"
	"headrace/internal/table"
)

// column turns the leaves of one top-level field into a column of the result.
type column struct {
	// node is nil if the file lacks the field, or stores nothing for it.
	node *node
	// schema has the one field to deliver.
	schema *arrow.Schema
	// sources are the leaves of the file to read, and leaves their readers in the open row group.
	sources []*node
	leaves  []*leaf
	// ahead, if set, has the next rows.
	ahead *decoded
	// blob is the leaf whose byte arrays are delivered as blobs, or -1.
	blob int
}

func newColumn(f *file, n *node, field arrow.Field) *column {
	c := &column{schema: arrow.NewSchema([]arrow.Field{field}, nil), blob: -1}
	if n != nil && table.Encoding(field) == format.EncodingFields {
		n = n.narrowed(field.Type)
	}
	if n == nil || n.firstLeaf == n.endLeaf {
		return c
	}
	c.sources = n.appendLeaves(nil)
	if c.node = n; !table.IsBlob(field) {
		return c
	}
	if table.IsMedia(n.dataType) {
		content, _ := n.dataType.(*arrow.StructType).FieldIdx("bytes")
		if n.children[content].width == 0 && n.children[1-content].width == 0 {
			c.blob = content
		}
	} else if id := n.dataType.ID(); id == arrow.BINARY || id == arrow.LARGE_BINARY {
		c.blob = 0
	}
	return c
}

// narrowed leaves out the fields of a struct that are not asked for. It is nil if none remains.
func (n *node) narrowed(asked arrow.DataType) *node {
	own, isStruct := n.dataType.(*arrow.StructType)
	wanted, wantsStruct := asked.(*arrow.StructType)
	if !isStruct || !wantsStruct {
		return n
	}
	narrow := *n
	narrow.children = nil
	var fields []arrow.Field
	for i, name := range table.Names(table.Plain(arrow.NewSchema(own.Fields(), nil))) {
		if kept, ok := wanted.FieldByName(name); ok {
			if child := n.children[i].narrowed(kept.Type); child != nil {
				narrow.children, fields = append(narrow.children, child), append(fields, table.Field(name, child.dataType))
			}
		}
	}
	if narrow.dataType = arrow.StructOf(fields...); fields == nil {
		return nil
	}
	return &narrow
}

func (n *node) appendLeaves(leaves []*node) []*node {
	if n.children == nil {
		return append(leaves, n)
	}
	for _, child := range n.children {
		leaves = child.appendLeaves(leaves)
	}
	return leaves
}

// read adds n rows to the first that it has read for the result, and returns the size of them all.
func (c *column) read(first, n int, faults map[int]error) (size int64, err error) {
	if c.ahead != nil {
		return int64(first+n) * c.ahead.rowBytes, nil
	}
	for _, l := range c.leaves {
		if err := l.read(n, func(row int, err error) { faults[first+row] = err }); err != nil {
			return 0, err
		}
		size += l.size()
	}
	return size, nil
}

func (c *column) closeLeaves() {
	for _, l := range c.leaves {
		l.close()
	}
	c.leaves = nil
}

// finish adds to faults, which holds the rows of the leaves' batches that could not be read.
func (c *column) finish(rows int, faults map[int]error) (table.Column, error) {
	if ahead := c.ahead; ahead != nil {
		if ahead.given+rows == ahead.Len {
			c.ahead = nil
		}
		return ahead.take(rows, faults)
	}
	fault := func(row int, err error) {
		if faults[row] == nil {
			faults[row] = err
		}
	}
	for _, l := range c.leaves {
		if len(faults) > 0 && len(c.leaves) > 1 {
			l.blank(rows, faults)
		}
		defer l.recycle()
	}
	if c.blob >= 0 {
		return table.Column{Blobs: c.blobs(rows, fault)}, nil
	}
	var values arrow.Array = array.NewNull(rows)
	if c.node != nil {
		data, err := c.node.build(c.leaves, rows)
		if err != nil {
			return table.Column{}, c.at(fmt.Errorf("column %q cannot be read, as %w", c.node.name, err))
		}
		values = array.MakeFromData(withoutFaults(data, faults))
	}
	for _, l := range c.leaves {
		l.checkValues(rows, l.node != c.node, fault)
	}
	built := arrow.NewSchema([]arrow.Field{table.Field(c.schema.Field(0).Name, values.DataType())}, nil)
	result, err := table.Conform(array.NewRecordBatch(built, []arrow.Array{values}, int64(rows)), c.schema)
	if err != nil {
		return table.Column{}, c.at(err)
	}
	for row, err := range result.Faults {
		fault(row, c.at(err))
	}
	return result.Columns[0], nil
}

// withoutFaults makes blank lists null, as an empty one would not fit a tensor.
func withoutFaults(data arrow.ArrayData, faults map[int]error) arrow.ArrayData {
	if len(faults) == 0 || data.DataType().ID() != arrow.LIST {
		return data
	}
	list, s := array.MakeFromData(data), slots{count: data.Len(), valid: make([]byte, data.Len()/8+1)}
	for row := range s.count {
		if list.IsValid(row) && faults[row] == nil {
			bitutil.SetBit(s.valid, row)
		} else {
			s.nulls++
		}
	}
	return s.data(data.DataType(), data.Children(), data.Buffers()[1].Bytes())
}

func (c *column) blobs(rows int, fault func(int, error)) [][]byte {
	blobs, content := make([][]byte, rows), c.leaves[c.blob]
	content.spread(content.slotsOf(content, rows), func(row int, value []byte) {
		if blobs[row] = value; value == nil {
			blobs[row] = []byte{}
		} else if !content.shared {
			blobs[row] = bytes.Clone(value)
		}
	})
	if len(c.leaves) == 2 {
		paths := c.leaves[1-c.blob]
		paths.spread(paths.slotsOf(paths, rows), func(row int, path []byte) {
			if blobs[row] == nil {
				fault(row, c.at(table.PathOnly(c.node.name, string(path))))
			}
		})
	}
	return blobs
}

func (c *column) at(err error) error {
	if len(c.leaves) == 0 {
		return err
	}
	return format.At(c.leaves[0].file.object, c.leaves[0].chunk.start, err)
}
