package stage

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/order"
	"headrace/internal/read/fetch"
	"headrace/internal/table"
)

// packer makes items of a pool of samples.
type packer interface {
	// add takes what was made of a run from a place on, of which that place may say to skip some.
	add(m *made, from order.Place) error
	full() bool
	// flush returns the pool's items in an order, if there are any. What it keeps for the next pool begins at a place.
	// At the end of a pass only an endless lane keeps any.
	flush(endsPass, endless bool, by shuffler) (items *table.Chunk, kept *order.Place, err error)
}

// shuffler orders so many things: see order.Route.Shuffle. It is nil in an unshuffled lane.
type shuffler func(count int) order.Permutation

func shuffled[T any](values []T, by shuffler) []T {
	if by == nil {
		return values
	}
	return permuted(values, by(len(values)))
}

// lane is a format.Stream of one course. It makes the next pool while the last is being used.
type lane struct {
	*stage
	ctx    context.Context
	cancel context.CancelFunc
	// course is as it began, and current is the reader's.
	course  dataset.Course
	current *dataset.Course
	pools   chan pool
	// Runs are worked on before they are due once one was measured, and while the last has not made too much.
	measured chan struct{}
	isHeavy  atomic.Bool
}

type pool struct {
	items *table.Chunk
	next  order.Place
	err   error
}

// begun is a run that the functions are working on.
type begun struct {
	*run
	made      *made
	due, done chan struct{}
}

func (s *stage) startLane(ctx context.Context, course *dataset.Course) *lane {
	l := &lane{stage: s, course: *course, current: course, pools: make(chan pool), measured: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(ctx)
	// The fewer lanes there are to work side by side, the wider each is. In stored order there may be only one.
	ahead := min(2*runtime.GOMAXPROCS(0), 16)
	if course.Route.Shuffled {
		ahead = min(ahead, max(2, int(course.Route.Width)/4))
	}
	runs := make(chan *begun, ahead)
	go l.begin(runs)
	go func() { fetch.Send(l.ctx, l.pools, pool{err: l.pack(runs)}) }()
	return l
}

func (l *lane) begin(runs chan<- *begun) {
	defer close(runs)
	v := &interleaver{stage: l.stage, ctx: l.ctx, course: l.course, place: l.course.Place}
	v.place = v.snapshot()
	for first := true; v.place.Pass == 0 || l.course.Endless; first = false {
		b := &begun{run: v.next(), due: make(chan struct{}), done: make(chan struct{})}
		if first {
			b.place = l.course.Place
		}
		if !fetch.Send(l.ctx, runs, b) {
			return
		} else if b.err != nil {
			close(b.done)
			return
		}
		go l.work(b)
	}
}

func (l *lane) work(b *begun) {
	defer close(b.done)
	select {
	case <-b.due:
	case <-l.measured:
	case <-l.ctx.Done():
	}
	if l.isHeavy.Load() {
		select {
		case <-b.due:
		case <-l.ctx.Done():
		}
	}
	if b.err = l.ctx.Err(); b.err == nil {
		b.made, b.err = l.process(b.run, b.place.Done)
	}
}

// pack sends pool after pool, and returns what ends them.
func (l *lane) pack(runs <-chan *begun) (err error) {
	p, route, pools, isBarren := l.newPacker(), l.course.Route, l.course.Pools, true
	measure := sync.OnceFunc(func() { close(l.measured) })
	for b := range runs {
		close(b.due)
		if <-b.done; b.err != nil {
			return b.err
		}
		l.isHeavy.Store(b.made.Size >= mostMade)
		measure()
		for from, m := b.place, b.made; ; {
			for _, fault := range m.skipped {
				l.course.Skip(fault)
			}
			if err := p.add(m, from); err != nil {
				return err
			}
			if isBarren = isBarren && m.isEmpty(); !isBarren {
				l.course.Barren.Store(0)
			}
			next, isWhole := b.after, m.end == int64(len(b.rows))
			if !isWhole {
				next = order.Place{Pass: from.Pass, Turn: from.Turn, Open: from.Open, Done: m.end}
			}
			if endsPass := isWhole && b.endsPass; endsPass || p.full() {
				items, kept, err := p.flush(endsPass, l.course.Endless, l.shuffler(pools))
				if err != nil {
					return err
				} else if items != nil {
					pools++
					if !fetch.Send(l.ctx, l.pools, pool{items: items, next: *cmp.Or(kept, &next)}) {
						return l.ctx.Err()
					}
				}
			}
			if isWhole {
				break
			}
			from = next
			if m, err = l.process(b.run, from.Done); err != nil {
				return err
			}
		}
		if b.endsPass {
			if isBarren && l.course.Endless && l.course.Barren.Add(route.Count(l.course.Lane)) > 64+16*route.Blocks {
				return fmt.Errorf("nothing is left of %s to take steps over: its filters drop every sample", l.parent.Source.Label)
			}
			isBarren = true
		}
	}
	return cmp.Or(l.ctx.Err(), io.EOF)
}

// shuffler gives each of a pool's shuffles keys of its own, which the negative number keeps apart from those of blocks.
func (l *lane) shuffler(pool int64) shuffler {
	if !l.course.Route.Shuffled {
		return nil
	}
	key := pool << 20
	return func(count int) order.Permutation {
		key++
		return l.course.Route.Shuffle(l.course.Lane, -key, int64(count))
	}
}

func (l *lane) Next(int, int64) (*table.Chunk, error) {
	select {
	case p := <-l.pools:
		if p.err == nil {
			l.current.Pools, l.current.Place = l.current.Pools+1, p.next
		}
		return p.items, p.err
	case <-l.ctx.Done():
		return nil, l.ctx.Err()
	}
}

func (l *lane) Cursor() format.Cursor { return format.Cursor{} }

func (l *lane) Close() error {
	l.cancel()
	return nil
}
