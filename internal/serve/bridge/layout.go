package bridge

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"headrace/internal/table"
)

type schemas struct {
	Schema  []byte `json:"schema"`
	Wire    []byte `json:"wire"`
	Decoded []int  `json:"decoded"`
}

func encodeSchemas(schema *arrow.Schema, decoded []int) (s schemas, err error) {
	s.Decoded = decoded
	if s.Schema, err = table.EncodeSchema(schema); err == nil {
		s.Wire, err = table.EncodeSchema(wireSchema(schema, decoded))
	}
	return s, err
}

// wireSchema is the schema of a layout's message, in which a decoded column is nulls, and blobs or text are their lengths.
func wireSchema(schema *arrow.Schema, decoded []int) *arrow.Schema {
	fields := schema.Fields()
	for i, field := range fields {
		if table.IsShared(field) {
			fields[i] = table.Field(field.Name, arrow.PrimitiveTypes.Int64)
		}
	}
	for _, i := range decoded {
		fields[i] = table.Field(fields[i].Name, arrow.Null)
	}
	return arrow.NewSchema(fields, nil)
}

// encoder lays out the batches of one schema. python/headrace/_batches.py is the other side.
type encoder struct {
	schema, wire *arrow.Schema
	// arrow means that the reader wants Arrow arrays, and not Python's objects.
	arrow bool
}

func newEncoder(schema *arrow.Schema, decoded []int, asArrow bool) *encoder {
	return &encoder{schema: schema, wire: wireSchema(schema, decoded), arrow: asArrow}
}

// layout is a batch without its tensors: an Arrow IPC message, and then a region for each column.
//
// The region of blobs or text is their bytes or, for Python's objects, a pickled list of them, which Python makes
// in one call. If all else is numbers without nulls, those are in their regions, and there is no message:
// reading one takes longer than all the rest of a small batch.
type layout struct {
	// Message and Regions are sizes. Each starts at a multiple of 8.
	Message int64   `json:"message"`
	Regions []int64 `json:"regions"`

	encoder *encoder
	chunk   *table.Chunk
	payload ipc.Payload
	size    int64
}

// Pickle's opcodes. A value follows its length, so none is ever read as one.
const (
	pickleStart, pickleEnd              = "\x80\x04](", "e."
	pickleNone, pickleText, pickleBytes = 'N', 0x8d, 0x8e
	pickleHeader                        = 9
)

func padded(size int64) int64 { return (size + 7) &^ 7 }

func (e *encoder) measure(chunk *table.Chunk) (*layout, error) {
	l := &layout{encoder: e, chunk: chunk, Regions: make([]int64, len(chunk.Columns))}
	if e.needsMessage(chunk) {
		var err error
		if l.payload, err = e.message(chunk); err != nil {
			return nil, err
		}
		var counter byteCounter
		if _, err = l.payload.WritePayload(&counter); err != nil {
			return nil, err
		}
		l.Message, l.size = int64(counter), padded(int64(counter))
	}
	for i, column := range chunk.Columns {
		if column.Array == nil {
			l.Regions[i] = e.listSize(column.Blobs)
		} else if l.Message == 0 {
			l.Regions[i] = int64(len(column.Numbers()))
		}
		l.size += padded(l.Regions[i])
	}
	return l, nil
}

func (e *encoder) needsMessage(chunk *table.Chunk) bool {
	for i, column := range chunk.Columns {
		decoded := e.wire.Field(i).Type.ID() == arrow.NULL && e.schema.Field(i).Type.ID() != arrow.NULL
		if column.Array != nil && !decoded && column.Numbers() == nil {
			return true
		}
	}
	return e.arrow
}

func (e *encoder) listSize(blobs [][]byte) (size int64) {
	nulls := 0
	for _, blob := range blobs {
		if size += int64(len(blob)); blob == nil {
			nulls++
		}
	}
	if e.arrow {
		return size
	}
	return size + int64(len(pickleStart)+len(pickleEnd)+nulls+pickleHeader*(len(blobs)-nulls))
}

func (e *encoder) message(chunk *table.Chunk) (ipc.Payload, error) {
	arrays := make([]arrow.Array, len(chunk.Columns))
	for i, column := range chunk.Columns {
		if arrays[i] = column.Array; e.wire.Field(i).Type.ID() == arrow.NULL {
			arrays[i] = array.NewNull(chunk.Len)
		}
		if arrays[i] != nil {
			continue
		}
		lengths := array.NewInt64Builder(table.Allocator)
		lengths.Reserve(chunk.Len)
		for _, blob := range column.Blobs {
			if blob == nil {
				lengths.AppendNull()
			} else {
				lengths.UnsafeAppend(int64(len(blob)))
			}
		}
		arrays[i] = lengths.NewArray()
	}
	return ipc.GetRecordBatchPayload(array.NewRecordBatch(e.wire, arrays, int64(chunk.Len)))
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func (l *layout) write(out []byte) error {
	if l.Message > 0 {
		if _, err := l.payload.WritePayload(bytes.NewBuffer(out[:0])); err != nil {
			return err
		}
	}
	out = out[padded(l.Message):]
	for i, column := range l.chunk.Columns {
		switch region := out[:0]; {
		case column.Array != nil:
			copy(out[:l.Regions[i]], column.Numbers())
		case l.encoder.arrow:
			for _, blob := range column.Blobs {
				region = append(region, blob...)
			}
		case table.IsBlob(l.encoder.schema.Field(i)):
			pickle(region, pickleBytes, column.Blobs)
		default:
			pickle(region, pickleText, column.Blobs)
		}
		out = out[padded(l.Regions[i]):]
	}
	return nil
}

// pickle writes a list into the capacity of out.
func pickle(out []byte, opcode byte, values [][]byte) {
	out = append(out, pickleStart...)
	for _, value := range values {
		if value == nil {
			out = append(out, pickleNone)
		} else {
			out = append(binary.LittleEndian.AppendUint64(append(out, opcode), uint64(len(value))), value...)
		}
	}
	_ = append(out, pickleEnd...)
}
