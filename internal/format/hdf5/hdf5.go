// Package hdf5 reads HDF5 and netCDF-4 files. h5py says where their chunks lie, and the index keeps what it said.
package hdf5

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"headrace/internal/format"
	"headrace/internal/format/chunked"
	"headrace/internal/format/pagecache"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Format reads one file, or many as shards.
var Format = format.Format{Name: "hdf5", Detect: detect, Open: open, Settings: chunked.Settings}

var extensions = []string{".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4"}

// hasMagic also looks behind a user block, as far as the head reaches.
func hasMagic(head []byte) bool {
	return slices.ContainsFunc([]int{0, 512, 1024, 2048}, func(at int) bool {
		return bytes.HasPrefix(head[min(at, len(head)):], []byte("\x89HDF\r\n\x1a\n"))
	})
}

// detect leaves alone folders where such files lie among other data, as a model's weights do.
func detect(ctx context.Context, listing *source.Listing) (bool, error) {
	files := slices.DeleteFunc(slices.Clone(format.Data(listing)), func(o *store.Object) bool {
		return format.IsScript(o.Name) || format.HasExtension(o.Name, ".json", ".txt", ".csv")
	})
	unnamed := func(o *store.Object) bool { return !format.HasExtension(o.Name, extensions...) }
	if len(files) == 0 || listing.Inside != "" || len(files) > 1 && slices.ContainsFunc(files, unnamed) || format.Outweighed(listing, files) {
		return false, nil
	}
	head, err := listing.Head(ctx, files[0])
	return err == nil && (hasMagic(head) || format.HasExtension(files[0].Name, ".h5", ".hdf5") && !format.HasCompressedName(files[0].Name)), err
}

func open(_ context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	shardOf := func(file *store.Object) *format.Shard { return &format.Shard{Object: file, Counted: true} }
	return chunked.Open(listing, format.Pick(listing, extensions...), options, shardOf, h5py{pagecache.New[pageKey, []byte](pageCacheBytes)}.describe)
}

// noteVersion is that of the description, which helper.py writes and indexes keep.
const noteVersion = 1

func hasNoRows(d *description) bool { return d == nil || len(d.Shape) == 0 }

func (p h5py) describe(ctx context.Context, shard *format.Shard) (arrays []*chunked.Array, note []byte, err error) {
	if shard.Layout != nil {
		note = shard.Layout.Extra
	} else if note, err = p.ask(ctx, shard.Object, ask{}); err != nil {
		return nil, nil, err
	}
	var file struct {
		Version int
		Arrays  []*description
	}
	if err := json.Unmarshal(note, &file); err != nil || file.Version != noteVersion || slices.ContainsFunc(file.Arrays, hasNoRows) {
		return nil, nil, fmt.Errorf("%s: its index is damaged, or from a later Headrace: run `headrace index` again", shard.URL())
	}
	for _, d := range file.Arrays {
		arrays = append(arrays, d.array(p, shard.Object))
	}
	return arrays, note, nil
}
