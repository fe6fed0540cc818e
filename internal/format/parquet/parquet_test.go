package parquet

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/table"
)

var fixtures = []string{"types", "types-v2", "codecs", "encodings", "checksums", "int96", "empty"}

// opened is one scanned file, in a store that counts.
type opened struct {
	*formattest.Dataset
	store *formattest.Memory
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func openBytes(t testing.TB, data []byte) opened {
	memory := formattest.NewMemory(map[string][]byte{"a.parquet": data})
	dataset, err := formattest.Open(t.Context(), Format, memory.Listing(), format.Options{})
	require.NoError(t, err)
	return opened{dataset, memory}
}

func (o opened) each(t testing.TB, schema *arrow.Schema, from, to int64, visit func(first int64, chunk *table.Chunk)) {
	stream, err := o.Reader.(format.Streamer).Stream(t.Context(), o.Reader.Shards()[0], schema, format.Cursor{Row: from}, to)
	require.NoError(t, err)
	defer stream.Close()
	for {
		chunk, err := stream.Next(1<<20, 2<<20)
		if errors.Is(err, io.EOF) {
			require.Equal(t, to, from)
			return
		}
		require.NoError(t, err)
		visit(from, chunk)
		from += int64(chunk.Len)
	}
}

// requireRows compares after the stream has ended, so that a page that was used again would show.
func (o opened) requireRows(t *testing.T, want *table.Chunk, from, to int64) {
	chunks := map[int]*table.Chunk{}
	o.each(t, o.Schema, from, to, func(first int64, chunk *table.Chunk) { chunks[int(first)] = chunk })
	for first, chunk := range chunks {
		o.requireChunk(t, want, first, chunk)
	}
}

func (o opened) requireChunk(t *testing.T, want *table.Chunk, first int, chunk *table.Chunk) {
	require.Empty(t, chunk.Faults)
	for i, expected := range want.Slice(first, first+chunk.Len).Columns {
		got := chunk.Columns[i]
		if expected.Array == nil {
			require.Equal(t, expected.Blobs, got.Blobs, o.Schema.Field(i).Name)
		} else if !array.Equal(expected.Array, got.Array) { // as for NaN
			require.Equal(t, expected.Array.String(), got.Array.String(), o.Schema.Field(i).Name)
		}
	}
}

// reference loads what pyarrow read, and checks that the columns are the same.
func (o opened) reference(t *testing.T, path string) *table.Chunk {
	reader, err := ipc.NewReader(bytes.NewReader(readFile(t, path)))
	require.NoError(t, err)
	require.Equal(t, table.Plain(reader.Schema()).String(), table.MarkNulls(o.Schema, func(int, arrow.Field) bool { return false }).String())
	want := &table.Chunk{}
	if reader.Next() {
		want, err = table.Conform(reader.RecordBatch(), o.Schema)
		require.NoError(t, err)
	}
	require.EqualValues(t, want.Len, o.Layouts[0].Count)
	return want
}

func generate(t testing.TB, arguments ...string) {
	const python = "../../../build/env/bin/python"
	if _, err := os.Stat(python); err != nil {
		t.Skip("this needs pyarrow in build/env")
	}
	output, err := exec.CommandContext(t.Context(), python, append([]string{"testdata/generate.py"}, arguments...)...).CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestFixturesAgreeWithPyarrow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range fixtures {
		t.Run(name, func(t *testing.T) {
			o := openBytes(t, readFile(t, "testdata/"+name+".parquet"))
			want := o.reference(t, "testdata/"+name+".arrows")
			rows := int64(want.Len)
			for from := range rows {
				o.requireRows(t, want, from, from+1+random.Int64N(rows-from))
			}
			o.requireRows(t, want, 0, rows)
			if rows > 0 {
				formattest.Run(t, Format, "testdata/"+name+".parquet", format.Options{})
			}
		})
	}
}

func TestCorpusAgreesWithPyarrow(t *testing.T) {
	paths, _ := filepath.Glob(formattest.Corpus(t, "parquet") + "/*/*.parquet")
	hub, _ := filepath.Glob(formattest.Corpus(t, "hf") + "/*/data/*.parquet")
	paths = append(paths, hub...)
	require.NotEmpty(t, paths)
	out := t.TempDir()
	for i, path := range paths {
		paths[i] = filepath.Join(out, filepath.Base(filepath.Dir(filepath.Dir(path)))+"-"+filepath.Base(path))
		require.NoError(t, os.WriteFile(paths[i], readFile(t, path), 0o600))
	}
	generate(t, append([]string{"expect", out}, paths...)...)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			o := openBytes(t, readFile(t, path))
			want := o.reference(t, path+".arrows")
			rows := int64(want.Len)
			o.requireRows(t, want, 0, rows)
			o.requireRows(t, want, rows/3, rows*2/3)
		})
	}
}

