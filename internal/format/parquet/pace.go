package parquet

import "math"

// average follows the bytes that a row takes, and favours the rows last seen.
type average struct{ bytes, rows float64 }

// newAverage counts a guess as a few rows.
func newAverage(bytes, rows int64) average {
	const weight = 4
	return average{weight * float64(bytes) / float64(max(1, rows)), weight}
}

func (a *average) add(bytes, rows int64) {
	a.bytes, a.rows = a.bytes+float64(bytes), a.rows+float64(rows)
}

func (a *average) fade() {
	if a.rows > 32 {
		a.bytes, a.rows = a.bytes/2, a.rows/2
	}
}

func (a average) of(rows int64) int64 { return int64(min(float64(rows)*a.bytes/a.rows, 1<<48)) }

// rowsFor estimates how many of the rows will be read before they take bytes. It errs low, as what is asked for
// in excess must be held or dropped.
func (a average) rowsFor(rows int, bytes int64) int64 {
	return int64(min(float64(rows)-math.Floor(math.Sqrt(float64(rows))/4), math.Ceil(float64(bytes)*a.rows/max(1, a.bytes))))
}

// slackFor returns what a request takes beyond its plan. An idle input keeps up to twice that.
func slackFor(rowBytes int64) int64 { return min(max(rowBytes, leastSlack), mostSlack) }

// reading returns the input that the leaf's next bytes come from.
func (l *leaf) reading() *input {
	if l.page.stream != nil && l.row < l.page.endRow {
		return l.page.stream.in
	}
	return l.in
}

// aim plans the next request to reach plannedRow.
func (l *leaf) aim() {
	in := l.reading()
	if l.rep > 0 && l.page.stream != nil {
		in = l.page.stream.in
	}
	in.until, in.slack = in.pos, headerSlack
	switch {
	case l.row < l.from && l.page.stream == nil: // the header will tell how to get there
	case l.plannedRow < l.to:
		in.until, in.slack = in.pos+l.rowBytes.of(max(0, l.plannedRow-l.row)), slackFor(l.rowBytes.of(1))
	case l.endsWithPage():
		in.until = in.end
	default:
		in.until, in.slack = in.pos+l.rowBytes.of(l.to-l.row), 4*headerSlack
	}
}

// endsWithPage reports whether all of the input is wanted.
func (l *leaf) endsWithPage() bool {
	return l.to == l.rows || l.chunk.pages != nil && l.chunk.pages[l.chunk.pageOf(l.to)].firstRow == l.to
}

// awaited returns the input, if any, that needs a request to reach plannedRow.
func (l *leaf) awaited() *input {
	l.aim()
	in := l.reading()
	if in.loaded || l.row < l.badUntil || l.page.values != nil && (l.page.stream == nil || in.until <= in.received()) {
		return nil
	}
	return in
}

// rest leaves the leaf with little of a streamed page and, unless it is eager, with no request.
func (l *leaf) rest(eager bool) {
	keep := 2 * slackFor(l.rowBytes.of(1))
	if l.rowBytes.fade(); l.page.stream != nil {
		l.page.stream.rest()
		if in := l.page.stream.in; in != l.in && !eager {
			in.rest(keep)
		}
	}
	if !eager {
		l.in.rest(keep)
		l.largeInput.rest(keep)
	}
}
