package mapped

import "golang.org/x/sys/unix"

// prefault asks the disk for all pages at once.
func prefault(pages []byte) { _ = unix.Madvise(pages, unix.MADV_WILLNEED) }
