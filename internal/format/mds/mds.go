// Package mds reads the shards of Mosaic Streaming.
package mds

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"headrace/internal/format"
	"headrace/internal/format/offsettable"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Format reads a folder with an index.json and .mds shards.
var Format = format.Format{Name: "mds", Detect: detect, Open: open, Settings: []string{hashSetting}}

type description struct {
	Format      string   `json:"format"`
	Version     int      `json:"version"`
	Samples     int64    `json:"samples"`
	Names       []string `json:"column_names"`
	Encodings   []string `json:"column_encodings"`
	Sizes       []int    `json:"column_sizes"`
	Compression string   `json:"compression"`
	Raw         file     `json:"raw_data"`
	Zip         *file    `json:"zip_data"`
}

type file struct {
	Basename string            `json:"basename"`
	Bytes    int64             `json:"bytes"`
	Hashes   map[string]string `json:"hashes"`
}

func isShard(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".mds") || strings.Contains(name, ".mds.")
}

func detect(ctx context.Context, listing *source.Listing) (bool, error) {
	found, err := offsettable.Detect(ctx, listing, isShard, func(head []byte) bool {
		return bytes.Contains(head, []byte(`"shards"`)) &&
			(bytes.Contains(head, []byte(`"column_encodings"`)) || bytes.Contains(head, []byte(`"raw_data"`)))
	})
	// Shards without their index are claimed too, so that Open can say what is missing.
	return found || slices.ContainsFunc(listing.Objects, func(o *store.Object) bool {
		return strings.Contains(o.Name, "shard.0") && isShard(o.Name) && !format.IsClutter(o.Name)
	}), err
}

func open(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	known, sums := schemas{}, sums{}
	check, err := strconv.ParseBool(cmp.Or(options.Settings[hashSetting], "true"))
	if err != nil {
		return nil, fmt.Errorf("the format option %s must be true or false", hashSetting)
	}
	reader, err := offsettable.Open(ctx, listing, options, isShard, func(indexes *offsettable.Indexes, index *store.Object) ([]*offsettable.Entry, error) {
		return entriesOf(ctx, indexes, index, known, sums)
	})
	if err != nil {
		return nil, err
	}
	if !check || len(sums) == 0 {
		return reader, nil
	}
	return newChecked(reader, sums), nil
}

func entriesOf(ctx context.Context, indexes *offsettable.Indexes, index *store.Object, known schemas, sums sums) ([]*offsettable.Entry, error) {
	shards, err := readIndex(ctx, index)
	if err != nil {
		return nil, err
	}
	objects, err := indexes.Resolve(ctx, index, len(shards), func(i int) []string {
		if shards[i].Zip == nil {
			return []string{shards[i].Raw.Basename}
		}
		return []string{shards[i].Raw.Basename, shards[i].Zip.Basename}
	})
	if err != nil {
		return nil, err
	}
	var entries []*offsettable.Entry
	for i, object := range objects {
		if object == nil {
			continue
		}
		shard := &shards[i]
		entry := &offsettable.Entry{Object: object, Index: index, Count: shard.Samples, Size: shard.Raw.Bytes}
		if entry.Columns, err = known.columns(shard); err != nil {
			return nil, fmt.Errorf("%s, for %s: %w", index.URL(), shard.Raw.Basename, err)
		}
		stored := shard.Raw
		if object.Name != offsettable.Beside(index, shard.Raw.Basename) {
			if stored = *shard.Zip; object.Size != shard.Zip.Bytes {
				return nil, fmt.Errorf("%s: %w", object.URL(), offsettable.Mismatch("bytes", object.Size, shard.Zip.Bytes))
			}
			if entry.Codec, err = offsettable.CodecNamed(shard.Compression, entry.Size); err != nil {
				return nil, fmt.Errorf("%s: %w", object.URL(), err)
			}
		}
		sums.add(object, stored.Hashes)
		entries = append(entries, entry)
	}
	return entries, nil
}

func readIndex(ctx context.Context, index *store.Object) ([]description, error) {
	var content struct {
		Shards []description `json:"shards"`
	}
	if err := offsettable.ReadIndex(ctx, index, &content); err != nil {
		return nil, err
	}
	if len(content.Shards) == 0 {
		return nil, fmt.Errorf("%s lists no shards: it is empty, or not from Mosaic Streaming", index.URL())
	}
	for _, shard := range content.Shards {
		if shard.Format != "mds" {
			return nil, fmt.Errorf("%s has Mosaic's %q shards, and only \"mds\" shards are read: write them with MDSWriter, "+
				"or name the data files with a glob, to read them as plain JSON Lines or CSV", index.URL(), shard.Format)
		}
		if shard.Version != 2 {
			return nil, fmt.Errorf("%s has shards of MDS version %d, and only version 2 is read", index.URL(), shard.Version)
		}
	}
	return content.Shards, nil
}
