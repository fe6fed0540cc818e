// Package mount shows a source as a read-only folder, through FUSE.
package mount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/hanwen/go-fuse/v2/fuse"

	"headrace/internal/source"
)

const (
	defaultMemory, leastMemory = 1 << 30, 8 << 20
	// requestBytes is the most that the kernel asks for at once, and how far it is told to read ahead.
	requestBytes = 1 << 20
	// kernelReads is how many reads the kernel may have waiting, for all programs together.
	kernelReads = 256
)

// Options are the flags of `headrace mount`.
type Options struct {
	// Memory caps the data that is held for all files. Zero is 1 GiB.
	Memory int64
	// Archives shows tars and zips as folders.
	Archives bool
	// PageCache lets the kernel keep large files too.
	PageCache  bool
	AllowOther bool
	// Notify hears what the user should know, such as why a read failed.
	Notify func(message string)
}

// Run mounts what list finds, and returns when it has been unmounted. It unmounts when ctx ends. Files that are
// still open then fail, so the process should end too.
func Run(ctx context.Context, directory string, list func() (*source.Listing, error), options Options) error {
	if options.Memory = cmp.Or(options.Memory, defaultMemory); options.Memory < leastMemory {
		return fmt.Errorf("a mount needs a --memory of at least %s", humanize.IBytes(leastMemory))
	}
	// A listing may take minutes, so all else is checked before it.
	directory, err := emptyFolder(directory)
	if err = cmp.Or(err, checkFUSE()); err != nil {
		return err
	}
	listing, err := list()
	if err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	fs, err := newFileSystem(reading, listing, options)
	if err != nil {
		return err
	}
	if _, err := emptyFolder(directory); err != nil {
		return err
	}
	m, err := attach(fs, directory, fuse.MountOptions{AllowOther: options.AllowOther, DirectMount: true})
	if err != nil {
		return err
	}
	options.Notify(fmt.Sprintf("%s is mounted on %s", listing.Label, directory))
	select {
	case <-m.ended:
		return nil
	case <-ctx.Done():
		return m.detach()
	}
}

// emptyFolder returns the real path of a folder that is fit to mount on.
func emptyFolder(directory string) (string, error) {
	folder, err := os.OpenFile(directory, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err == nil {
		defer folder.Close()
		_, err = folder.Readdirnames(1)
	}
	switch {
	case err == nil:
		return "", fmt.Errorf("%s is not empty, or is mounted already: name an empty folder", directory)
	case errors.Is(err, syscall.ENOTCONN), errors.Is(err, syscall.ENXIO):
		return "", fmt.Errorf("%s is a stale mount, whose process has ended: remove it with %s", directory, unmountAdvice)
	case errors.Is(err, syscall.ENOENT):
		return "", fmt.Errorf("%s does not exist: make it with mkdir first", directory)
	case errors.Is(err, syscall.ENOTDIR):
		return "", fmt.Errorf("%s is not a folder: name an empty folder", directory)
	case !errors.Is(err, io.EOF):
		return "", fmt.Errorf("%w: name an empty folder of your own", err)
	}
	if directory, err = filepath.Abs(directory); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(directory)
}

// mounted is a file system that the kernel is using.
type mounted struct {
	directory string
	device    uint64
	ended     chan struct{}
}

func attach(fs fuse.RawFileSystem, directory string, options fuse.MountOptions) (*mounted, error) {
	options.Name, options.FsName, options.Options = "headrace", "headrace", []string{readOnly}
	options.MaxWrite, options.MaxBackground = requestBytes, kernelReads
	options.ExtraCapabilities = fuse.CAP_DIRECT_IO_ALLOW_MMAP
	options.DisableXAttrs, options.DisableSplice, options.ExplicitDataCacheControl = true, true, true
	server, err := fuse.NewServer(fs, directory, &options)
	if err != nil {
		return nil, fmt.Errorf("cannot mount on %s: %w", directory, explainRefusal(err))
	}
	m := &mounted{directory: directory, ended: make(chan struct{})}
	go func() {
		defer close(m.ended)
		server.Serve()
	}()
	if err = server.WaitMount(); err == nil {
		m.device, err = deviceOf(directory)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the mount on %s does not answer: %w", directory, err), unmount(directory))
	}
	raiseReadAhead(m.device)
	return m, nil
}

// detach frees the folder, even if files are open.
func (m *mounted) detach() error {
	// After a lazy unmount by the user, the folder may be gone, or hold another mount.
	if device, err := deviceOf(m.directory); errors.Is(err, syscall.ENOENT) || err == nil && device != m.device {
		return nil
	}
	if err := unmount(m.directory); err != nil {
		return fmt.Errorf("cannot unmount %s (%w): remove it with %s", m.directory, err, unmountAdvice)
	}
	return nil
}

func deviceOf(path string) (uint64, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return uint64(stat.Dev), err //nolint:unconvert // it is 32 bits on macOS
}
