package mount

import (
	"container/list"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pageBytes = 128 << 10
	// abandonedAfter is how long a page that was read ahead is safe from other read-ahead.
	abandonedAfter = 10 * time.Second
)

type pageKey struct {
	blob   *blob
	number int64
}

// page is pageBytes of a blob, or its end.
type page struct {
	pageKey
	data []byte
	// ready is closed when data or err is set.
	ready chan struct{}
	err   error

	pins int
	// served counts the bytes that readers took.
	served int
	// An unpinned page has lain in queue since a time.
	queue *list.List
	place *list.Element
	since time.Time
}

// pool is all the memory that holds data. Its methods need the lock.
type pool struct {
	sync.Mutex
	unpinned sync.Cond
	capacity int
	pages    map[pageKey]*page
	// Freed memory is used before untouched memory, which costs page faults.
	freed     [][]byte
	untouched []byte
	// Unpinned pages, oldest first: those that were read, and those that still wait for their reader.
	read, unread list.List
}

// newPool takes its memory from outside Go's heap, where it would let as much garbage pile up again.
// It lasts as long as the process.
func newPool(bytes int64) (*pool, error) {
	p := &pool{capacity: int(bytes / pageBytes), pages: map[pageKey]*page{}}
	p.unpinned.L = p
	var err error
	p.untouched, err = unix.Mmap(-1, 0, p.capacity*pageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("this machine cannot set %d bytes of memory aside (%w): lower --memory", bytes, err)
	}
	return p, nil
}

// cheap counts the pages that can be had without undoing read-ahead.
func (p *pool) cheap() int { return len(p.freed) + len(p.untouched)/pageBytes + p.read.Len() }

// await returns when n pages can be had. Readers take all their pages at once, so that they cannot block each other.
func (p *pool) await(n int) {
	for p.cheap()+p.unread.Len() < n {
		p.unpinned.Wait()
	}
}

// canSpare reports whether n pages can go to what nobody waits for. An eighth is kept for those who wait.
func (p *pool) canSpare(n int) bool {
	for p.cheap() < n+p.capacity/8 {
		oldest := p.unread.Front()
		if oldest == nil || time.Since(oldest.Value.(*page).since) < abandonedAfter {
			return false
		}
		p.drop(oldest.Value.(*page))
	}
	return true
}

// add returns an empty page, pinned for whoever fills it.
func (p *pool) add(key pageKey) *page {
	switch {
	case len(p.freed) > 0:
	case len(p.untouched) > 0 && (p.read.Len() <= p.capacity/16 || !p.read.Front().Value.(*page).passed()):
		p.freed, p.untouched = append(p.freed, p.untouched[:pageBytes:pageBytes]), p.untouched[pageBytes:]
	case p.read.Len() > 0:
		p.drop(p.read.Front().Value.(*page))
	default:
		p.drop(p.unread.Front().Value.(*page))
	}
	last := len(p.freed) - 1
	size := min(pageBytes, key.blob.size-key.number*pageBytes)
	added := &page{pageKey: key, data: p.freed[last][:size], ready: make(chan struct{}), pins: 1}
	p.freed, p.pages[key] = p.freed[:last], added
	return added
}

// filled ends the wait for a page that add returned. A failure is not kept: the next reader tries again.
func (p *pool) filled(page *page, err error) {
	if page.err = err; err != nil {
		delete(p.pages, page.pageKey)
	}
	close(page.ready)
	p.unpin(page)
}

func (p *pool) pin(page *page) {
	page.dequeue()
	page.pins++
}

func (p *pool) unpin(page *page) {
	if page.pins--; page.pins > 0 {
		return
	}
	switch {
	case page.err != nil:
		p.drop(page)
	case page.served > 0:
		page.enqueue(&p.read)
	default:
		page.enqueue(&p.unread)
	}
	p.unpinned.Broadcast()
}

func (p *pool) drop(page *page) {
	page.dequeue()
	if page.err == nil {
		delete(p.pages, page.pageKey)
	}
	p.freed = append(p.freed, page.data)
}

// passed reports a page that is unlikely to be wanted again. Such pages are not worth all of the memory.
func (p *page) passed() bool { return p.blob.plain && p.served >= len(p.data) }

func (p *page) enqueue(queue *list.List) {
	p.queue, p.place, p.since = queue, queue.PushBack(p), time.Now()
}

func (p *page) dequeue() {
	if p.queue != nil {
		p.queue.Remove(p.place)
		p.queue, p.place = nil, nil
	}
}

// pagesOf returns the numbers of the pages that hold bytes [from, to).
func pagesOf(from, to int64) (first, end int64) { return from / pageBytes, padded(to) / pageBytes }

func padded(bytes int64) int64 { return (bytes + pageBytes - 1) / pageBytes * pageBytes }
