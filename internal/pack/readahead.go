package pack

import (
	"context"
	"io"

	"golang.org/x/sync/semaphore"

	"headrace/internal/read/fetch"
)

type reading struct {
	done chan struct{}
	held int64
	slab *fetch.Slab
	rows *rows
	err  error
}

// readAhead reads and encodes a shard's chunks in parallel, and gives them in order.
func (s *session) readAhead(ctx context.Context, number, ahead int, memory *semaphore.Weighted) next {
	queue, slabs := make(chan *reading, max(0, ahead-1)), make(chan *fetch.Slab, ahead+2)
	go func() {
		defer close(queue)
		position := s.Plan.order(s.input.count())
		for place, end := s.Plan.Starts[number], s.Plan.Starts[number+1]; place < end; {
			var positions []int64
			r := &reading{done: make(chan struct{})}
			for ; place < end && r.held < chunkBytes && len(positions) < mostChunkRows; place++ {
				positions = append(positions, position(place))
				r.held += max(s.Plan.Estimate.Held/2, int64(s.input.size(positions[len(positions)-1])))
			}
			if r.held = min(r.held, readingBytes); memory.Acquire(ctx, r.held) != nil {
				return
			}
			select {
			case queue <- r:
			case <-ctx.Done():
				return
			}
			go func() {
				defer close(r.done)
				select {
				case r.slab = <-slabs:
				default:
					r.slab = fetch.NewSlab(chunkBytes * 5 / 4)
				}
				// An append may still renumber the labels.
				if r.rows, r.err = s.input.take(r.slab.Lend(ctx), positions); r.err == nil && s.Plan.Options.Format == Tar && s.Plan.Base == 0 {
					r.err = r.rows.encode(s.Plan.Compressed)
				}
			}()
		}
	}()
	// A chunk counts until the next is asked for, or the shard is done. After a failure, all lanes end.
	held := make(chan int64, 1)
	release := func() {
		select {
		case bytes := <-held:
			memory.Release(bytes)
		default:
		}
	}
	context.AfterFunc(ctx, release)
	var last *reading
	return func() (*rows, error) {
		if release(); last != nil && last.err == nil && s.Plan.Options.Format == Tar && !keepsBlobs(last.rows.schema) {
			select {
			case slabs <- last.slab:
			default:
			}
		}
		last = nil
		r, ok := <-queue
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if !ok {
			return nil, io.EOF
		}
		<-r.done
		held <- r.held
		last = r
		return r.rows, r.err
	}
}
