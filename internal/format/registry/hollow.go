package registry

import (
	"cmp"
	"context"
	"slices"

	"headrace/internal/format"
	"headrace/internal/format/folder"
	"headrace/internal/format/jsonl"
	"headrace/internal/source"
	"headrace/internal/store"
)

// mostHollow bounds the heads that are read in search of a sound shard.
const mostHollow = 16

// behindHollow is for a listing that no format has claimed. Detection looks at the first or the largest object, so if
// that is empty or zeros, the shards would pass for loose files.
func behindHollow(ctx context.Context, listing *source.Listing) (format.Format, error) {
	data := format.Data(listing)
	sound := slices.DeleteFunc(slices.Clone(data), func(o *store.Object) bool { return o.Size == 0 })
	for range mostHollow {
		if len(sound) == 0 {
			return folder.Format, nil
		}
		largest := slices.MaxFunc(sound, func(a, b *store.Object) int { return cmp.Compare(a.Size, b.Size) })
		before := len(sound)
		for _, witness := range []*store.Object{sound[0], largest} {
			head, err := listing.Head(ctx, witness)
			if err != nil {
				return format.Format{}, err
			} else if format.LeadingZeros(head) == len(head) {
				sound = slices.DeleteFunc(sound, func(o *store.Object) bool { return o == witness })
			}
		}
		if len(sound) == before {
			break
		}
	}
	if len(sound) == 0 || len(sound) == len(data) {
		return folder.Format, nil
	}
	rest := &source.Listing{Objects: sound, Folder: listing.Folder, Label: listing.Label, Sibling: listing.Sibling}
	// The formats of text go by names, and have had their turn.
	for _, f := range records[:slices.IndexFunc(records, func(f entry) bool { return f.Name == jsonl.Format.Name })] {
		if found, err := f.Detect(ctx, rest); found || err != nil {
			return f.Format, err
		}
	}
	return folder.Format, nil
}
