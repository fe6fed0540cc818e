package jsonl

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/source"
	"headrace/internal/table"
)

type values = formattest.Row

// with makes options of settings such as "skip_rows=1".
func with(settings ...string) format.Options {
	options := format.Options{Settings: map[string]string{}}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		options.Settings[key] = value
	}
	return options
}

func shards(contents ...string) *source.Listing {
	files := map[string][]byte{}
	for i, content := range contents {
		files[fmt.Sprintf("%d.JSONL", i)] = []byte(content)
	}
	return formattest.NewMemory(files).Listing()
}

func TestAgreesWithPyarrow(t *testing.T) {
	for _, name := range []string{"rows.jsonl", "rows.jsonl.gz", "array.json", "indented.json"} {
		formattest.Expect(t, Format, "testdata/"+name, with(), "testdata/rows.expected")
		formattest.Run(t, Format, "testdata/"+name, with())
	}
}

func TestCorpus(t *testing.T) {
	rows := func(name string, count int) []values {
		path := formattest.Corpus(t, "jsonl/"+name)
		formattest.Run(t, Format, path, with())
		all := formattest.Rows(t, Format, path, with())
		require.Len(t, all, count, name)
		return all
	}
	require.Equal(t, values{"x": int64(247), "y": "papaya", "z": true}, rows("daft/json-data", 25)[13])
	require.Subset(t, rows("daft/sampled-tpch.jsonl", 100)[0],
		values{"L_COMMITDATE": "1996-02-12", "L_EXTENDEDPRICE": 33203.72, "L_PARTKEY": int64(15518935)})
	for _, name := range []string{"hf-datasets/test_file.json.gz", "hf-datasets/test_file.json.bz2"} {
		require.Equal(t, values{"text": []any{"1976"}, "answer_start": []any{int64(97)}}, rows(name, 10)[9]["answers"])
	}
	message := rows("llama-factory/v1_dpo_demo.jsonl", 10)[0]["chosen_messages"].([]any)[1].(values)
	require.Contains(t, message["content"].([]any)[0].(values)["value"], "un orăşel situat pe malul râului Drina")
}

// Each file gives the clean rows: at once, or after a refusal that names the setting which then reads it.
func TestAsPeopleSaveThem(t *testing.T) {
	const first, second = `{"a": 1, "t": "é"}`, `{"t":"\ud83d\uDE00\n" , "\u0061" : 2}`
	const clean = first + "\n" + second + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, c := range map[string]struct{ content, refusal, setting string }{
		"BOM":              {content: "\ufeff" + first + "\n\ufeff" + second},
		"CRLF":             {content: strings.ReplaceAll(clean, "\n", "\r\n")},
		"CR":               {content: strings.ReplaceAll(clean, "\n", "\r")},
		"blank lines":      {content: "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n\n")},
		"commas":           {content: first + ",\n" + second},
		"no line ends":     {content: first + second},
		"array":            {content: "[" + first + "," + second + "]"},
		"array with comma": {content: "[\n" + first + ",\n" + second + ",\n]\n"},
		"indented":         {content: strings.ReplaceAll(clean, ",", ",\r\n  ")},
		"UTF-16":           {content: utf16},
		"UTF-16 bare":      {utf16[2:], "setting encoding", "encoding=utf-16le"},
		"Latin-1":          {strings.ReplaceAll(clean, "é", "\xe9"), "setting encoding", "encoding=latin-1"},
		"title":            {"// exported today\n" + clean, "skip_rows", "skip_rows=1"},
	} {
		got, err := formattest.Read(t.Context(), Format, shards(c.content), with())
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal, name)
			got, err = formattest.Read(t.Context(), Format, shards(c.content), with(c.setting))
		}
		require.NoError(t, err, name)
		require.Equal(t, []values{{"a": int64(1), "t": "é"}, {"a": int64(2), "t": "😀\n"}}, got, name)
	}
}

