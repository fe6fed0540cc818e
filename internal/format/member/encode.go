// Package member turns one value of any column into the content of a tar member, and back. The contents are
// ordinary files: text, JSON, .npy, or a tar of files. docs/stored-formats.md specifies them.
package member

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format/npyfile"
	"headrace/internal/table"
)

// The extensions that tell WebDataset readers what a member holds.
const (
	Integer = "cls"
	Text    = "txt"
	JSON    = "json"
	Array   = "npy"
	Pickle  = "pkl"
	Files   = "tar"
)

// Time is that of every member, so that equal data gives equal bytes. GNU tar warns of zero.
var Time = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Encode returns nil for a null, and no extension for plain bytes. Names, if set, are for a list of files.
// The content may share the column's memory.
func Encode(field arrow.Field, column table.Column, row int, names []string) (extension string, content []byte, err error) {
	if column.Array == nil {
		return extensionOf(field), column.Blobs[row], nil
	}
	values := column.Array
	if values.DataType().ID() == arrow.NULL || values.IsNull(row) {
		return "", nil, nil
	}
	switch values := values.(type) {
	case *array.LargeString:
		return extensionOf(field), append([]byte{}, values.Value(row)...), nil
	case array.ListLike:
		from, to := values.ValueOffsets(row)
		items := array.NewSlice(values.ListValues(), from, to)
		dtype, areNumbers := npyfile.DTypeOf(items.DataType())
		shape := table.Shape(field)
		switch {
		case items.NullN() > 0 && shape != nil:
			return "", nil, errors.New("the array has missing elements, which a .npy file cannot hold: write Parquet")
		case items.NullN() > 0:
		case areNumbers && shape != nil:
			return Array, npyfile.Encode(dtype, shape, rawNumbers(items, dtype.Size)), nil
		case areNumbers:
			return Array, npyfile.Encode(dtype, []int64{to - from}, rawNumbers(items, dtype.Size)), nil
		case isBytes(items.DataType()):
			content, err = archive(items.(interface{ Value(int) []byte }).Value, items.Len(), names)
			return Files, content, err
		}
	}
	if extension = JSON; arrow.IsInteger(field.Type.ID()) {
		extension = Integer
	}
	content, err = table.PackedJSON(values, row)
	if arrow.IsFloating(field.Type.ID()) {
		content = bytes.Trim(content, `"`) // Python reads a bare NaN or Infinity as a number
	}
	return extension, content, err
}

func extensionOf(field arrow.Field) string {
	switch encoding := table.Encoding(field); {
	case encoding == table.EncodingJSON:
		return JSON
	case encoding == table.EncodingNPY:
		return Array
	case encoding == table.EncodingPickle:
		return Pickle
	case table.IsBlob(field):
		return ""
	}
	return Text
}

func isBytes(dataType arrow.DataType) bool {
	return dataType.ID() == arrow.BINARY || dataType.ID() == arrow.LARGE_BINARY
}

func rawNumbers(items arrow.Array, width int) []byte {
	if flags, ok := items.(*array.Boolean); ok {
		raw := make([]byte, flags.Len())
		for i := range raw {
			if flags.Value(i) {
				raw[i] = 1
			}
		}
		return raw
	}
	if items.Len() == 0 {
		return nil
	}
	return items.Data().Buffers()[1].Bytes()[items.Data().Offset()*width:][:items.Len()*width]
}

func archive(file func(int) []byte, count int, names []string) ([]byte, error) {
	size := 2 * blockSize
	for i := range count {
		size += len(file(i)) + 2*blockSize
	}
	out := bytes.NewBuffer(make([]byte, 0, size))
	writer := tar.NewWriter(out)
	for i := range count {
		name := fmt.Sprintf("%05d", i)
		if len(names) == count && strings.Trim(names[i], ".") != "" && !strings.ContainsAny(names[i], "/\x00") {
			name = names[i]
		}
		if err := writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(file(i))), Mode: 0o644, ModTime: Time}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(file(i)); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return out.Bytes(), err
}
