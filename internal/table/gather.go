package table

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Ref is one row of a chunk.
type Ref struct {
	Chunk *Chunk
	Row   int
}

// Gather joins rows of many chunks into one. Arrays are copied, and blobs are shared.
func Gather(schema *arrow.Schema, refs []Ref) (out *Chunk, err error) {
	out = &Chunk{Len: len(refs), Columns: make([]Column, schema.NumFields())}
	for i := range out.Columns {
		if out.Columns[i], err = gatherColumn(schema.Field(i), i, refs); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// gatherColumn is Gather for one column.
func gatherColumn(field arrow.Field, column int, refs []Ref) (Column, error) {
	if IsBlob(field) {
		blobs := make([][]byte, len(refs))
		for i, ref := range refs {
			blobs[i] = ref.Chunk.Columns[column].Blobs[ref.Row]
		}
		return Column{Blobs: blobs}, nil
	}
	runs := make([]run, len(refs))
	for i, ref := range refs {
		data := ref.Chunk.Columns[column].Array.Data().(*array.Data)
		runs[i] = run{data, data.Offset() + ref.Row, 1}
	}
	data, err := gather(field.Type, runs)
	if err != nil {
		return Column{}, fmt.Errorf("column %q: %w", field.Name, err)
	}
	return Column{Array: array.MakeFromData(data)}, nil
}

// Take copies some rows of one array.
func Take(values arrow.Array, rows []int64) (arrow.Array, error) {
	data := values.Data().(*array.Data)
	if t, fixed := data.DataType().(arrow.FixedWidthDataType); fixed && arrow.IsPrimitive(t.ID()) && t.BitWidth() >= 32 && t.BitWidth() <= 64 && values.NullN() == 0 && len(rows) > 0 {
		take := takeValues[uint64]
		if t.BitWidth() == 32 {
			take = takeValues[uint32]
		}
		taken := memory.NewBufferBytes(take(data.Buffers()[1].Bytes()[data.Offset()*t.Bytes():], rows))
		return array.MakeFromData(array.NewData(t, len(rows), []*memory.Buffer{nil, taken}, nil, 0, 0)), nil
	}
	var runs []run
	for i, row := range rows {
		if i > 0 && row == rows[i-1]+1 {
			runs[len(runs)-1].n++
		} else {
			runs = append(runs, run{data, data.Offset() + int(row), 1})
		}
	}
	taken, err := gather(data.DataType(), runs)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(taken), nil
}

func takeValues[T uint32 | uint64](buffer []byte, rows []int64) []byte {
	values, taken := arrow.GetData[T](buffer), make([]T, len(rows))
	for i, row := range rows {
		taken[i] = values[row]
	}
	return arrow.GetBytes(taken)
}

// run is n values of an array, from a position in its buffers.
type run struct {
	data  *array.Data
	at, n int
}

func (r run) child(i, at, n int) run {
	data := r.data.Children()[i].(*array.Data)
	return run{data, data.Offset() + at, n}
}

func (r run) buffer(i int) []byte {
	if buffer := r.data.Buffers()[i]; buffer != nil {
		return buffer.Bytes()
	}
	return nil
}

// gather works on buffers, as a batch takes one row from each of hundreds of arrays, and Arrow's own
// concatenation allocates for each.
func gather(dataType arrow.DataType, runs []run) (arrow.ArrayData, error) {
	length := 0
	for _, r := range runs {
		length += r.n
	}
	if dataType.ID() == arrow.NULL || length == 0 {
		return array.MakeArrayOfNull(Allocator, dataType, length).Data(), nil
	}
	var buffers [][]byte
	var children [][]run
	switch t := dataType.(type) {
	case *arrow.BooleanType:
		buffers = [][]byte{gatherBits(runs, length, 1)}
	case *arrow.DictionaryType, arrow.ExtensionType:
		return concatenate(runs)
	case arrow.FixedWidthDataType:
		buffers = [][]byte{gatherValues(runs, length, t.Bytes())}
	case *arrow.StringType, *arrow.BinaryType:
		buffers = gatherText[int32](runs, length)
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		buffers = gatherText[int64](runs, length)
	case *arrow.ListType, *arrow.MapType:
		buffers, children = gatherLists[int32](runs, length)
	case *arrow.LargeListType:
		buffers, children = gatherLists[int64](runs, length)
	case *arrow.FixedSizeListType:
		children = [][]run{childRuns(runs, 0, int(t.Len()))}
	case *arrow.StructType:
		for i := range t.NumFields() {
			children = append(children, childRuns(runs, i, 1))
		}
	default:
		return concatenate(runs)
	}
	if slices.ContainsFunc(buffers, func(b []byte) bool { return b == nil }) {
		return nil, errTooLarge
	}
	return assemble(dataType, runs, length, buffers, children)
}

var errTooLarge = errors.New("a nested column holds over 2 GiB, or 2 billion values, in one batch: use a smaller batch_size")

func assemble(dataType arrow.DataType, runs []run, length int, buffers [][]byte, children [][]run) (arrow.ArrayData, error) {
	all, nulls := []*memory.Buffer{nil}, 0
	if slices.ContainsFunc(runs, func(r run) bool { return r.data.NullN() != 0 && len(r.buffer(0)) > 0 }) {
		valid := gatherBits(runs, length, 0)
		all[0], nulls = memory.NewBufferBytes(valid), length-bitutil.CountSetBits(valid, 0, length)
	}
	for _, buffer := range buffers {
		all = append(all, memory.NewBufferBytes(buffer))
	}
	nested := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		var err error
		if nested[i], err = gather(dataType.(arrow.NestedType).Fields()[i].Type, child); err != nil {
			return nil, err
		}
	}
	return array.NewData(dataType, length, all, nested, nulls, 0), nil
}

func gatherBits(runs []run, length, buffer int) []byte {
	bits := make([]byte, bitutil.BytesForBits(int64(length)))
	next := 0
	for _, r := range runs {
		source := r.buffer(buffer)
		for i := range r.n {
			bitutil.SetBitTo(bits, next+i, len(source) == 0 || bitutil.BitIsSet(source, r.at+i))
		}
		next += r.n
	}
	return bits
}

func gatherValues(runs []run, length, width int) []byte {
	values := make([]byte, 0, length*width)
	for _, r := range runs {
		if r.n > 0 {
			values = append(values, r.buffer(1)[r.at*width:(r.at+r.n)*width]...)
		}
	}
	return values
}

// gatherOffsets also says which values each run covers. It returns nil if they overflow O.
func gatherOffsets[O int32 | int64](runs []run, length int, covers func(r run, from, to int)) []byte {
	offsets := make([]O, 1, length+1)
	for _, r := range runs {
		if r.n == 0 {
			continue
		}
		source := arrow.GetData[O](r.buffer(1))[r.at : r.at+r.n+1]
		shift := offsets[len(offsets)-1] - source[0]
		for _, offset := range source[1:] {
			offsets = append(offsets, offset+shift)
		}
		if offsets[len(offsets)-1] < 0 {
			return nil
		}
		covers(r, int(source[0]), int(source[r.n]))
	}
	return arrow.GetBytes(offsets)
}

func gatherText[O int32 | int64](runs []run, length int) [][]byte {
	parts := make([][]byte, 0, len(runs))
	offsets := gatherOffsets[O](runs, length, func(r run, from, to int) { parts = append(parts, r.buffer(2)[from:to]) })
	return [][]byte{offsets, notNil(bytes.Join(parts, nil))}
}

func gatherLists[O int32 | int64](runs []run, length int) ([][]byte, [][]run) {
	values := make([]run, 0, len(runs))
	offsets := gatherOffsets[O](runs, length, func(r run, from, to int) { values = append(values, r.child(0, from, to-from)) })
	return [][]byte{offsets}, [][]run{values}
}

func childRuns(runs []run, child, valuesPerRow int) []run {
	values := make([]run, len(runs))
	for i, r := range runs {
		values[i] = r.child(child, r.at*valuesPerRow, r.n*valuesPerRow)
	}
	return values
}

// concatenate serves the rare types.
func concatenate(runs []run) (arrow.ArrayData, error) {
	parts := make([]arrow.Array, len(runs))
	for i, r := range runs {
		from := int64(r.at - r.data.Offset())
		parts[i] = array.MakeFromData(array.NewSliceData(r.data, from, from+int64(r.n)))
	}
	joined, err := array.Concatenate(parts, Allocator)
	if err != nil {
		return nil, fmt.Errorf("cannot batch values of type %s (leave the column out with columns=): %w", runs[0].data.DataType(), err)
	}
	return joined.Data(), nil
}
