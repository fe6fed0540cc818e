package table

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// This is the one walker from Arrow to JSON. On Parquet files of 100,000 rows like BenchmarkJSON's, `headrace cat` is
// 2.5x as fast as with Arrow's own marshalling, and `headrace pack` 1.5x. Arrow's also prints the float 1.0 as the
// integer 1 and sorts a struct's fields, and packed tars store this text.

// JSONStyle says how to print what JSON has no type for.
type JSONStyle struct {
	// Digest prints bytes as their SHA-256 in hex, and not as base64.
	Digest bool
	// Array opens a value of EncodingNPY into flat values and a shape. Without it, such a value prints as bytes.
	Array func(npy []byte) (arrow.Array, []int64, bool)
}

// AppendJSON appends one row as an object. Tensors are nested lists, maps are lists of [key, value],
// and floats that are not finite are the strings "NaN", "Infinity" and "-Infinity".
func AppendJSON(dst []byte, schema *arrow.Schema, chunk *Chunk, row int, style JSONStyle) ([]byte, error) {
	out := jsonWriter{text: append(dst, '{'), style: style}
	for i, column := range chunk.Columns {
		out.name(i, schema.Field(i).Name)
		out.column(schema.Field(i), column, row)
	}
	return append(out.text, '}'), out.err
}

// PackedJSON is a value as a packed tar holds it, which loses nothing: times are Arrow's counts, decimals are text,
// and maps are lists of objects.
func PackedJSON(values arrow.Array, row int) ([]byte, error) {
	out := jsonWriter{packed: true}
	out.value(values, row)
	return out.text, out.err
}

// TimeWidth is the bytes of a type that counts days or parts of seconds, and zero for any other.
func TimeWidth(dataType arrow.DataType) int {
	switch dataType.ID() {
	case arrow.DATE32, arrow.TIME32:
		return 4
	case arrow.DATE64, arrow.TIME64, arrow.TIMESTAMP, arrow.DURATION:
		return 8
	}
	return 0
}

type jsonWriter struct {
	text  []byte
	style JSONStyle
	// forPython prints floats as json.loads must read them to give the same values.
	forPython bool
	packed    bool
	err       error
}

func (w *jsonWriter) column(field arrow.Field, column Column, row int) {
	if column.Array == nil {
		blob := column.Blobs[row]
		if blob == nil {
			w.raw("null")
			return
		}
		if Encoding(field) == EncodingNPY && w.style.Array != nil {
			if values, shape, ok := w.style.Array(blob); ok {
				w.tensor(values, 0, shape)
				return
			}
		}
		if IsBlob(field) {
			w.bytes(blob)
		} else {
			w.string(field, string(blob))
		}
		return
	}
	if column.Array.IsValid(row) {
		if list, ok := column.Array.(*array.FixedSizeList); ok && Shape(field) != nil {
			first, _ := list.ValueOffsets(row)
			w.tensor(list.ListValues(), int(first), Shape(field))
			return
		}
		if text, ok := column.Array.(*array.LargeString); ok {
			w.string(field, text.Value(row))
			return
		}
	}
	w.value(column.Array, row)
}

func (w *jsonWriter) string(field arrow.Field, text string) {
	var compact bytes.Buffer
	if Encoding(field) == EncodingJSON && compactJSON(&compact, []byte(text)) {
		w.text = append(w.text, compact.Bytes()...)
	} else {
		w.quoted(text)
	}
}

// stringOrNonFinite matches whole strings too, so that their content is passed over.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// compactJSON also takes the NaN and Infinity that Python writes, and quotes them as it does any such float.
func compactJSON(dst *bytes.Buffer, text []byte) bool {
	return json.Compact(dst, text) == nil || json.Compact(dst, stringOrNonFinite.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return strconv.AppendQuote(nil, string(match))
	})) == nil
}

// tensor prints values from position next, and returns the position after them.
func (w *jsonWriter) tensor(values arrow.Array, next int, shape []int64) int {
	if len(shape) == 0 {
		w.value(values, next)
		return next + 1
	}
	w.list(int(shape[0]), func(int) { next = w.tensor(values, next, shape[1:]) })
	return next
}

