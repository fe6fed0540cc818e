package bridge

import "unsafe"

// prefetch starts to bring the first KiB of a value into the cache.
//
//go:noescape
func prefetch(value []byte)

//go:noescape
func streamLines(to, from []byte)

const line, largeValue = 64, 16 << 10

// appendValue needs the capacity. A batch of large values outgrows the cache, so they are written past it, in whole
// lines, which spares reading each line first.
func appendValue(out, value []byte) []byte {
	if len(value) < largeValue {
		return append(out, value...)
	}
	to := out[len(out) : len(out)+len(value)]
	first := int(-uintptr(unsafe.Pointer(&to[0])) % line)
	last := first + (len(to)-first)/line*line
	copy(to[:first], value)
	streamLines(to[first:last], value[first:last])
	copy(to[last:], value[last:])
	return out[:len(out)+len(value)]
}
