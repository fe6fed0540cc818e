package huggingface

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/arrowipc"
	"headrace/internal/format/csv"
	"headrace/internal/format/folder"
	"headrace/internal/format/formattest"
	"headrace/internal/format/jsonl"
	"headrace/internal/format/parquet"
	"headrace/internal/format/tar"
	"headrace/internal/source"
	"headrace/internal/table"
)

func openPlain(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	for _, f := range []format.Format{parquet.Format, arrowipc.Format, tar.Format, jsonl.Format, csv.Format, folder.Format} {
		if found, err := f.Detect(ctx, listing); err != nil {
			return nil, err
		} else if found {
			return f.Open(ctx, listing, options)
		}
	}
	return nil, errors.New("no format")
}

var hub = New(openPlain)

func memory(files map[string]string) *formattest.Memory {
	data := map[string][]byte{}
	for name, text := range files {
		data[name] = []byte(text)
	}
	return formattest.NewMemory(data)
}

func column(t *testing.T, listing *source.Listing, options format.Options, name string) (values []any) {
	t.Helper()
	rows, err := formattest.Read(t.Context(), hub, listing, options)
	require.NoError(t, err)
	for _, row := range rows {
		values = append(values, row[name])
	}
	return values
}

// Each expected file is called folder.config.split.jsonl.
func TestAgreesWithDatasets(t *testing.T) {
	expected, err := filepath.Glob("testdata/expected/*")
	require.NoError(t, err)
	require.NotEmpty(t, expected)
	for _, path := range expected {
		t.Run(filepath.Base(path), func(t *testing.T) {
			parts := strings.Split(filepath.Base(path), ".")
			options := format.Options{Name: parts[1], Split: parts[2]}
			formattest.Expect(t, hub, "testdata/"+parts[0], options, path)
			formattest.Run(t, hub, "testdata/"+parts[0], options)
		})
	}
}

func TestClassNames(t *testing.T) {
	for _, c := range []struct{ folder, split, want string }{
		{"saved", "", `["cat","dog"]`}, {"hub", "holdout", `["bad","good"]`}, {"classes", "val", `["ant","bee","cow"]`},
	} {
		d, err := formattest.Open(t.Context(), hub, formattest.List(t, "testdata/"+c.folder), format.Options{Split: c.split})
		require.NoError(t, err)
		layouts := d.Layouts
		if streamer, ok := format.As[format.Streamer](d.Reader); ok {
			probed, err := streamer.Probe(t.Context(), d.Reader.Shards()[0])
			require.NoError(t, err)
			layouts = append(layouts, probed)
		}
		for _, layout := range layouts {
			classes, _ := layout.Schema.Field(table.Positions(layout.Schema)["label"]).Metadata.GetValue(table.ClassesKey)
			require.Equal(t, c.want, classes, c.folder)
		}
	}
}

func TestFeaturesFromDatasetInfo(t *testing.T) {
	d, err := formattest.Open(t.Context(), hub, memory(map[string]string{
		"rows.csv": "label,kind\n1,dog\n",
		infoName:   `{"features": {"label": {"_type": "ClassLabel", "names": ["a", "b"]}, "kind": {"_type": "ClassLabel", "names": ["dog"]}}}`,
	}).Listing(), format.Options{})
	require.NoError(t, err)
	require.Equal(t, table.LabelField("label", []string{"a", "b"}), d.Schema.Field(0))
	rows, _, err := d.Rows(t.Context())
	require.NoError(t, err)
	require.Equal(t, []formattest.Row{{"label": int64(1), "kind": "dog"}}, rows)
}

