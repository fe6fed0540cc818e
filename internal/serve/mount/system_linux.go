package mount

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	readOnly      = "ro"
	unmountAdvice = "`umount -l` as root, or `fusermount3 -uz`"
)

func checkFUSE() error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	switch {
	case err == nil:
		return device.Close()
	case errors.Is(err, os.ErrPermission):
		return errors.New("FUSE is not available, as this user may not open /dev/fuse: give it mode 666, or start a container with --device /dev/fuse")
	}
	return fmt.Errorf("FUSE is not available (%w): run `modprobe fuse`, or start a container with --device /dev/fuse --cap-add SYS_ADMIN", err)
}

// explainRefusal gets fusermount's failure, which is tried when the kernel has refused us.
func explainRefusal(err error) error {
	if _, missing := fusermount(); missing != nil {
		return errors.New("this process may not mount, and fusermount3 is missing: install the fuse3 package, or run as root (in a container, with --cap-add SYS_ADMIN)")
	}
	return fmt.Errorf("%s: you need to own the folder, --allow-other needs user_allow_other in /etc/fuse.conf, and a container needs --cap-add SYS_ADMIN",
		bytes.TrimSpace([]byte(err.Error())))
}

func fusermount() (path string, err error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err = exec.LookPath(name); err == nil {
			break
		}
	}
	return path, err
}

func unmount(directory string) error {
	if err := unix.Unmount(directory, unix.MNT_DETACH); !errors.Is(err, unix.EPERM) {
		return err
	}
	return unmountAsUser(directory)
}

func unmountAsUser(directory string) error {
	program, err := fusermount()
	if err != nil {
		return err
	}
	if output, err := exec.Command(program, "-u", "-z", "--", directory).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

// raiseReadAhead makes the kernel ask for more than 128 KiB at a time. Only root may, and it only saves CPU.
func raiseReadAhead(device uint64) {
	setting := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", unix.Major(device), unix.Minor(device))
	_ = os.WriteFile(setting, []byte(strconv.Itoa(requestBytes>>10)), 0)
}
