package mapped

import "golang.org/x/sys/unix"

// prefault asks the disk for all pages at once, and waits in a system call, where a page fault
// would hold one of the scheduler's threads. Older kernels refuse the second step.
func prefault(pages []byte) {
	_ = unix.Madvise(pages, unix.MADV_WILLNEED)
	_ = unix.Madvise(pages, unix.MADV_POPULATE_READ)
}