func TestSavedFollowsItsState(t *testing.T) {
	files := formattest.Files(t, "testdata/saved")
	files["cache-1.arrow"] = files["data-00000-of-00002.arrow"]
	files[stateName] = []byte(`{"_split": "test", "_data_files": [{"filename": "data-00001-of-00002.arrow"}, {"filename": "data-00000-of-00002.arrow"}]}`)
	reader, err := hub.Open(t.Context(), formattest.NewMemory(files).Listing(), format.Options{})
	require.NoError(t, err)
	require.Equal(t, "test", reader.(format.Splitter).Split())
	require.Len(t, reader.Shards(), 2)
	require.Equal(t, "data-00001-of-00002.arrow", reader.Shards()[0].Object.Name)

	nested := map[string][]byte{}
	for name, data := range formattest.Files(t, "testdata/dict") {
		nested["en/"+name], nested["fr/"+name] = data, data
	}
	require.Len(t, column(t, formattest.NewMemory(nested).Listing(), format.Options{Name: "fr", Split: "train+extra"}, "label"), 4)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		folder  string
		options format.Options
		changes map[string]string // an empty file is removed
		want    string
	}{
		{"dict", format.Options{}, nil, "several splits (train, extra): choose one with split="},
		{"dict", format.Options{Split: "test"}, nil, `no split "test": the splits are train, extra`},
		{"dict", format.Options{Split: "train[:10%]"}, nil, "is a slice"},
		{"dict", format.Options{Split: "extra"}, map[string]string{"extra/state.json": ""}, "lacks state.json"},
		{"saved", format.Options{Name: "en"}, nil, `no configuration "en"`},
		{"saved", format.Options{}, map[string]string{"data-00001-of-00002.arrow": ""}, `"data-00001-of-00002.arrow", which is missing`},
		{"saved", format.Options{}, map[string]string{stateName: `{"_data`}, "state.json cannot be parsed"},
		{"hub", format.Options{Name: "x"}, nil, "the configurations are reviews, pairs, lines"},
		{"hub", format.Options{Split: "holdout"}, map[string]string{"reviews/c-0.parquet": ""}, "in reviews/c-0.parquet, and no file matches"},
		{"hub", format.Options{}, map[string]string{"README.md": "---\nconfigs:\n- config_name: a\n- config_name: b\n---\n"}, "several configurations (a, b)"},
		{"hub", format.Options{}, map[string]string{"README.md": "---\nconfigs: [\n---\n"}, "README.md cannot be parsed"},
		{"hub", format.Options{}, map[string]string{"README.md": "---\nconfigs:\n- config_name: a\n  field: data\n---\n"}, `with "field"`},
		{"classes", format.Options{Name: "en"}, nil, "has no configurations"},
		{"captions", format.Options{Split: "train"}, map[string]string{"train/a.png": ""}, "train/metadata.csv names train/a.png, which is missing"},
		{"captions", format.Options{Split: "test"}, map[string]string{"test/c.png": "version https://git-lfs.github.com/spec/v1"}, "Git LFS pointer"},
		{"table", format.Options{}, map[string]string{"metadata.csv": "file_name\na.png\n"}, "keep one kind"},
		{"table", format.Options{}, map[string]string{"metadata.parquet": "", "metadata.csv": "file_name,n\nx/a.png,1\n"}, "names no file"},
		{"table", format.Options{}, map[string]string{"metadata.parquet": "", "metadata.csv": "file_name,image\na.png,1\n"}, "rename one"},
	} {
		files := formattest.Files(t, "testdata/"+c.folder)
		for name, text := range c.changes {
			if files[name] = []byte(text); text == "" {
				delete(files, name)
			}
		}
		_, err := formattest.Read(t.Context(), hub, formattest.NewMemory(files).Listing(), c.options)
		require.ErrorContains(t, err, c.want)
	}
}

func TestNamedFilesMaySpanSplits(t *testing.T) {
	listing := memory(map[string]string{"train.csv": "n;m\n1;1\n", "test.csv": "n;m\n2;2\n"}).Listing("train.csv", "test.csv")
	found, err := hub.Detect(t.Context(), listing)
	require.NoError(t, err)
	require.False(t, found)
	require.Equal(t, []any{int64(1), int64(2)}, column(t, listing, format.Options{}, "n"))
	require.Equal(t, []any{"2;2"}, column(t, listing, format.Options{Split: "test", Settings: map[string]string{"delimiter": ","}}, "n;m"))
}

func TestMetadataAboveTheSplits(t *testing.T) {
	files := memory(map[string]string{
		"metadata.csv": "file_name,n\ntest/c.wav,3\n./train/b.wav,2\ntrain\\a.wav,1\n", "train/a.wav": "a", "train/b.wav": "b", "test/c.wav": "c",
	})
	require.Equal(t, []any{formattest.Digest([]byte("b")), formattest.Digest([]byte("a"))}, column(t, files.Listing(), format.Options{Split: "train"}, "audio"))
	require.Equal(t, []any{"test/c.wav", "train/b.wav", "train/a.wav"}, column(t, files.Listing(), format.Options{Split: "all"}, table.Key))
}

func TestLabelsMeanTheSameInEverySplit(t *testing.T) {
	for _, extension := range []string{".jpg", ".dcm"} {
		files := map[string]string{}
		for _, name := range strings.Fields("train/a/1 train/b/1 train/train/1 val/b/1 val/train/1 test/1") {
			files[name+extension] = "\x00\x01"
		}
		listing := memory(files).Listing()
		require.Equal(t, []any{int64(1), int64(2)}, column(t, listing, format.Options{Split: "validation"}, "label"), extension)
		require.Equal(t, []any{nil}, column(t, listing, format.Options{Split: "test"}, "label"), extension)
		require.Len(t, column(t, listing, format.Options{Split: "train+val"}, "label"), 5, extension)
	}
}

