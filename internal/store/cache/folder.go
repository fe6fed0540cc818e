package cache

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"headrace/internal/store/local"
)

const (
	stateName, indexName, dataPrefix = "state", "index", "data-"
	// lockFor is how long to wait for another process, which may be suspended while it holds the lock.
	lockFor = 5 * time.Second
)

var (
	errLocked  = errors.New("another process has held its lock for too long")
	errRemoved = errors.New("its files were removed")
)

// folder is the cache's files. Anyone reads at any time. Each change is made under a lock on the state file, which
// the system frees when a process dies. A file grows only after the header has made room for that, and shrinks
// before the header frees the room, so the cap holds wherever a process stops.
type folder struct {
	path         string
	state, index *os.File

	changing sync.Mutex

	filesMutex sync.Mutex
	files      map[int64]*os.File
}

func openFile(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, flags|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
}

// folderIn gives each user of a machine a folder of their own.
func folderIn(dir string) string {
	path := filepath.Join(dir, folderName)
	own := path + "-" + strconv.Itoa(os.Geteuid())
	_, ownErr := os.Stat(own)
	if stat, err := os.Stat(path); ownErr == nil || err == nil && local.Foreign(stat) {
		return own
	}
	return path
}

func openFolder(dir string) (*folder, error) {
	f := &folder{path: folderIn(dir), files: map[int64]*os.File{}}
	_ = os.MkdirAll(dir, 0o777) // the next call reports a failure
	err := os.MkdirAll(f.path, 0o700)
	local.MakePrivate(f.path)
	if err == nil {
		f.state, err = openFile(filepath.Join(f.path, stateName), os.O_CREATE)
	}
	if err == nil {
		f.index, err = openFile(filepath.Join(f.path, indexName), os.O_CREATE)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) close() {
	f.filesMutex.Lock()
	defer f.filesMutex.Unlock()
	f.state.Close()
	f.index.Close()
	for _, file := range f.files {
		file.Close()
	}
	f.files = nil
}

// flock returns false if another holds the lock.
func flock(file *os.File, how int) (bool, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return false, err
	}
	var refusal error
	if err := raw.Control(func(fd uintptr) { refusal = syscall.Flock(int(fd), how|syscall.LOCK_NB) }); err != nil {
		return false, err
	}
	if refusal == syscall.EWOULDBLOCK || refusal == syscall.EINTR {
		return false, nil
	}
	return refusal == nil, refusal
}

// locked runs change while no other goroutine or process changes anything.
func (f *folder) locked(change func() error) error {
	deadline := time.Now().Add(lockFor)
	f.changing.Lock()
	defer f.changing.Unlock()
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		got, err := flock(f.state, syscall.LOCK_EX)
		switch {
		case err != nil:
			return err
		case got:
			err := change()
			_, unlockErr := flock(f.state, syscall.LOCK_UN)
			return errors.Join(err, unlockErr)
		case time.Now().After(deadline):
			return errLocked
		}
		time.Sleep(pause)
	}
}

// checkPresent fails if the state file is no longer the one that others would open.
func (f *folder) checkPresent() error {
	mine, err := f.state.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(f.state.Name()); err != nil || !os.SameFile(mine, named) {
		return errRemoved
	}
	return nil
}

// readAt reads zeros where the file has ended.
func readAt(file *os.File, p []byte, offset int64) error {
	n, err := file.ReadAt(p, offset)
	if err == io.EOF {
		clear(p[n:])
		return nil
	}
	return err
}

func writeAt(file *os.File, p []byte, offset int64) error {
	_, err := file.WriteAt(p, offset)
	return err
}

func (f *folder) header() (h header, valid bool, err error) {
	var p [headerBytes]byte
	err = readAt(f.state, p[:], 0)
	h, valid = decodeHeader(p[:])
	return h, valid, err
}

func (f *folder) setHeader(h header) error { return writeAt(f.state, h.encode(), 0) }

func (f *folder) record(segment int64) (record, error) {
	var p [recordBytes]byte
	err := readAt(f.state, p[:], headerBytes+segment*recordBytes)
	return decodeRecord(p[:]), err
}

func (f *folder) setRecord(segment int64, r record) error {
	return writeAt(f.state, r.encode(), headerBytes+segment*recordBytes)
}

func (f *folder) records(h header) ([]record, error) {
	p, records := make([]byte, h.segments*recordBytes), make([]record, h.segments)
	err := readAt(f.state, p, headerBytes)
	for i := range records {
		records[i] = decodeRecord(p[i*recordBytes:][:recordBytes])
	}
	return records, err
}

// segment returns the data file that a segment lies in, and where.
func (f *folder) segment(h header, segment int64) (file *os.File, start int64, err error) {
	number := segment / h.segmentsInFile()
	f.filesMutex.Lock()
	defer f.filesMutex.Unlock()
	if f.files == nil {
		return nil, 0, os.ErrClosed
	}
	if file = f.files[number]; file == nil {
		if file, err = openFile(filepath.Join(f.path, fmt.Sprint(dataPrefix, number)), os.O_CREATE); err != nil {
			return nil, 0, err
		}
		f.files[number] = file
	}
	return file, segment % h.segmentsInFile() * h.segmentBytes, nil
}

// dataFiles lists the data files by number.
func (f *folder) dataFiles() (map[int64]string, error) {
	entries, err := os.ReadDir(f.path)
	paths := map[int64]string{}
	for _, entry := range entries {
		number, _ := strconv.ParseUint(strings.TrimPrefix(entry.Name(), dataPrefix), 10, 32)
		if entry.Name() == fmt.Sprint(dataPrefix, number) && entry.Type().IsRegular() {
			paths[int64(number)] = filepath.Join(f.path, entry.Name())
		}
	}
	return paths, err
}

// cut gives back the disk of all that lies beyond a header's segments and buckets, and then stores that header.
// It removes no file, as another process could go on writing to that, unseen.
func (f *folder) cut(h header) error {
	paths, err := f.dataFiles()
	for number, path := range paths {
		kept := min(max(0, h.segments-number*h.segmentsInFile()), h.segmentsInFile())
		err = errors.Join(err, os.Truncate(path, kept*h.segmentBytes))
	}
	if err = errors.Join(err, f.state.Truncate(headerBytes+h.segments*recordBytes)); err != nil {
		return err
	}
	records, err := f.records(h)
	h.entries = 0
	for _, r := range records {
		h.entries += int64(r.pages)
	}
	index := h.buckets * bucketBytes
	if h.segments == 0 {
		h.buckets, index = 1, 0
	}
	if err = errors.Join(err, f.index.Truncate(index)); err != nil {
		return err
	}
	return f.setHeader(h)
}

// resize drops what a new cap has no room for.
func (f *folder) resize(h header, size int64) error {
	if !h.suits(size) {
		return f.cut(newHeader(size))
	}
	for h.cap = size; h.segments > 0 && !h.fits(0); {
		h.segments--
	}
	return f.cut(h)
}