func TestRowsAcrossBuffers(t *testing.T) {
	var rows []string
	var want []values
	for i := range 200 {
		n := 1 + i*i%400 + (199-i)/199*30000
		rows = append(rows, fmt.Sprintf(`{"t": "%s", "n": %d}`, strings.Repeat(`a\"\\`, n), i))
		want = append(want, values{"t": strings.Repeat(`a"\`, n), "n": int64(i)})
	}
	for _, content := range []string{strings.Join(rows, "\r"), strings.Join(rows, " "), "[" + strings.Join(rows, ",") + "]"} {
		got, err := formattest.Read(t.Context(), Format, shards(content), with())
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func manyKeys(from, to int) string {
	var members []string
	for i := from; i < to; i++ {
		members = append(members, fmt.Sprintf(`"k%d":1`, i))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestTypesWidenWithoutLoss(t *testing.T) {
	for _, c := range [][3]string{
		{"1", "2.5", "float64"}, {"null", "true", "bool"}, {"1", "-Infinity", "float64"}, {"NaN", "1", "float64"},
		{"1", "9007199254740993", "int64"}, {"[]", "[1]", "list<item: int64, nullable>"},
		{"1", `"1"`, "json"}, {"1", "true", "json"}, {"1", "9223372036854775808", "json"},
		{"0.5", "9007199254740993", "json"}, {"[9007199254740993]", "[0.5]", "json"},
		{"[1]", "[2.5]", "json"}, {"[0.5]", "[1,9007199254740993]", "json"}, {"[1]", "[9007199254740993]", "list<item: int64, nullable>"},
		{`{"a":1}`, `{"a":1.0}`, "json"}, {`{"a":1,"b":1}`, `{"b":1,"a":1}`, "json"}, {`{"a":1,"b":null}`, `{"a":1}`, "json"},
		{"{}", "{}", "json"}, {`{"a":1}`, `{"a":1,"a":2}`, "json"}, {`{"a":null,"b":1}`, `{"a":0.5,"b":2}`, "struct<a: float64 nullable, b: int64 nullable>"},
		{`{"a":[1]}`, `{"a":["x"]}`, "json"}, {"[1]", "{}", "json"}, {manyKeys(0, 200), manyKeys(200, 400), "json"},
	} {
		a, b := `{"v":`+c[0]+"}\n", `{"v":`+c[1]+"}\n"
		for _, listing := range []*source.Listing{shards(a + b), shards(b + a), shards(a, "", b), shards(b, a)} {
			dataset, err := formattest.Open(t.Context(), Format, listing, with())
			require.NoError(t, err)
			field := dataset.Schema.Field(0)
			require.Equal(t, c[2], cmp.Or(table.Encoding(field), field.Type.String()), a+b)
			_, faults, err := dataset.Rows(t.Context())
			require.NoError(t, err)
			require.Empty(t, faults)
		}
	}
	rows, err := formattest.Read(t.Context(), Format, shards(`{"v":1,"s":{"a":1}}`, `{"s":{"b":NaN},"w":2,"v":"1"}`), with())
	require.NoError(t, err)
	require.Equal(t, []values{{"v": int64(1), "s": values{"a": int64(1)}, "w": nil},
		{"v": "1", "s": values{"b": "NaN"}, "w": int64(2)}}, rows)
}

func TestBadRowsAreFaults(t *testing.T) {
	const before = "{\"a\": 1, \"t\": \"x\"}\n\n"
	for bad, cause := range map[string]string{
		`{"a": "text", "new": 1`: "cut short", `{"t": "open`: "cut short", `{"a": 01}`: "expected a value", `{'a': 1}`: "double quotes",
		`{"a": 1} {"a": 2}`: "end of the row", `[1]`: "not a JSON object", `null`: "not a JSON object", `{"a": 1, "a": 2}`: "twice",
		`{"t": "\x"}`: "not an escape", `{"t": "\ud83d"}`: "surrogates=replace", "{\"t\": \"\xff\"}": "setting encoding",
		"{\"t\": \"0123456789\x000123456789\"}": "control character", `{"a": ` + strings.Repeat("[", 1<<20): "limit of 64 levels",
	} {
		dataset, err := formattest.Open(t.Context(), Format, shards(before+bad+"\n{\"a\": 3}"), with())
		require.NoError(t, err, cause)
		rows, faults, err := dataset.Rows(t.Context())
		require.NoError(t, err)
		require.Equal(t, []values{{"a": int64(1), "t": "x"}, nil, {"a": int64(3), "t": nil}}, rows, cause)
		require.ErrorContains(t, faults[1], fmt.Sprintf("0.JSONL at byte %d", len(before)))
		require.ErrorContains(t, faults[1], cause)
	}
}

func TestRefusalsAndSettings(t *testing.T) {
	var sparse strings.Builder
	for i := range sparseColumns + 2 {
		fmt.Fprintln(&sparse, manyKeys(i, i+1))
	}
	for _, c := range []struct {
		content, refusal, setting string
		first                     any
	}{
		{"[1,2]\n[3]\n", "column=NAME", "column=v", []any{int64(1), int64(2)}},
		{"[{\"a\":true}]\n[]\n", "column=NAME", "column=v", []any{values{"a": true}}},
		{"\"text\"\n", "column=NAME", "column=v", "text"},
		{sparse.String(), "too many different keys", "column=v", values{"k0": int64(1)}},
		{`{"v":"\udc00!"}`, "surrogates", "surrogates=replace", "\ufffd!"},
		{`{"v":["\udc00\\udc00\ud83d\ude00"]}`, "surrogates", "surrogates=replace", []any{"\ufffd\\udc00😀"}},
		{content: `[{"a":1},{"a":2}`, refusal: "truncated"},
		{content: `[{"a":1} {"a":2}]`, refusal: "neither a comma"},
		{content: "{\n\"a\": oops\n}\n", refusal: `found "oops"`},
		{content: "version https://git-lfs.github.com/spec/v1\n", refusal: "Git LFS"},
	} {
		_, err := formattest.Read(t.Context(), Format, shards(c.content), with())
		require.ErrorContains(t, err, c.refusal)
		if c.setting != "" {
			rows, err := formattest.Read(t.Context(), Format, shards(c.content), with(c.setting))
			require.NoError(t, err)
			require.Equal(t, c.first, rows[0]["v"])
		}
	}
	_, err := formattest.Read(t.Context(), Format, shards(`{"v":"x"}`), with("types=v:int64"))
	require.ErrorContains(t, err, "setting types")
}

func TestLateChangeInSequentialReading(t *testing.T) {
	const sound = 1100
	content := strings.Repeat(`{"n":1,"s":{"pad":"`+strings.Repeat("x", 1000)+"\"}}\n", sound) + `{"n":1.5}` + "\n" + `{"s":{"new":1}}` + "\n" + `{"new":1}`
	faults := func(options format.Options, columns ...string) map[int]error {
		reader, err := Format.Open(t.Context(), shards(content), options)
		require.NoError(t, err)
		streamer, shard := reader.(format.Streamer), reader.Shards()[0]
		probed, err := streamer.Probe(t.Context(), shard)
		require.NoError(t, err)
		schema, err := table.Select(probed.Schema, columns)
		require.NoError(t, err)
		stream, err := streamer.Stream(t.Context(), shard, schema, format.Cursor{Row: sound}, -1)
		require.NoError(t, err)
		defer stream.Close()
		chunk, err := stream.Next(10, 1<<20)
		require.NoError(t, err)
		require.Equal(t, 3, chunk.Len)
		return chunk.Faults
	}
	all := faults(with())
	require.ErrorIs(t, all[0], table.ErrUnseen)
	require.NoError(t, all[1])
	require.ErrorIs(t, all[2], table.ErrUnseen)
	require.Len(t, faults(with(), "n"), 1)
	require.Empty(t, faults(with("types=n:float64,s:json,new:int64")))
}

func TestDetect(t *testing.T) {
	row := []byte(`{"a": 1}`)
	for _, c := range []struct {
		files map[string][]byte
		want  bool
	}{
		{map[string][]byte{"a.NDJSON": row, "README.md": nil, "stats.json": row}, true},
		{map[string][]byte{"part-0": row}, true},
		{map[string][]byte{"1.json": row, "1.jpg": {0xff}}, false},
		{map[string][]byte{"a.rtf": []byte(`{\rtf1}`)}, false},
	} {
		got, err := Format.Detect(t.Context(), formattest.NewMemory(c.files).Listing())
		require.NoError(t, err)
		require.Equal(t, c.want, got, c.files)
	}
	_, err := Format.Open(t.Context(), formattest.NewMemory(map[string][]byte{"a.jsonl": row, "b.json": row}).Listing(), with())
	require.ErrorContains(t, err, "choose with a glob")
}
