package mount

import (
	"io"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"

	"headrace/internal/store"
)

// checkedMember is the largest stored zip member that is read from its start, which checks its CRC.
const checkedMember = 1 << 20

// content is an open file. All who have the file open share it.
type content interface {
	// read returns bytes of the file from offset, as many as buffer takes. It need not use buffer.
	read(buffer []byte, offset int64, who caller) (fuse.ReadResult, error)
	close()
}

// open makes no request.
func (f *fetcher) open(n *node) content {
	zip := &spanReader{fetcher: f, file: n.span}
	switch {
	case n.zipped != nil && n.zipped.Stored() && n.size > checkedMember:
		return &ranged{fetcher: f, file: n.span, locate: func() (int64, error) { return n.zipped.Start(zip) }}
	case n.zipped != nil:
		return newUnpacked(f.pool, n.size, &zip.thread, func() (io.ReadCloser, error) { return n.zipped.Open(zip) })
	case n.span.blob.plain && store.Whole(n.span.blob.object.Store):
		return newUnpacked(f.pool, n.size, &zip.thread, func() (io.ReadCloser, error) { return n.span.blob.object.Open(f.ctx, 0, n.size) })
	}
	return &ranged{fetcher: f, file: n.span, start: n.span.from}
}

// ranged is a file whose bytes lie in an object as they are.
type ranged struct {
	fetcher *fetcher
	file    span

	mutex sync.Mutex
	start int64
	// locate is set while start is unknown.
	locate func() (int64, error)
}

func (r *ranged) read(buffer []byte, offset int64, who caller) (fuse.ReadResult, error) {
	start, err := r.located()
	if err != nil {
		return nil, err
	}
	return r.fetcher.read(r.file, start+offset, start+offset+int64(len(buffer)), who)
}

func (r *ranged) located() (start int64, err error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.locate != nil {
		if r.start, err = r.locate(); err == nil {
			r.locate = nil
		}
	}
	return r.start, err
}

func (*ranged) close() {}

var scratchPages = sync.Pool{New: func() any { return new([pageBytes]byte) }}

// unpacked is a file that can only be read from its start. What has passed stays in the pool while there is room,
// so that a step back seldom means starting again.
type unpacked struct {
	pool  *pool
	blob  *blob
	begin func() (io.ReadCloser, error)

	mutex sync.Mutex
	// thread is where the body looks up whom it reads for.
	thread *uint32
	body   io.ReadCloser
	// The body has given the pages before next. The last of them lies in scratch.
	next    int64
	scratch *[pageBytes]byte
}

func newUnpacked(pool *pool, size int64, thread *uint32, begin func() (io.ReadCloser, error)) *unpacked {
	return &unpacked{pool: pool, blob: &blob{size: size}, thread: thread, begin: begin}
}

func (u *unpacked) read(buffer []byte, offset int64, who caller) (fuse.ReadResult, error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	*u.thread = who.thread
	for rest := buffer; len(rest) > 0; {
		number, skip := offset/pageBytes, offset%pageBytes
		n := u.recall(number, skip, rest)
		if n == 0 {
			if err := u.advance(number); err != nil {
				u.end()
				return nil, err
			}
			n = copy(rest, u.scratch[skip:])
		}
		rest, offset = rest[n:], offset+int64(n)
	}
	return fuse.ReadResultData(buffer), nil
}

// advance brings a page into scratch.
func (u *unpacked) advance(number int64) error {
	if u.body == nil || number < u.next-1 {
		u.end()
		body, err := u.begin()
		if err != nil {
			return err
		}
		u.body, u.next, u.scratch = body, 0, scratchPages.Get().(*[pageBytes]byte)
	}
	for ; u.next <= number; u.next++ {
		data := u.scratch[:min(pageBytes, u.blob.size-u.next*pageBytes)]
		if _, err := io.ReadFull(u.body, data); err != nil {
			return err
		}
		if u.blob.size > pageBytes {
			u.keep(u.next, data)
		}
	}
	return nil
}

// keep copies, because a page that stayed pinned while the body waits for other pages could exhaust the pool.
func (u *unpacked) keep(number int64, data []byte) {
	u.pool.Lock()
	defer u.pool.Unlock()
	if key := (pageKey{u.blob, number}); u.pool.pages[key] == nil && u.pool.cheap() > 0 {
		page := u.pool.add(key)
		page.served = copy(page.data, data)
		u.pool.filled(page, nil)
	}
}

func (u *unpacked) recall(number, skip int64, into []byte) int {
	u.pool.Lock()
	defer u.pool.Unlock()
	if page := u.pool.pages[pageKey{u.blob, number}]; page != nil {
		return copy(into, page.data[skip:])
	}
	return 0
}

func (u *unpacked) end() {
	if u.body != nil {
		u.body.Close()
		scratchPages.Put(u.scratch)
		u.body, u.scratch = nil, nil
	}
}

func (u *unpacked) close() {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.end()
}
