package mount

import (
	"context"
	"io"

	"github.com/hanwen/go-fuse/v2/fuse"

	"headrace/internal/store"
)

// smallFile is the largest file that a read of its start fetches whole: the rest costs less than a second request.
const smallFile = 1 << 20

// blob is bytes that the pool holds pages of: an object, or without one the content of an unpacked file.
type blob struct {
	object *store.Object
	size   int64
	// plain means that the object is shown as one file.
	plain bool
	// next is the plain file that follows this one in the listing.
	next *blob
}

// span is the bytes of a blob that belong to one file.
type span struct {
	blob     *blob
	from, to int64
}

// fetcher reads objects into the pool, on demand and ahead. The pool's lock guards it.
type fetcher struct {
	*pool
	ctx      context.Context
	streams  streams
	requests int
}

// read returns bytes [from, to) of the file's blob.
func (f *fetcher) read(file span, from, to int64, who caller) (*lease, error) {
	first, end := pagesOf(from, to)
	l := &lease{pool: f.pool, pages: make([]*page, end-first), slices: make([][]byte, end-first)}
	f.Lock()
	f.await(len(l.pages))
	// What is there is pinned first, or making room for the rest might drop it.
	for i := range l.pages {
		if l.pages[i] = f.pages[pageKey{file.blob, first + int64(i)}]; l.pages[i] != nil {
			f.pin(l.pages[i])
		}
	}
	if _, last := pagesOf(from, file.to); from == file.from && file.to-from <= smallFile && f.canSpare(int(last-first)) {
		end = max(end, last)
	}
	f.request(file.blob, first, end)
	for i := range l.pages {
		if l.pages[i] == nil {
			l.pages[i] = f.pages[pageKey{file.blob, first + int64(i)}]
			f.pin(l.pages[i])
		}
	}
	f.readAhead(f.streams.note(file, from, to, who))
	f.Unlock()

	for i, page := range l.pages {
		err := who.wait(page.ready)
		if err == nil {
			err = page.err
		}
		if err != nil {
			l.Done()
			return nil, err
		}
		start := page.number * pageBytes
		l.slices[i] = page.data[max(0, from-start):min(int64(len(page.data)), to-start)]
	}
	return l, nil
}

// request starts one read of the store for each run of missing pages in [first, end).
func (f *fetcher) request(b *blob, first, end int64) {
	var run []*page
	for number := first; number <= end; number++ {
		key := pageKey{b, number}
		if held := f.pages[key]; number < end && held == nil {
			run = append(run, f.add(key))
			continue
		} else if number < end && held.queue == &f.pool.read {
			held.queue.MoveToBack(held.place)
		}
		if run != nil {
			f.requests++
			go f.fill(b, run)
			run = nil
		}
	}
}

// fill hands over each page as it arrives.
func (f *fetcher) fill(b *blob, run []*page) {
	from := run[0].number * pageBytes
	body, err := b.object.Open(f.ctx, from, min(b.size, from+int64(len(run))*pageBytes))
	if err == nil {
		defer body.Close()
	}
	for i, page := range run {
		if err == nil {
			_, err = io.ReadFull(body, page.data)
		}
		f.Lock()
		if f.filled(page, err); i == len(run)-1 {
			f.requests--
		}
		f.Unlock()
	}
}

// lease is pinned bytes. It is a fuse.ReadResult that goes to the kernel without a copy.
type lease struct {
	pool   *pool
	pages  []*page
	slices [][]byte
}

func (l *lease) Slices() ([][]byte, fuse.Status) { return l.slices, fuse.OK }

func (l *lease) Size() (size int) {
	for _, slice := range l.slices {
		size += len(slice)
	}
	return size
}

func (l *lease) Bytes(buffer []byte) ([]byte, fuse.Status) {
	buffer = buffer[:0]
	for _, slice := range l.slices {
		buffer = append(buffer, slice...)
	}
	return buffer, fuse.OK
}

func (l *lease) Done() {
	l.pool.Lock()
	defer l.pool.Unlock()
	for i, page := range l.pages {
		page.served += len(l.slices[i])
		l.pool.unpin(page)
	}
	l.pages = nil
}

// spanReader is an io.ReaderAt of a file's blob, for the parsers of archives.
type spanReader struct {
	fetcher *fetcher
	file    span
	thread  uint32
}

func (r *spanReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		from := offset + int64(n)
		to := min(from+int64(min(len(p)-n, requestBytes)), r.file.blob.size)
		if from >= to {
			return n, io.EOF
		}
		l, err := r.fetcher.read(r.file, from, to, caller{thread: r.thread})
		if err != nil {
			return n, err
		}
		copied, _ := l.Bytes(p[n:])
		n += len(copied)
		l.Done()
	}
	return n, nil
}
