package local

import (
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func reserve(*os.File, int64, int64) {}

func startWriting(*os.File, int64, int64) {}

func isDisk(path string) bool {
	var system unix.Statfs_t
	return unix.Statfs(path, &system) == nil && system.Flags&unix.MNT_LOCAL != 0 &&
		!strings.Contains(unix.ByteSliceToString(system.Fstypename[:]), "fuse")
}

func changeTime(stat fs.FileInfo) time.Time {
	return time.Unix(stat.Sys().(*syscall.Stat_t).Ctimespec.Unix())
}

func birthTime(_ string, stat fs.FileInfo) int64 {
	return stat.Sys().(*syscall.Stat_t).Birthtimespec.Nano()
}

func putUnnamed(string, []byte, fs.FileMode) bool { return false }
