package csv

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"headrace/internal/format/formattest"
)

const (
	header = "id,name,score\n"
	body   = "1,Zoë,1234.5\n2,b c,-2.25\n3,d,0.125\n"
	clean  = header + body
)

func swap(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

func encoded(t *testing.T, as encoding.Encoding) string {
	content, err := as.NewEncoder().String(clean)
	require.NoError(t, err)
	return content
}

func gzipped(t *testing.T, content string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.String()
}

// Each file gives the clean rows: at once, or after a refusal that names the setting which then reads it.
func TestAsPeopleSaveThem(t *testing.T) {
	utf16 := encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))
	want := []values{{"id": int64(1), "name": "Zoë", "score": 1234.5}, {"id": int64(2), "name": "b c", "score": -2.25},
		{"id": int64(3), "name": "d", "score": 0.125}}
	for name, c := range map[string]struct{ content, refusal, setting string }{
		"clean":              {content: clean},
		"BOM":                {content: "\ufeff" + swap("id", `"id"`)},
		"CRLF":               {content: swap("\n", "\r\n")},
		"CR":                 {content: swap("\n", "\r")},
		"CR CR LF":           {content: swap("\n", "\r\r\n")},
		"no final newline":   {content: strings.TrimSpace(clean)},
		"tabs":               {content: swap(",", "\t")},
		"pipes":              {content: swap(",", "|")},
		"semicolons":         {content: swap(",", ";")},
		"decimal commas":     {content: swap(",", ";", ".", ",")},
		"thousands points":   {content: swap("1234.5", "1.234,5", ",", ";", ".", ",")},
		"thousands spaces":   {content: swap("1234.5", "1\u00a0234,5", ",", ";", ".", ",")},
		"thousands commas":   {content: swap("1234.5", `"1,234.5"`)},
		"minus sign":         {content: swap("-", "\u2212")},
		"tabs and commas":    {content: swap(",", "\t", ".", ",")},
		"comments":           {content: "# Exported: today\n# By: me, myself\n" + clean},
		"comments and tabs":  {content: "# Exported: today\n" + swap(",", "\t")},
		"sep line":           {content: "sep=:\r\n" + swap(",", ":")},
		"spaces":             {content: swap(",", ", ", "b c", `"b c"`)},
		"blank rows":         {content: "\n" + swap("\n", "\n \n,,\n") + "\x1a"},
		"trailing delimiter": {content: swap("\n", ",,\n")},
		"only in rows":       {content: header + strings.ReplaceAll(body, "\n", ",\n")},
		"title":              {content: "Results\n\n" + clean},
		"padded title":       {content: "Results,,\n,,\n" + clean},
		"UTF-16":             {content: utf16},
		"UTF-16 big":         {content: encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM))},
		"UTF-16 gzip":        {content: gzipped(t, utf16)},
		"UTF-16 bare":        {utf16[2:], "setting encoding", "encoding=utf-16-le"},
		"Windows":            {encoded(t, charmap.Windows1252), "setting encoding", "encoding=cp1252"},
		"close title":        {"Results\n" + clean, "skip_rows=1", "skip_rows=1"},
		"export details":     {"By,me\r\nOn,Monday\r\n\r\n" + clean, "skip_rows=3", "skip_rows=3"},
		"padded details":     {"By,me,\nOn,Monday,\n" + clean, "skip_rows=2", "skip_rows=2"},
		"group names":        {"Who,,What\n" + clean, "skip_rows=1", "skip_rows=1"},
		"units":              {header + ",,kg\n" + body, "skip_after_header=1", "skip_after_header=1"},
		"no header":          {body, "header=false", "names=id,name,score"},
		"totals":             {clean + "Total,,1232.375\n\n", "totals=skip", "totals=skip"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(t, c.content)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				got, err = read(t, c.content, c.setting)
			}
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	}
}

func TestDoubtsAreSettledBySettings(t *testing.T) {
	for _, c := range []struct {
		content, refusal, setting string
		first                     values
	}{
		{"a;b\nx;1,234\n", "decimal=comma", "decimal=comma", values{"a": "x", "b": 1.234}},
		{"a;b\nx;1.234\n", "thousands", "thousands=point", values{"a": "x", "b": int64(1234)}},
		{"a,b;c\nx,y;z\n", "setting delimiter", "delimiter=;", values{"a,b": "x,y", "c": "z"}},
		{"text\nwell, yes\nno, never\n", "none for one column", "delimiter=none", values{"text": "well, yes"}},
		{"land,2020\nx,1\n", "header=true", "header=true", values{"land": "x", "2020": int64(1)}},
		{"1,2\n3,4\n", "header=false", "header=false", values{"column_0": int64(1), "column_1": int64(2)}},
		{"/x/v0.mp4 0\n/x/v1.mp4 1\n", "names a file", "header=false", values{"column_0": "/x/v0.mp4 0"}},
		{"a.nrrd,liver\nb.nrrd,lung\n", "names a file", "header=false", values{"column_0": "a.nrrd", "column_1": "liver"}},
		{"a.JPG,cat\nb.png,dog\n", "names a file", "header=false", values{"column_0": "a.JPG", "column_1": "cat"}},
		{"a\tb\nx\t8,20\ny\t1,5\nz\t2,5\n", "decimal=comma", "decimal=comma", values{"a": "x", "b": 8.2}},
		{"a\tb\nx\t8,20\ny\t1,5\nz\t2,5\n", "decimal=point", "decimal=point", values{"a": "x", "b": "8,20"}},
		{"a\tb\n\"x\t1\ny\"\t2\n", "quote=none", "quote=none", values{"a": `"x`, "b": int64(1)}},
		{"word,n\ntotal,2\n", "totals=keep", "totals=keep", values{"word": "total", "n": int64(2)}},
	} {
		_, err := read(t, c.content)
		require.ErrorContains(t, err, c.refusal, c.content)
		rows, err := read(t, c.content, c.setting)
		require.NoError(t, err, c.content)
		require.Equal(t, c.first, rows[0])
	}
}

