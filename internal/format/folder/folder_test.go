package folder

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/table"
)

var byFolder = format.Options{Settings: map[string]string{"sample": "folder"}}

// named makes files that hold their own names.
func named(names ...string) *formattest.Memory {
	files := map[string][]byte{}
	for _, name := range names {
		files[name] = []byte(name)
	}
	return formattest.NewMemory(files)
}

func digest(text string) string { return formattest.Digest([]byte(text)) }

func TestConformance(t *testing.T) {
	root := t.TempDir()
	for i := range 120 {
		path := filepath.Join(root, fmt.Sprintf("class%d/series%d/%d.dcm", i%3, i%7, i))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(path[:i%len(path)]), 0o644))
	}
	formattest.Run(t, Format, root, format.Options{})
	formattest.Run(t, Format, root, byFolder)
}

func TestCorpus(t *testing.T) {
	for _, name := range []string{"dicom", "nifti", "images"} {
		root := formattest.Corpus(t, name)
		formattest.Run(t, Format, root, format.Options{})
		rows := formattest.Rows(t, Format, root, format.Options{})
		require.Len(t, rows, len(formattest.List(t, root).Objects))
		for _, row := range rows {
			data, err := os.ReadFile(filepath.Join(root, row[table.Key].(string)))
			require.NoError(t, err)
			require.Equal(t, formattest.Digest(data), row["data"])
		}
	}
}

func TestLabels(t *testing.T) {
	for _, c := range []struct {
		names   []string
		split   string
		classes []string
		labels  []any
	}{
		{[]string{"dog/1", "cat/1", "cat/2", "README.md", "cat/.DS_Store"}, "", []string{"cat", "dog"}, []any{0, 0, 1}},
		{[]string{"root/n1/images/1", "root/n2/images/1"}, "", []string{"n1", "n2"}, []any{0, 1}},
		{[]string{"bus/1", "train/1"}, "", []string{"bus", "train"}, []any{0, 1}},
		{[]string{"train/a/1", "train/b/1", "train/c/1", "val/a/1", "val/c/1", "test/images/1"}, "val", []string{"a", "b", "c"}, []any{0, 2}},
		{[]string{"train/a/1", "train/b/1", "val/a/1"}, "all", []string{"a", "b"}, []any{0, 1, 0}},
		{[]string{"train/a/1", "train/b/1", "test/1"}, "test", nil, []any{nil}},
		{[]string{"cat/1", "cat/2"}, "", nil, []any{nil, nil}},
		{[]string{"cat/1", "dog/old/1"}, "", nil, []any{nil, nil}},
	} {
		dataset, err := formattest.Open(t.Context(), Format, named(c.names...).Listing(), format.Options{Split: c.split})
		require.NoError(t, err)
		rows, _, err := dataset.Rows(t.Context())
		require.NoError(t, err)
		require.Len(t, rows, len(c.labels), c.names)
		for i, row := range rows {
			require.EqualValues(t, c.labels[i], row["label"], c.names)
			require.Equal(t, digest(row[table.Key].(string)), row["data"])
		}
		if fields, ok := dataset.Schema.FieldsByName("label"); ok || c.classes != nil {
			require.Equal(t, []arrow.Field{table.LabelField("label", c.classes)}, fields)
		}
	}
}

func TestAFolderAsASample(t *testing.T) {
	memory := named("DICOMDIR", "ill/p1/IM2", "ill/p1/IM1", "well/p2/IM1")
	rows, err := formattest.Read(t.Context(), Format, memory.Listing(), byFolder)
	require.NoError(t, err)
	require.Equal(t, []formattest.Row{
		{table.Key: "ill/p1", "label": int64(0), "names": []any{"IM1", "IM2"}, "data": []any{digest("ill/p1/IM1"), digest("ill/p1/IM2")}},
		{table.Key: "well/p2", "label": int64(1), "names": []any{"IM1"}, "data": []any{digest("well/p2/IM1")}},
	}, rows)

	rows, err = formattest.Read(t.Context(), Format, named("s/a", "s/inner/b", "s/z").Listing(), byFolder, "names")
	require.NoError(t, err)
	require.Equal(t, []formattest.Row{{table.Key: "s", "names": []any{"a", "z"}}, {table.Key: "s/inner", "names": []any{"b"}}}, rows)
}

func TestLabelsCostNoRequests(t *testing.T) {
	memory := named("a/1", "b/1")
	rows, err := formattest.Read(t.Context(), Format, memory.Listing(), format.Options{}, "label")
	require.NoError(t, err)
	require.Len(t, rows, 2)
	require.Zero(t, memory.Requests.Load())
}

func TestRefusals(t *testing.T) {
	splits := named("data/train/1", "data/val/1")
	pointer := formattest.NewMemory(map[string][]byte{"a.jpg": []byte("version https://git-lfs.github.com/spec/v1\n")})
	for _, c := range []struct {
		memory  *formattest.Memory
		options format.Options
		want    string
	}{
		{splits, format.Options{}, "train, val are splits: choose one with split="},
		{splits, format.Options{Split: "test"}, "the folders are train, val"},
		{splits, format.Options{Settings: map[string]string{"sample": "x"}}, "file, stem or folder"},
		{named("README.md"), format.Options{}, "no data files"},
		{pointer, format.Options{}, "a.jpg at byte 0: this is a Git LFS pointer"},
	} {
		_, err := formattest.Read(t.Context(), Format, c.memory.Listing(), c.options)
		require.ErrorContains(t, err, c.want)
	}
}

func TestExtraColumns(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{table.Field("score", arrow.PrimitiveTypes.Int64)}, nil)
	extra := table.Build(schema, 2, func(row int, out *table.Rows) error {
		out.Builder(0).(*array.Int64Builder).Append(int64(10 + row))
		return nil
	})
	reader := NewReader(named("a", "b").Listing("b", "a").Objects, table.Field("image", arrow.BinaryTypes.LargeBinary), schema, extra)
	layout := reader.Shards()[0].Layout
	dataset := formattest.Dataset{Reader: reader, Layouts: []*format.Layout{layout}, Schema: layout.Schema}
	rows, _, err := dataset.Rows(t.Context())
	require.NoError(t, err)
	require.Equal(t, []formattest.Row{
		{table.Key: "b", "image": digest("b"), "score": int64(10)},
		{table.Key: "a", "image": digest("a"), "score": int64(11)},
	}, rows)
}

func BenchmarkOpenAMillionFiles(b *testing.B) {
	names := make([]string, 1_000_000)
	for i := range names {
		names[i] = fmt.Sprintf("n%08d/%d.JPEG", i/1000, i)
	}
	b.ReportAllocs()
	for b.Loop() {
		rule, err := NewRule(names, format.Options{})
		require.NoError(b, err)
		rule.Plan(names)
	}
}
