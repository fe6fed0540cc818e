package table_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"headrace/internal/table"
)

func TestJSONWithPythonsNaNStaysAnObject(t *testing.T) {
	texts := array.NewLargeStringBuilder(table.Allocator)
	texts.Append(`{"a": [NaN, -Infinity], "b": "\"NaN"}`)
	schema := arrow.NewSchema([]arrow.Field{table.EncodedField("x", table.EncodingJSON)}, nil)
	line, err := table.AppendJSON(nil, schema, &table.Chunk{Len: 1, Columns: []table.Column{{Array: texts.NewArray()}}}, 0, table.JSONStyle{})
	require.NoError(t, err)
	require.JSONEq(t, `{"x": {"a": ["NaN", "-Infinity"], "b": "\"NaN"}}`, string(line))
}

func TestPackedWholeFloatsKeepEveryDigit(t *testing.T) {
	floats := array.NewFloat32Builder(table.Allocator)
	floats.Append(123456792)
	text, err := table.PackedJSON(floats.NewArray(), 0)
	require.NoError(t, err)
	require.Equal(t, "123456792.0", string(text))
}
