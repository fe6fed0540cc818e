package mount

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"headrace/internal/source"
	"headrace/internal/store"
)

const (
	// Nothing changes under a mount, so the kernel may keep all answers.
	forever = 365 * 24 * time.Hour
	// quietFor is how long a file's failure is not told again. The kernel and programs repeat a read that fails.
	quietFor  = 10 * time.Second
	blockSize = 4096
	// A largeFile is read past the page cache, which would take as much CPU as all the rest.
	largeFile = 8 << 20
)

// fileSystem answers the kernel. A node's number is also its inode's, and its handle.
type fileSystem struct {
	fuse.RawFileSystem
	tree    *tree
	fetcher *fetcher
	notify  func(string)
	owner   fuse.Owner
	time    time.Time
	totals  fuse.StatfsOut
	// direct allows reads past the page cache.
	direct bool

	mutex  sync.Mutex
	opened map[uint64]*opened
	told   map[*node]time.Time
	// mapped files use the page cache from then on, as each new mapping of a direct file would empty it.
	mapped map[*node]bool
}

type opened struct {
	content
	users int
}

func newFileSystem(ctx context.Context, listing *source.Listing, options Options) (*fileSystem, error) {
	pool, err := newPool(options.Memory)
	if err != nil {
		return nil, err
	}
	fs := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), tree: newTree(), fetcher: &fetcher{pool: pool, ctx: ctx},
		notify: options.Notify, owner: *fuse.CurrentOwner(), time: time.Now(),
		totals: fuse.StatfsOut{Files: uint64(len(listing.Objects)), Bsize: blockSize, Frsize: blockSize, NameLen: longestName},
		opened: map[uint64]*opened{}, told: map[*node]time.Time{}, mapped: map[*node]bool{}, direct: !options.PageCache,
	}
	for _, object := range listing.Objects {
		fs.totals.Blocks += uint64(object.Size+blockSize-1) / blockSize
	}
	return fs, fs.lay(listing, options.Archives)
}

// Init gives up direct reads on a kernel that would refuse mmap with them: any before Linux 6.6.
func (fs *fileSystem) Init(server *fuse.Server) {
	fs.direct = fs.direct && server.KernelSettings().Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0
}

func (fs *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fs.totals
	return fuse.OK
}

func (fs *fileSystem) attributes(n *node) fuse.Attr {
	// One link tells find that a folder's count says nothing of its subfolders.
	a := fuse.Attr{Ino: n.id, Mode: n.mode(), Size: uint64(n.size), Blocks: (uint64(n.size) + 511) / 512, Nlink: 1, Owner: fs.owner, Blksize: blockSize}
	if fs.direct && n.size >= largeFile {
		a.Blksize = pageBytes // programs size their buffers by it, and each direct read is a call to us
	}
	a.SetTimes(&fs.time, &fs.time, &fs.time)
	return a
}

func (n *node) mode() uint32 {
	if n.folder {
		return fuse.S_IFDIR | 0o555
	}
	return fuse.S_IFREG | 0o444
}

// describe takes nil for a name that does not exist.
func (fs *fileSystem) describe(n *node, out *fuse.EntryOut) {
	out.SetEntryTimeout(forever)
	if n != nil {
		out.NodeId, out.Attr = n.id, fs.attributes(n)
		out.SetAttrTimeout(forever)
	}
}

func (fs *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.Attr = fs.attributes(fs.tree.node(in.NodeId))
	out.SetTimeout(forever)
	return fuse.OK
}

func (fs *fileSystem) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	folder := fs.tree.node(in.NodeId)
	if err := fs.enter(folder, cancel); err != nil {
		return fs.fail(folder, folder.archive.blob, err)
	}
	fs.describe(folder.child(name), out)
	return fuse.OK
}

func (fs *fileSystem) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	folder := fs.tree.node(in.NodeId)
	if err := fs.enter(folder, cancel); err != nil {
		return fs.fail(folder, folder.archive.blob, err)
	}
	out.OpenFlags = fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

// entries yields a folder's entries from an offset, where "." and ".." come first.
func (fs *fileSystem) entries(in *fuse.ReadIn, yield func(fuse.DirEntry, *node) bool) fuse.Status {
	folder := fs.tree.node(in.NodeId)
	for i := in.Offset; i < uint64(len(folder.children))+2; i++ {
		n, name := folder, "."
		if i == 1 {
			n, name = folder.parent, ".."
		} else if i > 1 {
			n = folder.children[i-2]
			name = n.name
		}
		if !yield(fuse.DirEntry{Name: name, Mode: n.mode(), Ino: n.id, Off: i + 1}, n) {
			break
		}
	}
	return fuse.OK
}

func (fs *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.entries(in, func(entry fuse.DirEntry, _ *node) bool { return out.AddDirEntry(entry) })
}

func (fs *fileSystem) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.entries(in, func(entry fuse.DirEntry, n *node) bool {
		details := out.AddDirLookupEntry(entry)
		if details != nil && entry.Off > 2 {
			fs.describe(n, details)
		}
		return details != nil
	})
}

func (fs *fileSystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	n := fs.tree.node(in.NodeId)
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	if fs.opened[n.id] == nil {
		fs.opened[n.id] = &opened{content: fs.fetcher.open(n)}
	}
	fs.opened[n.id].users++
	out.Fh, out.OpenFlags = n.id, fuse.FOPEN_KEEP_CACHE|fuse.FOPEN_NOFLUSH
	if _, byRange := fs.opened[n.id].content.(*ranged); byRange && fs.direct && n.size >= largeFile && !fs.mapped[n] {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
	return fuse.OK
}

func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	fs.mutex.Lock()
	file := fs.opened[in.NodeId]
	if file != nil {
		if file.users--; file.users == 0 {
			delete(fs.opened, in.NodeId)
			defer file.close()
		}
	}
	fs.mutex.Unlock()
}

func (fs *fileSystem) Read(cancel <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	n := fs.tree.node(in.NodeId)
	// The page cache's reads have no owner. One that was interrupted would be a SIGBUS under mmap.
	who := caller{thread: in.Pid, direct: in.ReadFlags&fuse.READ_LOCKOWNER != 0}
	fs.mutex.Lock()
	if who.direct {
		who.interrupted = cancel
	} else if n.size >= largeFile {
		fs.mapped[n] = true
	}
	file := fs.opened[n.id]
	fs.mutex.Unlock()
	if file == nil {
		return nil, fuse.EBADF
	}
	if in.Offset >= uint64(n.size) || in.Size == 0 {
		return fuse.ReadResultData(nil), fuse.OK
	}
	result, err := file.read(buffer[:min(uint64(in.Size), uint64(n.size)-in.Offset)], int64(in.Offset), who)
	if err != nil {
		return nil, fs.fail(n, n.span.blob, err)
	}
	return result, fuse.OK
}

// fail tells the cause, as the program only gets a number.
func (fs *fileSystem) fail(n *node, b *blob, err error) fuse.Status {
	switch {
	case errors.Is(err, errInterrupted):
		return fuse.EINTR
	case fs.fetcher.ctx.Err() != nil:
		return fuse.EIO
	case errors.Is(err, store.ErrChanged):
		err = fmt.Errorf("%s has changed since it was mounted: mount again to read the new version", b.object.URL())
	}
	fs.mutex.Lock()
	quiet := time.Since(fs.told[n]) < quietFor
	if !quiet {
		fs.told[n] = time.Now()
	}
	fs.mutex.Unlock()
	if !quiet {
		fs.notify(err.Error())
	}
	return fuse.EIO
}
