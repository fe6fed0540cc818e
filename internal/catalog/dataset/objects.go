package dataset

import (
	"context"

	"headrace/internal/source"
)

// ListObjects finds a source's objects as the store has them now, whatever their format and whatever an index recorded.
// They are read with the retries and through the cache that options name.
func ListObjects(ctx context.Context, options Options) (*source.Listing, error) {
	d, err := parse(ctx, &options)
	if err != nil {
		return nil, err
	}
	listing, err := d.Source.List(ctx)
	if err != nil {
		return nil, err
	}
	d.startCache(listing, options)
	return listing, nil
}
