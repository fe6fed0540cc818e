// Package local reads files on a disk or a NAS. Keys are absolute paths.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"headrace/internal/store"
)

// Store is the file system.
type Store struct {
	// Durable makes Put and Complete return only when a power cut would leave the file whole and in its place.
	Durable bool
	// Withheld are the permissions that new files and folders do not get, whatever the umask.
	Withheld fs.FileMode
}

// New returns the file system.
func New() *Store { return &Store{} }

// URL is the path itself.
func (*Store) URL(key string) string { return key }

// Stat follows symbolic links. A folder is not an object, so it is not found.
func (*Store) Stat(ctx context.Context, key string) (store.Info, error) {
	if err := ctx.Err(); err != nil {
		return store.Info{}, err
	}
	stat, err := os.Stat(key)
	return describe(key, stat, err)
}

// Read checks the version when it opens the file, and again before it hands over any bytes.
func (*Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	if err := ctx.Err(); err != nil {
		return nil, store.Info{}, err
	}
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	file, err := os.OpenFile(key, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, store.Info{}, explain(key, err)
	}
	stat, err := file.Stat()
	info, err := describe(key, stat, err)
	switch {
	case err != nil:
	case r.Version != "" && !SameContent(key, r.Version, info.Version):
		err = fmt.Errorf("%s: %w", key, store.ErrChanged)
	case r.Offset+r.Length > info.Size:
		err = fmt.Errorf("%s: %w: it has %d bytes, and %d are needed", key, store.ErrChanged, info.Size, r.Offset+r.Length)
	}
	if err != nil {
		file.Close()
		return nil, store.Info{}, err
	}
	return &body{ctx: ctx, file: file, opened: stat, version: info.Version, offset: r.Offset, end: r.Offset + r.Length}, info, nil
}

type body struct {
	ctx         context.Context
	file        *os.File
	opened      fs.FileInfo
	version     string
	offset, end int64
}

func (b *body) Read(p []byte) (int, error) {
	if b.offset == b.end {
		return 0, io.EOF
	}
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := b.file.ReadAt(p[:min(int64(len(p)), b.end-b.offset)], b.offset)
	if err == io.EOF || err == nil && b.rewritten() {
		return 0, fmt.Errorf("%s: %w while byte %d was being read", b.file.Name(), store.ErrChanged, b.offset)
	}
	b.offset += int64(n)
	if err != nil {
		return n, explain(b.file.Name(), err)
	}
	return n, nil
}

func (b *body) rewritten() bool {
	now, err := b.file.Stat()
	return err == nil && !Untouched(b.opened, now) && !SameContent(b.file.Name(), b.version, version(b.file.Name(), now))
}

func (b *body) Close() error { return b.file.Close() }

func describe(key string, stat fs.FileInfo, err error) (store.Info, error) {
	switch {
	case err != nil:
		return store.Info{}, explain(key, err)
	case stat.IsDir():
		return store.Info{}, fmt.Errorf("%s: %w: it is a folder, and a file is needed", key, store.ErrNotFound)
	case !stat.Mode().IsRegular():
		return store.Info{}, fmt.Errorf("%s: %w: a pipe or a device cannot be read by range, so save it to a file", key, store.ErrUnsupported)
	}
	return store.Info{Key: key, Size: stat.Size(), Version: version(key, stat)}, nil
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

func explain(key string, err error) error {
	var pathErr *fs.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	switch {
	case absent(err):
		return fmt.Errorf("%s: %w: check the path", key, store.ErrNotFound)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%s: %w (%v): check the permissions of the file and its folders", key, store.ErrDenied, err)
	case errors.Is(err, syscall.ESTALE), errors.Is(err, syscall.EIO), errors.Is(err, syscall.ETIMEDOUT):
		// A network file system recovers from these.
		return store.Transient(fmt.Errorf("%s: %w", key, err))
	}
	return fmt.Errorf("%s: %w", key, err)
}
