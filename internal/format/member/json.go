package member

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"

	"headrace/internal/table"
)

var errMismatch = errors.New("a value is of another type")

// appendValue takes what package json decodes, with numbers as text.
func appendValue(builder array.Builder, value any) error {
	switch value := value.(type) {
	case nil:
		builder.AppendNull()
		return nil
	case bool:
		if flags, ok := builder.(*array.BooleanBuilder); ok {
			flags.Append(value)
			return nil
		}
	case json.Number:
		return appendNumber(builder, string(value))
	case string:
		return appendString(builder, value)
	case []any:
		if list, ok := builder.(array.ListLikeBuilder); ok {
			err := startList(list, len(value))
			for i := 0; i < len(value) && err == nil; i++ {
				err = appendValue(list.ValueBuilder(), value[i])
			}
			return err
		}
	case map[string]any:
		if record, ok := builder.(*array.StructBuilder); ok {
			record.Append(true)
			for i, field := range record.Type().(*arrow.StructType).Fields() {
				if err := appendValue(record.FieldBuilder(i), value[field.Name]); err != nil {
					return err
				}
			}
			return nil
		}
	}
	return errMismatch
}

func appendString(builder array.Builder, text string) error {
	switch builder := builder.(type) {
	case interface{ Append(string) }:
		builder.Append(text)
		return nil
	case interface{ Append([]byte) }:
		content, err := base64.StdEncoding.DecodeString(text)
		if fixed, ok := builder.(*array.FixedSizeBinaryBuilder); err != nil || ok && len(content) != fixed.Type().(*arrow.FixedSizeBinaryType).ByteWidth {
			return errMismatch
		}
		builder.Append(content)
		return nil
	}
	return appendNumber(builder, text)
}

func appendNumber(builder array.Builder, text string) error {
	if width := table.TimeWidth(builder.Type()); width > 0 {
		count, err := strconv.ParseInt(text, 10, 8*width)
		appendTime(builder, count)
		return err
	}
	if halves, ok := builder.(*array.Float16Builder); ok {
		number, err := strconv.ParseFloat(text, 32)
		halves.Append(float16.FromBits(table.NarrowHalf(float32(number))))
		return err
	}
	if id := builder.Type().ID(); !arrow.IsInteger(id) && !arrow.IsFloating(id) && !arrow.IsDecimal(id) {
		return errMismatch
	}
	return builder.AppendValueFromString(text)
}

func appendTime(builder array.Builder, count int64) {
	switch builder := builder.(type) {
	case *array.Date32Builder:
		builder.Append(arrow.Date32(count))
	case *array.Date64Builder:
		builder.Append(arrow.Date64(count))
	case *array.Time32Builder:
		builder.Append(arrow.Time32(count))
	case *array.Time64Builder:
		builder.Append(arrow.Time64(count))
	case *array.TimestampBuilder:
		builder.Append(arrow.Timestamp(count))
	case *array.DurationBuilder:
		builder.Append(arrow.Duration(count))
	}
}
