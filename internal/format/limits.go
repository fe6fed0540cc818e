package format

import (
	"fmt"

	"headrace/internal/store"
)

// Limits on input. A reader checks them before it allocates.
const (
	// MaxSample is the most bytes that one sample may take, stored or decompressed.
	MaxSample = 8 << 30
	// MaxUnit is the most bytes that a piece which must be decompressed whole may take: a page, a batch, a block.
	MaxUnit = 8 << 30
	// MaxMetadata is the most bytes of a manifest, footer or other description that is read whole.
	MaxMetadata = 1 << 30
	// MaxDepth is the deepest nesting of a value.
	MaxDepth = 64
	// MaxColumns is the most columns, or fields of one struct.
	MaxColumns = 1 << 16
)

// Corrupt is a fault in the data, which on_error="skip" may pass over. A store's error is never one.
type Corrupt struct {
	Place string
	// Offset is the byte that Place names, if it names one.
	Offset int64
	Err    error
}

func (c *Corrupt) Error() string { return c.Place + ": " + c.Err.Error() }
func (c *Corrupt) Unwrap() error { return c.Err }

// At names the object and the offset of a fault in the data.
func At(object *store.Object, offset int64, err error) error {
	if store.Failed(err) {
		return err
	}
	return &Corrupt{Place: fmt.Sprintf("%s at byte %d", object.URL(), offset), Offset: offset, Err: err}
}

// AtInflated is At for an offset into the decompressed bytes.
func AtInflated(object *store.Object, offset int64, err error) error {
	if store.Failed(err) {
		return err
	}
	return &Corrupt{Place: fmt.Sprintf("%s at byte %d after decompression", object.URL(), offset), Offset: offset, Err: err}
}

// CheckSize refuses a size that is negative or past its limit.
func CheckSize(what string, size, limit int64) error {
	if size < 0 || size > limit {
		return fmt.Errorf("%s claims %d bytes, past the limit of %d GiB: the file is corrupt, or must be split",
			what, uint64(size), limit>>30)
	}
	return nil
}
