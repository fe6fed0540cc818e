package index

import (
	"context"

	"headrace/internal/format"
	"headrace/internal/source"
)

// Written gives shards the layouts that their writer knows, in place of a Scan whose Output is this folder.
func (x *Index) Written(ctx context.Context, folder source.Folder, layouts map[*format.Shard]*format.Layout) error {
	known := New(writtenReader{layouts}, x.variant)
	err := known.Scan(ctx, Build{Output: &folder, Progress: func(int64, int64) {}, Notify: func(string) {}})
	for shard, r := range known.records {
		x.records[shard] = r
	}
	x.pagesSize += known.pagesSize
	return err
}

type writtenReader struct {
	layouts map[*format.Shard]*format.Layout
}

func (r writtenReader) Shards() (shards []*format.Shard) {
	for shard := range r.layouts {
		shards = append(shards, shard)
	}
	return shards
}

func (r writtenReader) Scan(_ context.Context, shard *format.Shard) (*format.Layout, error) {
	return r.layouts[shard], nil
}
