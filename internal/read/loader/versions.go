package loader

import (
	"context"

	"headrace/internal/catalog/dataset"
)

// versionFor returns the version of packed data that a state's epoch runs on: the one that the state was saved on,
// if the epoch has begun. Otherwise that is d, and the state that it returns is for d.
func versionFor(ctx context.Context, d *dataset.Dataset, s State) (*dataset.Dataset, State, error) {
	if s.Dataset == "" {
		return d, s, nil
	}
	d = d.Resumed(ctx, s.Dataset)
	earlier, err := d.AsOf(ctx, s.Dataset)
	if err != nil || earlier == d || s.Position != nil || s.Cursor != nil {
		return earlier, s, err
	}
	s, err = StartOf(ctx, d, s.Order, s.Epoch)
	return d, s, err
}
