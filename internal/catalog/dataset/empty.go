package dataset

import (
	"path"
	"slices"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// checkEmpty refuses a shard of no bytes among others, which formats without a header would read as no samples.
// Spark writes such files, and then _SUCCESS, but its compressed ones are never empty.
func (d *Dataset) checkEmpty(listing *source.Listing) error {
	bySpark := slices.ContainsFunc(listing.Objects, func(o *store.Object) bool { return path.Base(o.Name) == "_SUCCESS" })
	for _, shard := range d.Shards {
		if shard.Object == nil || shard.Object.Size != 0 || shard.Counted || shard.Layout != nil ||
			(bySpark || len(d.Shards) == 1) && !format.HasCompressedName(shard.Object.Name) {
			continue
		}
		damage := format.At(shard.Object, 0, format.ErrEmpty)
		if !d.SkipErrors {
			return damage
		}
		d.SkipShard(damage)
	}
	return nil
}
