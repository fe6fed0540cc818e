package records

import (
	"context"
	"errors"
	"io"

	"headrace/internal/format"
	"headrace/internal/store"
)

// Walk calls next on an object's bytes, as they are stored, until it returns io.EOF or fails.
func Walk(ctx context.Context, object *store.Object, next func(*Input) error) error {
	in, err := openInput(ctx, &format.Shard{Object: object}, nil, func([]byte) *format.Codec { return nil })
	if err != nil {
		return err
	}
	defer in.close()
	for {
		start := in.Offset()
		if err := next(in); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return in.blame(start, err)
		}
	}
}
