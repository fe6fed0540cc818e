package parquet

import (
	"encoding/binary"
	"errors"
	"sort"
	"time"
)

const (
	// A search hops over bytes, at a request a hop, only where the store answers within nearStore.
	nearStore = 5 * time.Millisecond
	// shortestHop is the least that it hops over, and hopBytes what it reads where it lands.
	shortestHop, hopBytes = 2 << 10, 64
)

var errUnmarked = errors.New("the page cannot be entered")

// outline reads single bytes of a page, in rising order, a fragment at a time.
type outline struct {
	codec, size int64
	// long is set where the values are long enough to hop over.
	long bool
	tags *input
	// until is the stored byte near which the search should end.
	until int64
	// The present fragment lies from start to end, and consists of runs.
	start, end mark
	runs       []run
	// literals holds those of its literals that were read.
	literals []byte
}

// run is a tag whose bytes start at made. A literal lies at stored and, unless it was hopped over, at kept.
type run struct {
	made, stored int64
	offset, kept int
}

// lengthAt returns the length that starts at a position, and the start of its fragment.
func (o *outline) lengthAt(at int64) (length int64, start mark, err error) {
	var prefix [4]byte
	for i := range prefix {
		for err == nil && at+int64(i) >= o.end.made {
			err = o.nextFragment()
		}
		if i == 0 {
			start = o.start
		}
		if err == nil {
			prefix[i], err = o.byteAt(at + int64(i))
		}
	}
	return int64(binary.LittleEndian.Uint32(prefix[:])), start, err
}

// aim sizes the next request, and reports whether to hop.
func (o *outline) aim() bool {
	hops := o.long && o.tags.quickest < nearStore
	if o.tags.until, o.tags.slack = o.until, fragment; hops {
		o.tags.until, o.tags.slack = o.tags.received(), hopBytes
	}
	return hops
}

// nextFragment fails unless the fragment stands alone: it ends with a tag, and no copy reaches before it.
func (o *outline) nextFragment() error {
	o.start, o.runs, o.literals = o.end, o.runs[:0], o.literals[:0]
	in, end := o.tags, min(o.start.made+fragment, o.size)
	if end <= o.start.made {
		return errUnmarked
	}
	if o.codec == codecNone {
		o.runs = append(o.runs, run{made: o.start.made, stored: o.start.stored, kept: -1})
		o.end = mark{made: end, stored: o.start.stored + end - o.start.made}
		return nil
	}
	for o.end.made < end {
		data, err := o.peekAt(o.end.stored, snappyTag)
		t := readTag(data)
		if err != nil || t.size == 0 || int64(t.length) > end-o.end.made ||
			!t.literal && (t.offset == 0 || int64(t.offset) > o.end.made-o.start.made) {
			return errUnmarked
		}
		r := run{made: o.end.made, stored: o.end.stored + int64(t.size), offset: t.offset, kept: -1}
		o.end = mark{made: r.made + int64(t.length), stored: r.stored}
		if t.literal {
			if o.end.stored += int64(t.length); o.end.stored > in.end {
				return errUnmarked
			}
			if t.length < shortestHop || !o.aim() {
				if data, err = in.peek(t.size + t.length); err != nil {
					return err
				}
				r.kept, o.literals = len(o.literals), append(o.literals, data[t.size:][:t.length]...)
			}
		}
		o.runs = append(o.runs, r)
	}
	return nil
}

func (o *outline) peekAt(stored int64, n int) ([]byte, error) {
	if err := o.tags.skipTo(stored); err != nil {
		return nil, err
	}
	o.aim()
	return o.tags.peek(n)
}

// byteAt follows copies back to the literal that a byte of the present fragment comes from.
func (o *outline) byteAt(at int64) (byte, error) {
	for {
		switch r := o.runs[sort.Search(len(o.runs), func(i int) bool { return o.runs[i].made > at })-1]; {
		case r.offset > 0:
			at -= int64(r.offset)
		case r.kept >= 0:
			return o.literals[r.kept+int(at-r.made)], nil
		default:
			data, err := o.peekAt(r.stored+at-r.made, 1)
			if len(data) == 0 {
				return 0, errors.Join(err, errUnmarked)
			}
			return data[0], nil
		}
	}
}
