package index

import (
	"cmp"
	"context"
	"slices"

	"headrace/internal/format"
)

// ScanPart saves the records of one of several parts of the missing shards, for a later Scan to find in build.Output.
// Processes that have the same listing cut the same parts, of about equal bytes.
func (x *Index) ScanPart(ctx context.Context, build Build, part, parts int) error {
	missing := x.Missing()
	slices.SortStableFunc(missing, func(a, b *format.Shard) int { return cmp.Compare(Size(b), Size(a)) })
	own := partReader{Reader: x.reader}
	for i := part; i < len(missing); i += parts {
		own.shards = append(own.shards, missing[i])
	}
	return New(own, x.variant).Scan(ctx, build)
}

type partReader struct {
	format.Reader
	shards []*format.Shard
}

func (r partReader) Shards() []*format.Shard { return r.shards }

// Private reports that opening the data on another machine would read whole shards, as no manifest has their records.
func (x *Index) Private() bool {
	for shard, r := range x.records {
		if !shard.Counted && (x.folder == nil || r.folder == nil || r.folder.Prefix != x.folder.Prefix) {
			return true
		}
	}
	return false
}