func (w *jsonWriter) value(values arrow.Array, i int) {
	if values.DataType().ID() == arrow.NULL || values.IsNull(i) {
		w.raw("null")
		return
	}
	switch a := values.(type) {
	case *array.Float16:
		w.float(float64(widenHalf(a.Value(i))), 32)
	case *array.Float32:
		w.float(float64(a.Value(i)), 32)
	case *array.Float64:
		w.float(a.Value(i), 64)
	case interface{ Value(int) []byte }:
		w.bytes(a.Value(i))
	case interface{ Value(int) string }:
		w.quoted(a.Value(i))
	case array.ListLike:
		from, to := a.ValueOffsets(i)
		entries, isMap := a.(*array.Map)
		w.list(int(to-from), func(j int) {
			if isMap && !w.packed {
				w.list(2, func(k int) { w.value([]arrow.Array{entries.Keys(), entries.Items()}[k], int(from)+j) })
			} else {
				w.value(a.ListValues(), int(from)+j)
			}
		})
	case *array.Struct:
		w.raw("{")
		for j := range a.NumField() {
			w.name(j, a.DataType().(*arrow.StructType).Field(j).Name)
			w.value(a.Field(j), i)
		}
		w.raw("}")
	default:
		w.scalar(values, i)
	}
}

func (w *jsonWriter) scalar(values arrow.Array, i int) {
	switch kind := values.DataType(); {
	case kind.ID() == arrow.BOOL || arrow.IsInteger(kind.ID()):
		w.raw(values.ValueStr(i))
	case !w.packed:
		w.marshal(values.GetOneForMarshal(i))
	case TimeWidth(kind) == 4:
		w.text = strconv.AppendInt(w.text, int64(arrow.GetValues[int32](values.Data(), 1)[i]), 10)
	case TimeWidth(kind) == 8:
		w.text = strconv.AppendInt(w.text, arrow.GetValues[int64](values.Data(), 1)[i], 10)
	case kind.ID() == arrow.DECIMAL128:
		w.quoted(values.(*array.Decimal128).Value(i).ToString(kind.(arrow.DecimalType).GetScale()))
	case kind.ID() == arrow.DECIMAL256:
		w.quoted(values.(*array.Decimal256).Value(i).ToString(kind.(arrow.DecimalType).GetScale()))
	default:
		w.err = fmt.Errorf("values of type %s cannot be packed: leave the column out with columns=", kind)
	}
}

func (w *jsonWriter) list(n int, element func(int)) {
	w.raw("[")
	for i := range n {
		if i > 0 {
			w.raw(",")
		}
		element(i)
	}
	w.raw("]")
}

func (w *jsonWriter) name(position int, name string) {
	if position > 0 {
		w.raw(",")
	}
	w.quoted(name)
	w.raw(":")
}

func (w *jsonWriter) float(value float64, bits int) {
	switch {
	case w.forPython:
		w.text = AppendFloat(w.text, value, 64)
	case math.IsNaN(value) || math.IsInf(value, 0):
		w.text = append(AppendFloat(append(w.text, '"'), value, bits), '"')
	case w.packed && value == math.Trunc(value) && math.Abs(value) < 1e15: // exact for a reader of doubles too
		w.text = strconv.AppendFloat(w.text, value, 'f', 1, bits)
	default:
		w.text = AppendFloat(w.text, value, bits)
	}
}

// AppendFloat prints what Python's json.loads reads as the same float, also if it is whole or not finite.
func AppendFloat(text []byte, value float64, bits int) []byte {
	switch {
	case math.IsInf(value, 1):
		return append(text, "Infinity"...)
	case math.IsInf(value, -1):
		return append(text, "-Infinity"...)
	}
	start := len(text)
	if text = strconv.AppendFloat(text, value, 'g', -1, bits); !bytes.ContainsAny(text[start:], ".eN") {
		text = append(text, ".0"...)
	}
	return text
}

func (w *jsonWriter) bytes(value []byte) {
	w.raw(`"`)
	if w.style.Digest {
		digest := sha256.Sum256(value)
		w.text = hex.AppendEncode(w.text, digest[:])
	} else {
		w.text = base64.StdEncoding.AppendEncode(w.text, value)
	}
	w.raw(`"`)
}

func (w *jsonWriter) quoted(text string) {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		w.marshal(text)
	} else {
		w.text = append(append(append(w.text, '"'), text...), '"')
	}
}

func (w *jsonWriter) marshal(value any) {
	buffer := bytes.NewBuffer(w.text)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		w.err = fmt.Errorf("cannot print a value as JSON: %w", err)
	}
	w.text = bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}

func (w *jsonWriter) raw(text string) { w.text = append(w.text, text...) }
