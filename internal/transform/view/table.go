package view

import (
	"bytes"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"headrace/internal/table"
)

// Table is rows to join. They count from 1, as row 0 is nulls.
type Table struct {
	Schema *arrow.Schema
	// columns holds the batches of each column, and starts each batch's first row and the end.
	columns [][]arrow.Array
	starts  []int64
	file    *Numbers
}

// NewTable takes batches of one schema.
func NewTable(schema *arrow.Schema, batches ...arrow.RecordBatch) *Table {
	nulls := array.NewRecordBuilder(table.Allocator, schema)
	for _, column := range nulls.Fields() {
		column.AppendNull()
	}
	t := &Table{Schema: schema, columns: make([][]arrow.Array, schema.NumFields()), starts: []int64{0}}
	for i, batch := range slices.Insert(batches, 0, nulls.NewRecordBatch()) {
		for number, values := range batch.Columns() {
			t.columns[number] = append(t.columns[number], values)
		}
		t.starts = append(t.starts, t.starts[i]+batch.NumRows())
	}
	return t
}

// OpenTable maps an Arrow file.
func OpenTable(from Array) (*Table, error) {
	file, err := from.open("u1")
	if err != nil {
		return nil, err
	}
	reader, err := ipc.NewMappedFileReader(file.data, ipc.WithAllocator(table.Allocator))
	if err != nil {
		return nil, err
	}
	batches := make([]arrow.RecordBatch, reader.NumRecords())
	for i := range batches {
		if batches[i], err = reader.RecordBatchAt(i); err != nil {
			return nil, err
		}
	}
	t := NewTable(reader.Schema(), batches...)
	t.file = file
	return t, nil
}

// Fields marks the columns that have a null in a row that is used.
func (t *Table) Fields(used func(row int64) bool) []arrow.Field {
	return table.MarkNulls(t.Schema, func(column int, _ arrow.Field) bool {
		for batch, values := range t.columns[column] {
			for i := 0; values.NullN() > 0 && i < values.Len(); i++ {
				if values.IsNull(i) && used(t.starts[batch]+int64(i)) {
					return true
				}
			}
		}
		return false
	}).Fields()
}

// Len counts the rows, without that of nulls.
func (t *Table) Len() int64 { return t.starts[len(t.starts)-1] - 1 }

// Select returns these columns under new names.
func (t *Table) Select(names, newNames []string) *Table {
	chosen, fields := &Table{starts: t.starts, file: t.file}, []arrow.Field{}
	for i, name := range names {
		number := t.Schema.FieldIndices(name)[0]
		chosen.columns, fields = append(chosen.columns, t.columns[number]), append(fields, t.Schema.Field(number))
		fields[i].Name = newNames[i]
	}
	chosen.Schema = arrow.NewSchema(fields, nil)
	return chosen
}

// Column copies a column's values in some rows, so that nothing outlives the file's mapping.
func (t *Table) Column(name string, count int, rowAt func(i int) int64) (table.Column, error) {
	defer runtime.KeepAlive(t.file)
	number := t.Schema.FieldIndices(name)[0]
	field, refs, chunks := t.Schema.Field(number), make([]table.Ref, count), map[int]*table.Chunk{}
	for i := range refs {
		row := rowAt(i)
		next, _ := slices.BinarySearch(t.starts, row+1)
		if chunks[next] == nil {
			chunks[next] = &table.Chunk{Columns: []table.Column{{Array: t.columns[number][next-1]}}}
		}
		refs[i] = table.Ref{Chunk: chunks[next], Row: int(row - t.starts[next-1])}
	}
	if !table.IsBlob(field) {
		if count == 0 {
			return table.Column{Array: array.NewBuilder(table.Allocator, field.Type).NewArray()}, nil
		}
		gathered, err := table.Gather(arrow.NewSchema([]arrow.Field{field}, nil), refs)
		if err != nil {
			return table.Column{}, err
		}
		return gathered.Columns[0], nil
	}
	blobs := make([][]byte, count)
	for i, ref := range refs {
		if values := ref.Chunk.Columns[0].Array.(*array.LargeBinary); values.IsValid(ref.Row) {
			if blobs[i] = bytes.Clone(values.Value(ref.Row)); blobs[i] == nil {
				blobs[i] = []byte{}
			}
		}
	}
	return table.Column{Blobs: blobs}, nil
}

// Values is Column as an array.
func (t *Table) Values(name string, count int, rowAt func(i int) int64) (arrow.Array, error) {
	column, err := t.Column(name, count, rowAt)
	if err != nil {
		return nil, err
	}
	fields, _ := t.Schema.FieldsByName(name)
	return (&table.Chunk{Len: count, Columns: []table.Column{column}}).Record(arrow.NewSchema(fields[:1], nil)).Column(0), nil
}
