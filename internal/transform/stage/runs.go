package stage

import (
	"context"
	"slices"

	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
	"headrace/internal/read/fetch"
)

// run is samples that go through the functions together.
type run struct {
	// place is before the run, and after that of the next.
	place, after order.Place
	rows         []row
	endsPass     bool
	err          error
}

// interleaver takes a lane's runs from its open blocks in turn.
type interleaver struct {
	*stage
	ctx    context.Context
	course dataset.Course
	place  order.Place
	open   []*openBlocks
}

// openBlocks reads every Width-th block of a lane's pass, a little ahead.
type openBlocks struct {
	parts   chan part
	rows    []row
	drained bool
}

// part is some rows of a block, or its end.
type part struct {
	rows      []row
	endsBlock bool
	err       error
}

// Blocks are opened so many turns before they are due. Unshuffled, each is read up to storedAhead parts ahead.
const turnsAhead, storedAhead = 8, 4

func (v *interleaver) next() *run {
	r, width := &run{place: v.snapshot(), rows: make([]row, 0, v.runRows)}, int(v.course.Route.Width)
	if v.open == nil {
		v.open = make([]*openBlocks, width)
	}
	for drained := 0; len(r.rows) < v.runRows && r.err == nil; {
		turn := int(v.place.Turn)
		for k := turn; k < turn+min(turnsAhead, width); k++ {
			if v.open[k%width] == nil {
				v.open[k%width] = v.start(k % width)
			}
		}
		if drained++; !v.open[turn].drained {
			drained = 0
			if v.take(r, v.open[turn], &v.place.Open[turn]) && !v.course.Route.Shuffled {
				continue
			}
		} else if drained == width {
			r.endsPass, v.open, v.place = true, nil, order.Place{Pass: v.place.Pass + 1, Open: make([]order.OpenBlock, width)}
			break
		}
		v.place.Turn = int64((turn + 1) % width)
	}
	r.after = v.snapshot()
	return r
}

// take adds one turn's rows to a run, and reports whether their block may have more.
func (v *interleaver) take(r *run, from *openBlocks, at *order.OpenBlock) bool {
	for wanted := min(v.takeRows, v.runRows-len(r.rows)); wanted > 0; {
		if len(from.rows) == 0 {
			p, more := <-from.parts
			if from.rows, from.drained, r.err = p.rows, !more, p.err; !more {
				r.err = v.ctx.Err()
			} else if p.endsBlock {
				*at = order.OpenBlock{Round: at.Round + 1}
			}
			if len(p.rows) == 0 {
				return false
			}
		}
		count := min(wanted, len(from.rows))
		r.rows, from.rows = append(r.rows, from.rows[:count]...), from.rows[count:]
		at.Row, wanted = at.Row+int64(count), wanted-count
	}
	return true
}

func (v *interleaver) snapshot() order.Place {
	return order.Place{Pass: v.place.Pass, Turn: v.place.Turn, Open: slices.Clone(v.place.Open)}
}

func (v *interleaver) start(k int) *openBlocks {
	route, lane, pass, at := v.course.Route, v.course.Lane, v.place.Pass, v.place.Open[k]
	open := &openBlocks{parts: make(chan part)}
	if !route.Shuffled {
		open.parts = make(chan part, storedAhead)
	}
	go func() {
		defer close(open.parts)
		for count, n := route.Count(lane), int64(k)+at.Round*route.Width; n < count; n, at.Row = n+route.Width, 0 {
			if !v.readBlock(pass*count+n, at.Row, open.parts) {
				return
			}
		}
	}()
	return open
}

// readBlock sends the lane's n-th block without its first rows, and then its end.
func (v *interleaver) readBlock(n, skip int64, parts chan<- part) bool {
	route, extent := v.course.Route, v.course.Route.Extent(v.course.Lane, n)
	var held []row
	windows := int64(0)
	give := func(count int) bool {
		rows := held[:count:count]
		if held = held[count:]; route.Window > 1 {
			rows, windows = permuted(rows, route.Shuffle(v.course.Lane, n<<24+windows, int64(count))), windows+1
		}
		dropped := min(skip, int64(count))
		skip -= dropped
		return dropped == int64(count) || fetch.Send(v.ctx, parts, part{rows: rows[dropped:]})
	}
	for rows, err := range v.source(v.ctx, v.read, extent, route.Epoch+extent.Pass) {
		if err != nil {
			fetch.Send(v.ctx, parts, part{err: err})
			return false
		}
		for held = append(held, rows...); len(held) >= int(max(1, route.Window)); {
			count := int(route.Window)
			if count < 2 {
				count = len(held)
			}
			if !give(count) {
				return false
			}
		}
	}
	return give(len(held)) && fetch.Send(v.ctx, parts, part{endsBlock: true})
}

func permuted[T any](values []T, by order.Permutation) []T {
	out := make([]T, len(values))
	for i := range out {
		out[i] = values[by.At(int64(i))]
	}
	return out
}
