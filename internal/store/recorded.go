package store

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
)

// IndexAgain is the remedy for an index that is out of date.
const IndexAgain = "run `headrace index` again, with --publish or --output if it had them"

// Kinship says how the objects that are read relate to those that were indexed.
type Kinship uint8

const (
	// Original objects must have their recorded versions.
	Original Kinship = iota
	// CopyWithTimes is a local copy that has kept the times of its files, so any other time means a change.
	CopyWithTimes
	// Copy allows any version, if the size and the fingerprint agree.
	Copy
)

// Recorded says how to treat an object whose version is not the one in the index.
type Recorded struct {
	// Fingerprint is zero if the index has none.
	Fingerprint uint64
	Kinship     Kinship

	outdated atomic.Pointer[error]
}

// Portable is the part of a local file's version that survives a copy with its times, or a chmod.
func Portable(version string) string {
	if portable, rest, _ := strings.Cut(version, "~"); strings.Contains(rest, "~") && !strings.Contains(version, `"`) { // an ETag has quotes
		return portable
	}
	return version
}

// Outdate makes every later read of a Recorded object fail.
func (o *Object) Outdate(cause error) {
	o.Recorded.outdated.CompareAndSwap(nil, new(error(failure{cause})))
}

// Outdated returns what Outdate was given, or nil.
func (o *Object) Outdated() error {
	if o.Recorded != nil {
		if cause := o.Recorded.outdated.Load(); cause != nil {
			return *cause
		}
	}
	return nil
}

// Changed is the error for an object that has been replaced by one of that size.
func (o *Object) Changed(size int64) error { return o.explain(o.changed(size)) }

func (o *Object) changed(size int64) error {
	if size == o.Size {
		return fmt.Errorf("%s: %w", o.URL(), ErrChanged)
	}
	return fmt.Errorf("%s: %w: it has %d bytes, and had %d", o.URL(), ErrChanged, size, o.Size)
}

// adoptCopy pins the store's version, once, if the content is what the index describes.
func (o *Object) adoptCopy(ctx context.Context) error {
	o.repin.Lock()
	defer o.repin.Unlock()
	if o.pinned.Load() != nil {
		return nil
	}
	info, err := o.Store.Stat(ctx, o.Key)
	if err != nil {
		return err
	}
	if info.Size != o.Size || o.Recorded.Kinship == CopyWithTimes && Portable(info.Version) != Portable(o.Version) {
		return o.changed(info.Size)
	}
	if want := o.Recorded.Fingerprint; want != 0 {
		current := Object{Store: o.Store, Key: o.Key, Size: info.Size, Version: info.Version}
		got, err := current.Fingerprint(ctx)
		if err != nil {
			return err
		}
		if got != want {
			return o.changed(info.Size)
		}
	}
	o.pinned.Store(&info.Version)
	return nil
}
