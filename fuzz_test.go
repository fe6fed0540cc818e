package headrace_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"headrace"
	"headrace/internal/catalog/dataset"
	"headrace/internal/transform/pointer"
	"headrace/internal/transform/summary"
)

// These targets cover the parsers that take several files, or a dataset, to reach. Those of one file lie with their format.

type folder map[string]string

const (
	rows = `{"n": 1, "x": 2.5, "s": "a", "l": [1, 2], "o": {"k": "v"}}` + "\n" + `{"n": null, "x": -1, "s": "b", "l": [], "o": {}}` + "\n"
	zarr = `{"zarr_format": 3, "node_type": "array", "shape": [2, 2], "data_type": "uint8", "fill_value": 0, "chunk_key_encoding": "default",
		"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2, 2]}}, "codecs": [%s]}`
)

// layouts have the rest of a description, and its folder.
var layouts = []struct {
	describe string
	files    folder
}{
	{"", folder{".zarray": `{"zarr_format": 2, "shape": [3, 2], "chunks": [2, 2], "dtype": "<i2", "order": "F", "fill_value": 7,
		"compressor": null, "filters": [{"id": "shuffle", "elementsize": 2}]}`, "0.0": "12345678"}},
	{"", folder{"zarr.json": fmt.Sprintf(zarr, `{"name": "transpose", "configuration": {"order": [1, 0]}}, "bytes"`), "c/0/0": "1234"}},
	{"", folder{
		"zarr.json": fmt.Sprintf(zarr, `{"name": "sharding_indexed", "configuration": {"chunk_shape": [2, 2], "codecs": ["bytes"], "index_codecs": ["bytes"]}}`),
		"c/0/0":     "1234" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x04\x00\x00\x00\x00\x00\x00\x00",
	}},
	{"format: coco", folder{"a.jpg": "a", "instances_train.json": `{"images": [{"id": 1, "file_name": "a.jpg", "width": 4, "height": 4}],
		"annotations": [{"image_id": 1, "category_id": 2, "bbox": [0, 0, 1, 1], "keypoints": [1, 1, 2], "area": 1, "iscrowd": 0}],
		"categories": [{"id": 2, "name": "cat", "keypoints": ["eye"]}]}`}},
	{"format: yolo", folder{
		"data.yaml": "{train: images/train, names: {0: cat}, kpt_shape: [1, 3], flip_idx: [0]}", "images/train/a.jpg": "a", "labels/train/a.txt": "0 .5 .5 .2 .2 .5 .5 2\n",
	}},
	{"format: librispeech", folder{"1/2/1-2.trans.txt": "1-2-0 A WORD\n", "1/2/1-2-0.flac": "a"}},
	{"format: text", folder{"a.txt": "\xff\xfea\x00\r\x00\n\x00b\x00"}},
	{"", folder{
		"a.wav": "RIFF\x28\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x80\x3e\x00\x00\x02\x00\x10\x00data\x04\x00\x00\x001234",
		"b.wav": "\x00\x00\x00\x08ftyp\x00\x00\x00\x24moov\x00\x00\x00\x1cmvhd" + strings.Repeat("\x00\x00\x00\x01", 5),
		"c.wav": "\x1a\x45\xdf\xa3\x80\x18\x53\x80\x67\x8c\x15\x49\xa9\x66\x87\x44\x89\x84\x44\x7a\x00\x00",
		"d.wav": "OggS" + strings.Repeat("\x00", 22) + "\x01\x13OpusHead\x01\x01\x00\x00\x80\xbb\x00\x00\x00\x00\x00",
		"e.wav": "fLaC\x80\x00\x00\x22" + strings.Repeat("\x00", 10) + "\x03\xe8\x00\xf0\x00\x00\x3e\x80",
		"f.wav": "ID3\x04\x00\x00\x00\x00\x00\x00\xff\xfb\x90\x00" + strings.Repeat("\x00", 32) + "Xing\x00\x00\x00\x01\x00\x00\x00\x26",
		"g.wav": "\x5c\x01\x00\x00" + strings.Repeat("\x02\x00", 170) + "n+1\x00",
	}},
	{"", stored("pack-v1/webdataset")},
	{"", stored("pack-v1/parquet")},
}

func stored(name string) folder {
	files, root := folder{}, os.DirFS("tests/stored/"+name)
	_ = fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, _ error) error { // a seed that lacks a file fails
		if data, err := fs.ReadFile(root, path); err == nil {
			files[path] = string(data)
		}
		return nil
	})
	return files
}

// write returns where the files lie, or skips names that no file can have.
func (files folder) write(t *testing.T) string {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	tree, path := fstest.MapFS{}, t.TempDir()
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	if os.CopyFS(path, tree) != nil {
		t.Skip()
	}
	return path
}

// firstBatches returns the state after them.
func firstBatches(ctx context.Context, description string, state []byte) ([]byte, error) {
	d, err := headrace.OpenDescription(ctx, headrace.Options{}, []byte(description))
	if err != nil {
		return nil, err
	}
	l, err := headrace.NewLoader(ctx, d, headrace.LoaderOptions{BatchSize: 4, Shuffle: true})
	if err == nil && state != nil {
		err = l.Restore(ctx, state)
	}
	if err != nil {
		return nil, err
	}
	count := 0
	for _, err = range l.Batches(ctx) {
		if count++; err != nil {
			return nil, err
		} else if count == 2 {
			break
		}
	}
	return l.State()
}

