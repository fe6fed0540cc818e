package dataset

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"headrace/internal/catalog/index"
	"headrace/internal/source"
)

func isLocation(mode string) bool { return mode != IndexAuto && mode != IndexOn && mode != IndexOff }

// find returns the source's objects, from a manifest if one recorded them, and the manifest that applies.
func (d *Dataset) find(ctx context.Context, options Options) (*source.Listing, *index.Manifest, error) {
	from, homes := d.Source, d.Source.Homes()
	manifests := make([]*index.Manifest, len(homes))
	var manifest *index.Manifest
	var unreadable error
	switch {
	case isLocation(options.Index):
		folder, err := options.openFolder(ctx, options.Index, func(message string) { d.Notify(message) })
		if err == nil {
			manifest, err = index.ReadManifest(ctx, folder)
		}
		if err != nil {
			return nil, nil, err
		}
		for i := range manifests {
			manifests[i] = manifest
		}
	case options.Index != IndexOff:
		unreadable = readPublished(ctx, homes, manifests)
	}
	for i, home := range homes {
		if manifests[i] != nil {
			if listing := manifests[i].Listing(ctx, from, home); listing != nil {
				options.Notify = func(message string) { d.Notify(message) }
				return listing, manifests[i], checkCurrent(ctx, from, listing, options)
			}
		}
	}

	// If the store itself is at fault, the listing says so in terms of the user's own source.
	listing, err := from.List(ctx)
	if err = cmp.Or(err, unreadable); err != nil {
		return nil, nil, err
	}
	for i, home := range homes {
		if listing.Home != nil && home.Folder.Prefix == listing.Home.Folder.Prefix {
			manifest = manifests[i]
		}
	}
	if manifest != nil {
		manifest.Pin(ctx, from, listing)
	}
	return listing, manifest, nil
}

func readPublished(ctx context.Context, homes []source.Home, manifests []*index.Manifest) error {
	errs := make([]error, len(homes))
	var group sync.WaitGroup
	for i, home := range homes {
		group.Go(func() {
			manifests[i], errs[i] = index.ReadManifest(ctx, home.Folder.Sub(index.PublishedFolder))
			if errors.Is(errs[i], index.ErrNoManifest) {
				errs[i] = nil
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}
