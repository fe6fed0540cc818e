package tokens

import (
	"context"
	"fmt"

	"headrace/internal/format"
	"headrace/internal/store"
)

// Any bytes are tokens, so only the length of a run of zeros tells a hole from padding.
const glance, longestPadding = 4 << 10, 512 << 10

// checkFilled refuses a file of tokens that is nothing but zeros, or ends with a long run of them.
func checkFilled(ctx context.Context, object *store.Object) error {
	if object.Size == 0 {
		return format.At(object, 0, format.ErrEmpty)
	}
	var from int64
	for _, length := range []int64{glance, longestPadding} {
		from = max(0, object.Size-length)
		if tail, err := object.Bytes(ctx, from, object.Size-from); err != nil || format.LeadingZeros(tail) < len(tail) {
			return err
		}
	}
	return format.At(object, from, fmt.Errorf("%w, or cut off the part that was never written", format.ErrZeros))
}
