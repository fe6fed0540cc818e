package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"headrace/internal/store"
)

// A version is SIZE-MTIME. On a local disk, ~CTIME~ATTRIBUTES follows, as a writer can set the modification time back,
// but not the change time. Network file systems also move that when they move a file between tiers.
func version(key string, stat fs.FileInfo) string {
	text := append(strconv.AppendInt(make([]byte, 0, 64), stat.Size(), 36), '-')
	text = strconv.AppendInt(text, stat.ModTime().UnixNano(), 36)
	if OnDisk(key, stat) {
		own := stat.Sys().(*syscall.Stat_t)
		text = append(strconv.AppendInt(append(text, '~'), changeTime(stat).UnixNano(), 36), '~')
		attributes := uint64(own.Mode) ^ uint64(own.Nlink)<<16 ^ uint64(own.Uid)<<24 ^ uint64(own.Gid)<<40 //nolint:unconvert // The types differ by system.
		text = strconv.AppendUint(text, attributes, 36)
	}
	return string(text)
}

// Untouched reports whether two looks at a file show no change of any kind.
func Untouched(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && changeTime(a).Equal(changeTime(b))
}

// SameContent reports whether a file that had one version, and now has another, has not been written in between.
// Permissions, owners and hard links move the change time too, and must not end a run.
func SameContent(key, then, now string) bool {
	if then == now {
		return true
	}
	a, b := strings.Split(then, "~"), strings.Split(now, "~")
	return store.Portable(then) == store.Portable(now) && (len(a) != 3 || len(b) != 3 || a[2] != b[2] || swept(key))
}

// swept tells of a chmod -R or chown -R, which touches even the files that it leaves as they are, and their folder with them.
func swept(key string) bool {
	file, fileErr := os.Stat(key)
	folder, folderErr := os.Stat(filepath.Dir(key))
	return fileErr == nil && folderErr == nil && !changeTime(folder).Equal(folder.ModTime()) &&
		changeTime(file).Sub(changeTime(folder)).Abs() < time.Minute
}

var onDisk sync.Map // by device

// OnDisk reports whether a file lies on a disk of this machine.
func OnDisk(path string, stat fs.FileInfo) bool {
	device := stat.Sys().(*syscall.Stat_t).Dev
	known, ok := onDisk.Load(device)
	if !ok {
		known, _ = onDisk.LoadOrStore(device, isDisk(path))
	}
	return known.(bool)
}

// Place tells a folder from every copy of it, also from one that later takes its path. It is empty if there is no such folder.
func Place(folder string) string {
	stat, err := os.Stat(folder)
	if err != nil {
		return ""
	}
	return strconv.FormatUint(stat.Sys().(*syscall.Stat_t).Ino, 36) + "-" + strconv.FormatInt(birthTime(folder, stat), 36)
}
