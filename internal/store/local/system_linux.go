package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Both are hints: where one fails, the write or the sync that follows does the work, or tells the cause.

func reserve(file *os.File, offset, length int64) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

func startWriting(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

const zfsMagic = 0x2fc12fc1

// isDisk knows the local file systems, as the list of networked ones has no end.
func isDisk(path string) bool {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) != nil {
		return false
	}
	switch uint32(system.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}

func changeTime(stat fs.FileInfo) time.Time {
	return time.Unix(stat.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// birthTime is zero where the file system keeps none.
func birthTime(path string, _ fs.FileInfo) int64 {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}

// putUnnamed writes a new file that gets its name only when it is whole, so that a killed process leaves no part behind.
func putUnnamed(path string, data []byte, mode fs.FileMode) bool {
	if _, err := os.Lstat(path); err == nil {
		return false
	}
	file, err := os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, mode)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = file.Write(data)
	return err == nil && unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) == nil
}
