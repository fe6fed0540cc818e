package table

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Conform gives a record the columns of schema, matched by the names that Plain gives. Missing columns are null.
// The chunk shares the record's memory wherever it can. Text that is not UTF-8, and media without bytes, are Faults.
func Conform(record arrow.RecordBatch, schema *arrow.Schema) (*Chunk, error) {
	sources := make(map[string]arrow.Array, record.NumCols())
	for i, name := range distinctNames(record.Schema()) {
		sources[name] = record.Column(i)
	}
	chunk := &Chunk{Len: int(record.NumRows()), Columns: make([]Column, schema.NumFields())}
	for i := range chunk.Columns {
		field := schema.Field(i)
		values, ok := sources[field.Name]
		if !ok {
			values = array.NewNull(chunk.Len)
		}
		var err error
		if chunk.Columns[i], err = chunk.conform(values, field); err != nil {
			return nil, fmt.Errorf("column %q cannot be read as %s: %w", field.Name, field.Type, err)
		}
	}
	return chunk, nil
}

func (c *Chunk) conform(values arrow.Array, field arrow.Field) (Column, error) {
	if IsBlob(field) {
		blobs, err := c.blobsOf(values, field.Name)
		return Column{Blobs: blobs}, err
	}
	values, err := cast(values, field.Type)
	if text, ok := values.(*array.LargeString); ok {
		c.checkText(text, field.Name)
	}
	return Column{Array: values}, err
}

func (c *Chunk) blobsOf(values arrow.Array, name string) ([][]byte, error) {
	values = storage(values)
	blobs := make([][]byte, values.Len())
	if media, ok := values.(*array.Struct); ok && IsMedia(plainType(media.DataType())) {
		return c.mediaOf(media, name)
	}
	if dictionary, positions := indirect(values); dictionary != nil {
		var entries Chunk
		distinct, err := entries.blobsOf(dictionary, name)
		if err != nil {
			return nil, err
		}
		for row, position := range positions {
			if position >= len(distinct) {
				return nil, errPosition
			} else if position >= 0 {
				blobs[row] = distinct[position]
				if err := entries.Faults[position]; err != nil {
					c.fault(row, err)
				}
			}
		}
		return blobs, nil
	}
	if values.DataType().ID() == arrow.NULL {
		return blobs, nil
	}
	value := bytesAt(values)
	if value == nil {
		return nil, fmt.Errorf("it is %s", values.DataType())
	}
	for row := range blobs {
		if values.IsValid(row) {
			blobs[row] = notNil(value(row))
		}
	}
	return blobs, nil
}

func (c *Chunk) mediaOf(media *array.Struct, name string) ([][]byte, error) {
	content, _ := media.DataType().(*arrow.StructType).FieldIdx("bytes")
	blobs, err := c.blobsOf(media.Field(content), name)
	paths := media.Field(1 - content)
	for row := range blobs {
		if media.IsNull(row) {
			blobs[row] = nil
		} else if blobs[row] == nil && paths.DataType().ID() != arrow.NULL && paths.IsValid(row) {
			c.fault(row, PathOnly(name, paths.ValueStr(row)))
		}
	}
	return blobs, err
}

func isASCII(data []byte) bool {
	var all uint64
	for ; len(data) >= 8 && all&0x8080808080808080 == 0; data = data[8:] {
		all |= binary.LittleEndian.Uint64(data)
	}
	return all&0x8080808080808080 == 0 && !slices.ContainsFunc(data, func(c byte) bool { return c >= utf8.RuneSelf })
}

func (c *Chunk) checkText(text *array.LargeString, name string) {
	// Short values, such as keys, cost far less together.
	if rows := text.Len(); rows > 0 && text.ValueOffset(rows)-text.ValueOffset(0) < 64*int64(rows) && isASCII(text.ValueBytes()) {
		return
	}
	for row := range text.Len() {
		if text.IsValid(row) && !utf8.ValidString(text.Value(row)) {
			c.fault(row, fmt.Errorf("column %q holds text that is not UTF-8: write it as binary, or leave it out with columns=", name))
		}
	}
}
