//go:build !linux

package mount

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	readOnly      = "rdonly"
	unmountAdvice = "`umount -f`"
)

// checkFUSE leaves the search for macFUSE to the mount itself.
func checkFUSE() error { return nil }

func explainRefusal(err error) error {
	return fmt.Errorf("%w: install macFUSE, and allow its system extension", err)
}

func unmount(directory string) error { return unix.Unmount(directory, unix.MNT_FORCE) }

func raiseReadAhead(uint64) {}