func TestDiscovery(t *testing.T) {
	for names, want := range map[string]map[string]int{
		"data/foo-00000-of-00002.parquet data/foo-00001-of-00002.parquet data/bar-00000-of-00001-1a.parquet": {"foo": 2, "bar": 1},
		"en/train-00000-of-00001.parquet en/test_a-00000-of-00001.parquet en/test_b-00000-of-00001.parquet":  {"train": 1, "test_a": 1, "test_b": 1},
		"x-train-00000-of-00001.arrow x-test.arrow cache-0123456789abcdef.arrow dataset_info.json":           {"train": 1, "test": 1},

		"train-0.tar train-1.tar val-0.tar README.md":          {"train": 2, "validation": 1},
		"Train2017/1.jpg val2017/1.jpg annotations/a.json":     {"train": 1, "validation": 1},
		"train.csv test.csv sample_submission.csv":             {"train": 1, "test": 1},
		"train/a.tar eval/a.tar test/a.tar":                    {"train": 1, "eval": 1, "test": 1},
		"eval_set/train/a.csv eval_set/test/a.csv":             {"train": 1, "test": 1},
		"train/train.csv train/dev.csv":                        {"train": 1, "validation": 1},
		"test/a.csv test/b.csv":                                {"test": 2},
		"retrieval.csv contest.csv":                            nil,
		"plane/1.jpg train/1.jpg":                              nil,
		"a/1.jpg b/1.jpg c/1.jpg test/1.jpg train/1.jpg":       nil,
		"train.csv images/1.jpg":                               nil,
		"train-0.tar extra-0.tar":                              {"train": 1, "extra": 1},
		"a-00000-of-00001.parquet b-00000-of-00001.parquet":    nil,
		"metadata.csv 1.jpg dataset_info.json README.md 2.jpg": nil,
	} {
		files := map[string]string{}
		for name := range strings.FieldsSeq(names) {
			files[name] = "--- [x"
		}
		listing, got := memory(files).Listing(), map[string]int{}
		for _, s := range format.Discover(dataFiles(listing), "").Splits {
			got[s.Name] = len(s.Files)
		}
		require.True(t, maps.Equal(want, got), "%s gives %v", names, got)
		found, err := hub.Detect(t.Context(), listing)
		require.NoError(t, err)
		require.Equal(t, want != nil, found, names)
	}
}

func TestCorpus(t *testing.T) {
	root := formattest.Corpus(t, "hf")
	digest := func(name string) string {
		data, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		return formattest.Digest(data)
	}
	for _, c := range []struct {
		folder, split string
		rows          int
		last          formattest.Row
	}{
		{"hub-ner", "train", 152, formattest.Row{"id": int64(338111)}},
		{"hub-ner", "validation", 32, formattest.Row{"tokens": []any{"Andreas", "“", "aantonop", "”", "Antonopoulos"}}},
		{"hub-ner", "test", 34, formattest.Row{"id": int64(338177)}},
		{"hub-translation", "", 2000, formattest.Row{"translation": map[string]any{"en": "Blog Protocol:", "gu": "બ્લૉગ પ્રોટોકોલ:"}}},
		{"imagefolder", "", 2, formattest.Row{"image": digest("imagefolder/2.jpg"), "rating": int64(3)}},
		{"audiofolder", "", 2, formattest.Row{"audio": digest("audiofolder/2.wav"), "text": "small cat", "age": int64(3)}},
	} {
		t.Run(c.folder, func(t *testing.T) {
			path, options := filepath.Join(root, c.folder), format.Options{Split: c.split}
			rows := formattest.Rows(t, hub, path, options)
			require.Len(t, rows, c.rows)
			require.Subset(t, rows[c.rows-1], c.last)
			formattest.Run(t, hub, path, options)
		})
	}
}

func FuzzCard(f *testing.F) {
	files := formattest.Files(f, "testdata/hub")
	f.Add(files["README.md"], "reviews")
	f.Add(files["README.md"], "pairs")
	f.Fuzz(func(t *testing.T, card []byte, name string) {
		changed := maps.Clone(files)
		changed["README.md"] = card
		formattest.Exercise(t, hub, formattest.NewMemory(changed).Listing(), format.Options{Name: name, Split: format.Train})
	})
}
