package mapped

import (
	"context"
	"os"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"headrace/internal/store"
	"headrace/internal/store/local"
)

// mapping is one whole file. It is unmapped when its last user releases it.
type mapping struct {
	data  []byte
	path  string
	info  os.FileInfo
	users atomic.Int64
}

// newMapping returns nil, and no error, for a file that is better read than mapped.
func newMapping(ctx context.Context, object *store.Object) (*mapping, error) {
	file, err := os.OpenFile(object.Key, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() != object.Size || !local.OnDisk(object.Key, info) {
		return nil, nil
	}
	// The store checks the pinned version here. From then on it is enough that the file stays as it was.
	if err := object.ReadAt(ctx, make([]byte, 1), 0); err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(data, unix.MADV_RANDOM) // advice may be refused, here and below
	m := &mapping{data: data, path: object.Key, info: info}
	m.users.Store(1)
	return m, nil
}

// retain fails if the file has been unmapped.
func (m *mapping) retain() bool {
	for {
		users := m.users.Load()
		if users == 0 || m.users.CompareAndSwap(users, users+1) {
			return users > 0
		}
	}
}

func (m *mapping) release() {
	if m != nil && m.users.Add(-1) == 0 {
		_ = unix.Munmap(m.data) // it fails only for a range that is not mapped
	}
}

func (m *mapping) unchanged() bool {
	now, err := os.Stat(m.path)
	return err == nil && local.Untouched(m.info, now)
}

// copy fails where a page cannot be had: the file was cut short, or the disk is failing.
func (m *mapping) copy(p []byte, offset int64) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		ok = recover() == nil
		// A fault maps its neighbours too, up to a huge page.
		_ = unix.Madvise(m.around(offset, len(p), piece), unix.MADV_DONTNEED)
	}()
	prefault(m.around(offset, len(p), int64(os.Getpagesize())))
	copy(p, m.data[offset:])
	return true
}

// around widens a range to multiples of unit.
func (m *mapping) around(offset int64, n int, unit int64) []byte {
	end := (offset + int64(n) + unit - 1) / unit * unit
	return m.data[offset/unit*unit : min(end, int64(len(m.data)))]
}