func TestTypesLoseNothing(t *testing.T) {
	for _, c := range []struct {
		cells    string
		want     []any
		settings []string
	}{
		{cells: "1| -2 ||NA|+1", want: []any{int64(1), int64(-2), nil, nil, int64(1)}},
		{cells: "1|.5|2.5E-1|-inf|-nan", want: []any{1.0, 0.5, 0.25, "-Infinity", "NaN"}},
		{cells: "TRUE|false|", want: []any{true, false, nil}},
		{cells: "1|007", want: []any{"1", "007"}},
		{cells: "1|9223372036854775808", want: []any{"1", "9223372036854775808"}},
		{cells: "0.5|9007199254740993", want: []any{"0.5", "9007199254740993"}},
		{cells: "1|+4930123456", want: []any{"1", "+4930123456"}},
		{cells: "1|1_0", want: []any{"1", "1_0"}},
		{cells: "1|0x1p2", want: []any{"1", "0x1p2"}},
		{cells: "1|1e999", want: []any{"1", "1e999"}},
		{cells: "1|true", want: []any{"1", "true"}},
		{cells: "1|8,20", want: []any{"1", "8,20"}},
		{cells: "1.50|NA||x", want: []any{"1.50", "NA", "", "x"}},
		{"x|?|NA", []any{"x", nil, "NA"}, []string{"nulls=?"}},
		{"007|8.0", []any{int64(7), int64(8)}, []string{"types=v:int64"}},
		{"1|0", []any{true, false}, []string{"types=v:bool"}},
		{"1|2", []any{"1", "2"}, []string{"types=v:string"}},
	} {
		rows, err := read(t, "k\tv\nx\t"+strings.ReplaceAll(c.cells, "|", "\nx\t"), c.settings...)
		require.NoError(t, err, c.cells)
		var got []any
		for _, row := range rows {
			got = append(got, row["v"])
		}
		require.Equal(t, c.want, got)
	}
}

func TestNamesAndEmptyRows(t *testing.T) {
	rows, err := read(t, ",a,a, a_2 \n0,1,2,3\n,,,\n", "empty_rows=keep")
	require.NoError(t, err)
	require.Equal(t, []values{{"column_0": int64(0), "a": int64(1), "a_2_": int64(2), "a_2": int64(3)},
		{"column_0": nil, "a": nil, "a_2_": nil, "a_2": nil}}, rows)
}

func TestRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"version https://git-lfs.github.com/spec/v1\n", "", "Git LFS"},
		{"PK\x03\x04\x00", "", "workbook"},
		{"caf\xe9,b\nx,y\n", "", "setting encoding"},
		{"a,\"b\n1,2\n", "", "not closed"},
		{strings.Repeat("a,", 1<<16) + "a\n", "", "limit of 65536 columns"},
		{gzipped(t, clean)[:30], "", "truncated"},
		{clean, "types=name:int64", `"Zoë" where int64`},
		{clean, "types=title:string", `names "title"`},
		{clean, "types=id", "COLUMN:TYPE"},
		{clean, "names=a,b", "has 2 names"},
		{clean, "encoding=klingon", "not known"},
		{clean, "delimiter=||", "one ASCII character"},
		{clean, "skip_rows=-1", "number of lines"},
		{clean, "dtype=int32", "needs data_shape"},
	} {
		_, err := read(t, c[0], c[1])
		require.ErrorContains(t, err, c[2])
	}
}

func TestTranscodedShardIsCoarse(t *testing.T) {
	listing := folder(map[string]string{"a.csv": encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)), "b.csv": clean}).Listing()
	dataset, err := formattest.Open(t.Context(), Format, listing, with())
	require.NoError(t, err)
	require.True(t, dataset.Coarse())
	rows, _, err := dataset.Rows(t.Context())
	require.NoError(t, err)
	require.Equal(t, rows[:3], rows[3:])
}