// settle requires that a seed is read. Anything else may be refused, though not by a panic that was caught.
func settle(t *testing.T, isSeed bool, err error) {
	if isSeed {
		require.NoError(t, err)
	}
	require.NotRegexp(t, "runtime error|interface conversion|a bug in Headrace", fmt.Sprint(err))
}

func FuzzOneFileOfAFolder(f *testing.F) {
	for i, layout := range layouts {
		for j, name := range slices.Sorted(maps.Keys(layout.files)) {
			f.Add(uint8(i), uint8(j), layout.files[name])
		}
	}
	f.Fuzz(func(t *testing.T, i, j uint8, content string) {
		layout := layouts[int(i)%len(layouts)]
		files := maps.Clone(layout.files)
		name := slices.Sorted(maps.Keys(files))[int(j)%len(files)]
		files[name] = content
		path := files.write(t)
		_, err := firstBatches(t.Context(), fmt.Sprintf("source: %q\n%s", path, layout.describe), nil)
		if d, failed := dataset.Open(t.Context(), dataset.Options{Sources: []string{path}}); failed == nil {
			_, failed = summary.Of(t.Context(), d, 4)
			err = cmp.Or(err, failed)
		}
		settle(t, content == layout.files[name], err)
	})
}

// fuzzText fuzzes one text, from which build gives a folder and the rest of its description.
func fuzzText(f *testing.F, build func(text string) (folder, map[string]any), seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files, rest := build(text)
		path := files.write(t)
		rest["source"] = path + cmp.Or(rest["source"], any("")).(string)
		description, _ := json.Marshal(rest)
		_, err := firstBatches(t.Context(), string(description), nil)
		settle(t, slices.Contains(seeds, text), err)
	})
}

func FuzzSQL(f *testing.F) {
	fuzzText(f, func(sql string) (folder, map[string]any) {
		return folder{"a.jsonl": rows}, map[string]any{"views": []any{map[string]string{"filter": sql}}}
	}, `n + 1 between 0 and 2.5e1 or x % 2 in (1, -1) and not s like '_%'`, `case when n is null then len(l) else l[1] end >= abs(-1)`,
		`o.k = 'v' or cast("n" as varchar) || upper(s) <> '' or date '2020-01-02' < '2021-01-01'::date`)
}

func FuzzPartitionFolders(f *testing.F) {
	fuzzText(f, func(name string) (folder, map[string]any) {
		return folder{"year=2020/day=2020-01-02/a.jsonl": rows, name + "/a.jsonl": rows}, map[string]any{}
	}, "year=-1/day=a%20b", "year=__HIVE_DEFAULT_PARTITION__/day=2021-03-04")
}

func FuzzPathPattern(f *testing.F) {
	fuzzText(f, func(pattern string) (folder, map[string]any) {
		return folder{"cat/1.jpg": "a", "cat/10.jpg": "b", "cat/1.png": "c"}, map[string]any{"format_options": map[string]string{"pattern": pattern}}
	}, "{label}/*.jpg", `{"frames": ["{clip}/*.jpg"], "mask": "{clip}/**/1.png"}`)
}

func FuzzPathTemplate(f *testing.F) {
	fuzzText(f, func(template string) (folder, map[string]any) {
		view := map[string]any{"files": map[string]string{"file": "files/" + template}}
		return folder{"a.jsonl": `{"n": 1, "s": "a"}`, "files/{a}-001": "a"}, map[string]any{"source": "/a.jsonl", "views": []any{view}}
	}, "{{{s}}}-{n:03d}")
}

func FuzzState(f *testing.F) {
	f.Setenv("XDG_CACHE_HOME", f.TempDir())
	const indexed, coarse = "{source: tests/stored/v1/indexed}", "{source: tests/stored/v1/coarse}"
	descriptions := []string{indexed, coarse, "{source: tests/stored/v1/indexed, index: false}", "mix: [" + indexed + ", " + coarse + "]"}
	seeds := map[[2]string]bool{}
	add := func(i int, state []byte) {
		f.Add(uint8(i), string(state))
		seeds[[2]string{descriptions[i], string(state)}] = true
	}
	for i, description := range descriptions {
		state, err := firstBatches(f.Context(), description, nil)
		require.NoError(f, err)
		add(i, state)
	}
	for i, name := range []string{"indexed", "coarse", "sequential"} {
		var saved struct{ State json.RawMessage }
		text, err := os.ReadFile("tests/stored/v1/" + name + ".json")
		require.NoError(f, cmp.Or(err, json.Unmarshal(text, &saved)))
		add(i, saved.State)
	}
	f.Fuzz(func(t *testing.T, i uint8, state string) {
		description := descriptions[int(i)%len(descriptions)]
		_, err := firstBatches(t.Context(), description, []byte(state))
		settle(t, seeds[[2]string{description, state}], err)
	})
}

func FuzzPointer(f *testing.F) {
	f.Setenv("XDG_CACHE_HOME", f.TempDir())
	d, err := dataset.Open(f.Context(), dataset.Options{Sources: []string{"tests/stored/v1/indexed"}})
	require.NoError(f, err)
	f.Add(make([]byte, 32), int64(0))
	f.Add(append(make([]byte, 32), "a.jpg"...), int64(-1))
	f.Fuzz(func(t *testing.T, target []byte, at int64) {
		require.Error(t, pointer.Read(t.Context(), d, target, make([]byte, 4), at), "its stamp is of no object")
	})
}
