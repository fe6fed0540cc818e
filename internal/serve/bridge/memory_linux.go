package bridge

import (
	"os"

	"golang.org/x/sys/unix"
)

// anonymousFile has no name, so it ends with its last user, and does not count against /dev/shm.
func anonymousFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("headrace", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "headrace"), nil
}
