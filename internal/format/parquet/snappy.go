package parquet

import "errors"

// A tag takes at most snappyTag bytes, and a copy makes at most snappyCopy.
const snappyTag, snappyCopy = 5, 64

var errSnappy = errors.New("its Snappy data is malformed")

// tag says to take length bytes as they follow it, or to copy them from offset bytes back.
type tag struct {
	// size is zero if the tag is cut short.
	size, length, offset int
	literal              bool
}

func readTag(data []byte) tag {
	if len(data) == 0 {
		return tag{}
	}
	first := int(data[0])
	extra := [4]int{max(0, first>>2-59), 1, 2, 4}[first&3]
	if 1+extra > len(data) {
		return tag{}
	}
	t := tag{size: 1 + extra, length: first>>2 + 1, literal: first&3 == 0}
	for i := extra; i > 0; i-- {
		t.offset = t.offset<<8 | int(data[i])
	}
	if t.literal && extra > 0 {
		t.length, t.offset = t.offset+1, 0
	} else if first&3 == 1 {
		t.length, t.offset = first>>2&7+4, t.offset|first>>5<<8
	}
	return t
}

// repeat makes a copy at out[made:], and reports whether it fits. It may overlap what it makes.
func (t tag) repeat(out []byte, made int) bool {
	from, end := made-t.offset, made+t.length
	if t.offset == 0 || from < 0 || end > len(out) {
		return false
	}
	for made < end {
		made += copy(out[made:end], out[from:made])
	}
	return true
}
