package csv

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
)

func TestSpreadsheetErrorIsNamed(t *testing.T) {
	for _, cell := range []string{"#DIV/0!", "#VALUE!", "#NAME?", "#REF!", "#¡VALOR!", "#ДЕЛ/0!", "#NV", "#####", "Err:502", "-1.#IND00"} {
		content := "t,x\r\n\"two\nlines\",1.5\r\n\r\nb," + cell + "\r\nc,2\r\n"
		var zipped bytes.Buffer
		writer := gzip.NewWriter(&zipped)
		_, err := writer.Write([]byte(content))
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		for _, stored := range []string{content, zipped.String()} {
			dataset, err := formattest.Open(t.Context(), Format, folder(map[string]string{"a.csv": stored}).Listing(), with())
			require.NoError(t, err)
			rows, faults, err := dataset.Rows(t.Context())
			require.NoError(t, err)
			require.Equal(t, []values{{"t": "two\nlines", "x": 1.5}, nil, {"t": "c", "x": 2.0}}, rows, cell)
			require.ErrorContains(t, faults[1], `line 5: column "x" has the spreadsheet error "`+cell)
			require.ErrorContains(t, faults[1], "nulls="+cell)
		}
		for setting, want := range map[string]any{"nulls=" + cell: nil, "types=x:string": cell} {
			rows, err := read(t, content, setting)
			require.NoError(t, err)
			require.Equal(t, want, rows[1]["x"])
		}
	}
}

// Each pair of cells gives the same in one file, and in two.
func TestCellsThatDependOnTheirColumn(t *testing.T) {
	for _, c := range []struct {
		a, b, setting, refusal string
		want                   []any
	}{
		{a: "1.5", b: "(2.25)", want: []any{1.5, -2.25}},
		{a: "2.25-", b: "3", want: []any{-2.25, 3.0}},
		{a: "(2)", b: "0.5", want: []any{-2.0, 0.5}},
		{a: "０．５", b: "１２", want: []any{0.5, 12.0}},
		{a: "(1.1)", b: "(1.2)", want: []any{"(1.1)", "(1.2)"}},
		{a: "#REF!", b: "word", want: []any{"#REF!", "word"}},
		{a: "#REF!", b: "#REF!", want: []any{"#REF!", "#REF!"}},
		{a: "1", b: "(-2.5)", want: []any{"1", "(-2.5)"}},
		{a: "1", b: "#2", want: []any{"1", "#2"}},
		{a: "1", b: "#N/A", want: []any{int64(1), nil}},
		{a: "$5", b: "($2.25)", want: []any{"$5", "($2.25)"}},
		{a: "$5", b: "($2.25)", setting: "types=x:float64", want: []any{5.0, -2.25}},
		{a: "1", b: "2-", setting: "types=x:int64", want: []any{int64(1), int64(-2)}},
		{a: "1", b: "2-", refusal: "types=x:int64 to read it as -2"},
		{a: "#REF!", b: "1", refusal: `line 2: column "x" has the spreadsheet error`},
		{a: "true", b: "#NUM!", refusal: "spreadsheet error"},
	} {
		for _, files := range []map[string]string{
			{"0.csv": "t,x\nr," + c.a + "\nr," + c.b},
			{"0.csv": "t,x\nr," + c.a, "1.csv": "t,x\nr," + c.b},
		} {
			rows, err := formattest.Read(t.Context(), Format, folder(files).Listing(), with(strings.Fields(c.setting)...))
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal, files)
				continue
			}
			require.NoError(t, err, files)
			require.Equal(t, c.want, []any{rows[0]["x"], rows[1]["x"]}, files)
		}
	}
	rows, err := read(t, "t;x\nr;1,5\nr;(1.234,5)\n")
	require.NoError(t, err)
	require.Equal(t, -1234.5, rows[1]["x"])
}

func TestOlderScanOfTextIsOutdated(t *testing.T) {
	for content, outdated := range map[string]bool{"a,b\n1,x\n": true, "a,b\n1,2\n": false} {
		reader, err := Format.Open(t.Context(), folder(map[string]string{"a.csv": content}).Listing(), with())
		require.NoError(t, err)
		layout, err := reader.Scan(t.Context(), reader.Shards()[0])
		require.NoError(t, err)
		require.False(t, format.Revise(reader, layout))
		layout.Extra = bytes.Replace(layout.Extra, []byte(`,"Version":2`), nil, 1)
		require.Equal(t, outdated, format.Revise(reader, layout))
	}
}
