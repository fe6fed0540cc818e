package records

import (
	"context"
	"io"

	"headrace/internal/store"
)

const (
	// A request takes at least leastRequest, and an idle stream reads up to mostDrained of one to be rid of it.
	leastRequest, mostDrained = 24 << 10, 48 << 10
	mostFlowing               = 16
)

// flowing has a place for each stream of the process that keeps one request open to the end of its shard. A few streams
// would lose speed by waiting for the store at each piece. Many would take a socket each, and its buffers.
var flowing = make(chan struct{}, mostFlowing)

// paced reads a shard's stored bytes for a stream, in requests that end about where its pieces do.
type paced struct {
	ctx    context.Context
	object *store.Object
	// next is the first byte that has not arrived, and until is where the present piece is expected to end.
	next, until int64
	drained     []byte
	// body, if set, ends at end.
	body  io.ReadCloser
	end   int64
	flows bool
}

// position is that of the next byte to be read.
func (p *paced) position() int64 { return p.next - int64(len(p.drained)) }

func (p *paced) Read(target []byte) (n int, err error) {
	if len(p.drained) > 0 {
		n = copy(target, p.drained)
		p.drained = p.drained[n:]
		return n, nil
	}
	if p.next == p.object.Size {
		return 0, io.EOF
	}
	if p.body == nil {
		if err := p.request(); err != nil {
			return 0, err
		}
	}
	n, err = io.ReadAtLeast(p.body, target[:min(int64(len(target)), p.end-p.next)], min(1, len(target)))
	if p.next += int64(n); err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	if err != nil || p.next == p.end {
		p.Close()
	}
	return n, err
}

// request asks for more each time that the piece goes on past its expected end.
func (p *paced) request() (err error) {
	select {
	case flowing <- struct{}{}:
		p.flows = true
	default:
	}
	if p.end = p.object.Size; !p.flows && !store.Whole(p.object.Store) {
		p.end = min(p.end, max(p.next, p.until)+max(leastRequest, (p.next-p.until)/2))
	}
	if p.body, err = p.object.Open(p.ctx, p.next, p.end); err != nil {
		p.body = nil
		p.Close()
	}
	return err
}

// rest finishes a request that is nearly read. If that fails, the bytes are asked for again when they are needed.
func (p *paced) rest() {
	if p.body == nil || p.end-p.position() > mostDrained {
		return
	}
	drained := make([]byte, p.end-p.position())
	kept := copy(drained, p.drained)
	n, _ := io.ReadFull(p.body, drained[kept:])
	p.drained, p.next = drained[:kept+n], p.next+int64(n)
	p.Close()
}

// Close ends the request, if there is one.
func (p *paced) Close() error {
	if p.body != nil {
		p.body.Close()
	}
	if p.flows {
		<-flowing
	}
	p.body, p.flows = nil, false
	return nil
}
