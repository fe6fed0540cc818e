package metadata

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"headrace/internal/base/jsontree"
	"headrace/internal/catalog/dataset"
	"headrace/internal/table"
)

func writeShard(t *testing.T, path string, samples, size int) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for i := range samples {
		for _, member := range [][2]string{{"bin", strings.Repeat("x", size)}, {"json", fmt.Sprintf(`{"n": %d}`, i)}} {
			require.NoError(t, writer.WriteHeader(&tar.Header{Name: fmt.Sprintf("%d.%s", i, member[0]), Size: int64(len(member[1]))}))
			_, err := writer.Write([]byte(member[1]))
			require.NoError(t, err)
		}
	}
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(path, archive.Bytes(), 0o666))
}

func TestAnInterruptedBuildGoesOn(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	folder := t.TempDir()
	for i := range 3 {
		writeShard(t, filepath.Join(folder, fmt.Sprintf("shard-%d.tar", i)), 100, 1000)
	}
	d, err := dataset.Open(t.Context(), dataset.Options{Sources: []string{folder}})
	require.NoError(t, err)
	j, err := newJob(t.Context(), d)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(j.folder, 0o700))
	pieces, err := j.readPieces(t.Context(), func(int64, int64) {})
	require.NoError(t, err)
	require.NoError(t, os.Truncate(pieces[1].path, 100))

	before := d.Source.Counters.Bytes.Load()
	path, err := Path(t.Context(), d, nil)
	require.NoError(t, err)
	require.InDelta(t, d.Bytes/3, d.Source.Counters.Bytes.Load()-before, 2048)
	rows, err := rowsOf(path)
	require.NoError(t, err)
	require.EqualValues(t, 300, rows)
}

func TestASparedDatasetKeepsItsWholeTable(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	path := filepath.Join(t.TempDir(), "a.tar")
	writeShard(t, path, 4, 1<<20)
	var tables []string
	for column, small := range map[string]bool{"json": true, "bin": false} {
		d, err := dataset.Open(t.Context(), dataset.Options{Sources: []string{path}, Columns: []string{column}})
		require.NoError(t, err)
		offsets, err := d.Locate(t.Context(), d.Shards[0], 0, 4)
		require.NoError(t, err)
		require.Equal(t, small, offsets[4]-offsets[0] < 1<<20)
		table, err := Path(t.Context(), d, nil)
		require.NoError(t, err)
		tables = append(tables, table)
	}
	require.Equal(t, tables[0], tables[1])
}

// FuzzJSON requires that valid JSON parses, and that any two values fit the shape that they make together.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1, 2.5, null], "b": {"c": "\u00e9"}}`, `{"b": {"C": 1}, "a": [[]], "a": NaN}`)
	f.Add(`[9007199254740993, -0, 1e999]`, ` [true, {"": 1}] `)
	f.Add(`{"a": 1,}`, `"\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		var joined shape
		var values []*jsontree.Value
		for _, text := range []string{a, b} {
			parsed, ok := new(jsontree.Parser).Parse(text)
			require.True(t, ok || !json.Valid([]byte(text)))
			if !ok || !utf8.ValidString(text) {
				return
			}
			var own shape
			own.note(parsed, 0)
			joined.merge(&own)
			values = append(values, parsed)
		}
		builder := array.NewBuilder(table.Allocator, joined.dataType())
		for _, parsed := range values {
			joined.append(builder, parsed)
		}
		built := builder.NewArray()
		require.NoError(t, array.ValidateFull(built))
		require.Equal(t, 2, built.Len())
	})
}
