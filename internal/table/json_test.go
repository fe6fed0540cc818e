package table_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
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

// BenchmarkJSON prints rows of 1 to 13 labelled boxes.
func BenchmarkJSON(b *testing.B) {
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]string, 1000)
	for row := range rows {
		boxes := make([]string, 1+random.IntN(13))
		for i := range boxes {
			boxes[i] = fmt.Sprintf(`{"label": %d, "box": [%.1f, %.1f, %.1f, %.1f]}`,
				random.IntN(80), 640*random.Float64(), 640*random.Float64(), 640*random.Float64(), 640*random.Float64())
		}
		rows[row] = "[" + strings.Join(boxes, ",") + "]"
	}
	box := arrow.StructOf(table.Field("label", arrow.PrimitiveTypes.Int64), table.Field("box", arrow.ListOf(arrow.PrimitiveTypes.Float64)))
	values, _, err := array.FromJSON(table.Allocator, arrow.ListOf(box), strings.NewReader("["+strings.Join(rows, ",")+"]"))
	require.NoError(b, err)
	for name, marshal := range map[string]func(arrow.Array, int) ([]byte, error){
		"ours":  table.PackedJSON,
		"arrow": func(values arrow.Array, row int) ([]byte, error) { return json.Marshal(values.GetOneForMarshal(row)) },
	} {
		b.Run(name, func(b *testing.B) {
			for row := 0; b.Loop(); row++ {
				if _, err := marshal(values, row%len(rows)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