func TestHuggingFaceFeatures(t *testing.T) {
	o := openBytes(t, readFile(t, "testdata/hub.parquet"))
	require.True(t, table.LabelField("label", []string{"cat", "dog"}).Equal(o.Schema.Field(1)))
	require.Equal(t, []int64{2, 1}, table.Shape(o.Schema.Field(2)))
	rows, faults, err := o.Rows(t.Context())
	require.NoError(t, err)
	require.Equal(t, formattest.Row{"image": formattest.Digest([]byte("one")), "label": int64(1), "grid": []any{[]any{int64(1)}, []any{int64(2)}}}, rows[0])
	require.Equal(t, formattest.Row{"image": nil, "label": int64(-1), "grid": nil}, rows[1])
	require.ErrorContains(t, faults[2], `only the path "3.jpg"`)
}

func TestShardsWithOtherColumns(t *testing.T) {
	memory := formattest.NewMemory(map[string][]byte{
		"a.PARQUET": readFile(t, "testdata/codecs.parquet"), "b.parquet": readFile(t, "testdata/int96.parquet"), "_SUCCESS": nil,
	})
	rows, err := formattest.Read(t.Context(), Format, memory.Listing(), format.Options{}, "text", "at")
	require.NoError(t, err)
	require.Len(t, rows, 104)
	require.Equal(t, formattest.Row{"text": "row 99", "at": nil}, rows[99])
	require.Nil(t, rows[100]["text"])
	require.NotNil(t, rows[100]["at"])
}

func TestDetect(t *testing.T) {
	data, photo := readFile(t, "testdata/hub.parquet"), []byte(strings.Repeat("x", 10000))
	for _, c := range []struct {
		files map[string][]byte
		want  bool
	}{
		{map[string][]byte{"part-0": data, "README.md": photo}, true},
		{map[string][]byte{"a.PARQUET": data[:100]}, true},
		{map[string][]byte{"a.csv": []byte("PAR1,PAR2\n1,2\n")}, false},
		{map[string][]byte{"labels.parquet": data, "1.jpg": photo, "2.jpg": photo}, false},
	} {
		got, err := detect(t.Context(), formattest.NewMemory(c.files).Listing())
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
}

func TestSmallChunksAreOneRequest(t *testing.T) {
	o := openBytes(t, readFile(t, "testdata/types.parquet"))
	require.EqualValues(t, 1, o.store.Requests.Swap(0))
	_, _, err := o.Rows(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 2, o.store.Requests.Load(), "one for each row group")
}

func TestFooterCacheIsBounded(t *testing.T) {
	data := readFile(t, "testdata/codecs.parquet")
	memory := formattest.NewMemory(map[string][]byte{"a": data, "b": data})
	objects, cache := memory.Listing().Objects, newFooterCache(1)
	for _, i := range []int{0, 0, 1, 1, 0} {
		_, err := cache.get(t.Context(), objects[i], 1<<20)
		require.NoError(t, err)
	}
	require.EqualValues(t, 3, memory.Requests.Load())
}
