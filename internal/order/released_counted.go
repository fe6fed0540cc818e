package order

import (
	"cmp"
	"slices"
)

// Version 1 shuffled data that has units through windows, in an order that depended on the ranks. This is as much of it
// as tells which samples a state of that version had delivered.

func (s Settings) releasedWindow() int64 { return cmp.Or(s.Window, 256<<20) }

// releasedStreams is how many streams that each hold so much fed one window.
func (s Settings) releasedStreams(hold int64) int64 {
	return max(1, s.releasedWindow()/max(1, min(2<<20, s.releasedWindow()/128), 2*hold))
}

// Migrate turns a position of version 1 into one whose epoch holds just the samples that it had left.
func (p *Plan) Migrate(old Position) (Position, error) {
	released := *p
	if released.Blocks = nil; !released.holds(old) {
		return Position{}, errPosition
	} else if old.Taken() == 0 {
		return p.Start(old.Epoch), nil
	}
	lanes, window := p.chooseLanes(UnitsOf(p.unread(old.Epoch, old.Cuts), p.Blocks, 0))
	return Position{Epoch: old.Epoch, Window: window, Cuts: []Cut{{Lanes: lanes, Step: p.Step}}, Earlier: old.Cuts}, nil
}

// windowed is the row of an epoch. The units are permuted and cut into one slice for each rank that began it.
type windowed struct {
	*even
	epoch int64
	units []int
	// rows and bytes are what lies before each permuted unit.
	rows, bytes []int64
}

func (p *Plan) windowed(at Position) *windowed {
	permutation := NewPermutation(int64(len(p.Units)), p.Seed, at.Epoch)
	w := &windowed{even: p.even(at), epoch: at.Epoch, rows: []int64{0}, bytes: []int64{0}}
	for i := range p.Units {
		n := int(permutation.At(int64(i)))
		w.units = append(w.units, n)
		w.rows = append(w.rows, w.rows[i]+p.Units[n].Count)
		w.bytes = append(w.bytes, w.bytes[i]+max(p.Units[n].Bytes, p.Units[n].Count))
	}
	return w
}

func (w *windowed) pick(position int64) Pick {
	index, _ := w.index(position)
	s := w.slice(index)
	n := s.windowOf(index)
	return Pick{ID: s.deliveries(n)(index)}
}

// unread lists the samples that these cuts had not taken.
func (p *Plan) unread(epoch int64, cuts []Cut) List {
	w := p.windowed(Position{Epoch: epoch, Cuts: cuts})
	last := w.cuts[len(w.cuts)-1]
	var left []span
	for lane := range last.count {
		taken := spread(last.taken, last.count, lane+1) - spread(last.taken, last.count, lane)
		for position := taken*last.count + lane; position < last.size; {
			index, following := w.index(position)
			left = w.slice(index).appendSpans(left, index, index+following)
			position += following * last.count
		}
	}
	slices.SortFunc(left, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	return newSpans(left)
}

// slice is one rank's units, cut into lanes. Each of its windows takes a part of every lane.
type slice struct {
	*windowed
	edges   []int64
	windows int64
}

func (w *windowed) slice(index int64) slice {
	ranks := w.cuts[0]
	rank := search(ranks.count, func(rank int64) bool { return ranks.start(rank+1) > index })
	from, to := ranks.start(rank), ranks.start(rank+1)
	first, last, hold := segment(w.rows, from), segment(w.rows, to-1), int64(0)
	for _, n := range w.units[first : last+1] {
		hold = max(hold, w.plan.Units[n].Hold)
	}
	units := int64(last - first + 1)
	s := slice{windowed: w, edges: []int64{from}, windows: max(1, ceilDiv(w.byteAt(to)-w.byteAt(from), w.plan.releasedWindow()))}
	for lane, lanes := int64(1), min(units, w.plan.releasedStreams(hold)); lane < lanes; lane++ {
		s.edges = append(s.edges, w.rows[int64(first)+spread(units, lanes, lane)])
	}
	s.edges = append(s.edges, to)
	return s
}

func (w *windowed) byteAt(row int64) int64 { return interpolate(w.rows, w.bytes, row) }

func interpolate(xs, ys []int64, x int64) int64 {
	i := segment(xs, x)
	return ys[i] + scale(ys[i+1]-ys[i], x-xs[i], xs[i+1]-xs[i])
}

// reached is where a lane stands after n windows. Some lanes start fast and end slowly, and others the other way.
func (s slice) reached(lane int, n int64) int64 {
	if n == s.windows {
		return s.edges[lane+1]
	}
	const whole = 1 << 40
	lanes, steady := len(s.edges)-1, scale(whole, n, s.windows)
	paced := steady + scale(steady, s.windows-n, s.windows)*3/4/int64(lanes)*int64(2*lane+1-lanes)
	from, to := s.byteAt(s.edges[lane]), s.byteAt(s.edges[lane+1])
	return max(s.edges[lane], interpolate(s.bytes, s.rows, from+scale(to-from, paced, whole)))
}

// start is the index of a window's first delivery.
func (s slice) start(n int64) int64 {
	start := s.edges[0]
	for lane := range len(s.edges) - 1 {
		start += s.reached(lane, n) - s.edges[lane]
	}
	return start
}

func (s slice) windowOf(index int64) int64 {
	return search(s.windows, func(n int64) bool { return s.start(n+1) > index })
}

// appendWindows adds the samples of windows [from, to).
func (s slice) appendWindows(spans []span, from, to int64) []span {
	for lane := range len(s.edges) - 1 {
		for row, end := s.reached(lane, from), s.reached(lane, to); row < end; {
			i := segment(s.rows, row)
			count := min(end, s.rows[i+1]) - row
			spans, row = append(spans, span{s.plan.Units[s.units[i]].First + row - s.rows[i], count}), row+count
		}
	}
	return spans
}

// deliveries maps the indexes of one window to samples.
func (s slice) deliveries(n int64) func(index int64) int64 {
	samples, start := newSpans(s.appendWindows(nil, n, n+1)), s.start(n)
	permutation := NewPermutation(samples.Len(), s.plan.Seed, s.epoch, start)
	return func(index int64) int64 { return samples.At(permutation.At(index - start)) }
}

// appendSpans adds the samples at indexes [from, to).
func (s slice) appendSpans(spans []span, from, to int64) []span {
	first, last := s.windowOf(from), s.windowOf(to-1)
	for _, n := range slices.Compact([]int64{first, last}) {
		sample := s.deliveries(n)
		for index, end := max(from, s.start(n)), min(to, s.start(n+1)); index < end; index++ {
			spans = append(spans, span{sample(index), 1})
		}
	}
	return s.appendWindows(spans, min(first+1, last), last)
}

type span struct{ first, count int64 }

// spans is a List of the numbers in some spans.
type spans struct{ firsts, before []int64 }

func newSpans(all []span) spans {
	s, end := spans{before: []int64{0}}, int64(-1)
	for _, span := range all {
		if span.first != end {
			s.firsts, s.before = append(s.firsts, span.first), append(s.before, s.Len())
		}
		s.before[len(s.firsts)] += span.count
		end = span.first + span.count
	}
	return s
}

func (s spans) Len() int64 { return s.before[len(s.before)-1] }

func (s spans) At(position int64) int64 {
	i := segment(s.before, position)
	return s.firsts[i] + position - s.before[i]
}
