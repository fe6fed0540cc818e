package view

import (
	"encoding/binary"
	"math/bits"
	"runtime"
	"slices"
)

// lineBytes is how much of a bitmap one count covers.
const lineBytes = 64

// bitmap lists its set bits, the lowest of each byte first.
type bitmap struct {
	bits *Numbers
	// before counts the set bits before each line, and all of them.
	before []int64
}

func newBitmap(array *Numbers) *bitmap {
	b := &bitmap{bits: array, before: make([]int64, 1, len(array.data)/lineBytes+2)}
	for start, count := 0, int64(0); start < len(array.data); start += lineBytes {
		for at := start; at < min(start+lineBytes, len(array.data)); at += 8 {
			count += int64(bits.OnesCount64(b.word(at)))
		}
		b.before = append(b.before, count)
	}
	return b
}

func (b *bitmap) word(at int) uint64 {
	var word [8]byte
	copy(word[:], b.bits.data[at:])
	runtime.KeepAlive(b.bits)
	return binary.LittleEndian.Uint64(word[:])
}

func (b *bitmap) Len() int64 { return b.before[len(b.before)-1] }

func (b *bitmap) At(position int64) int64 {
	next, _ := slices.BinarySearch(b.before, position+1)
	skip := int(position - b.before[next-1])
	for at := (next - 1) * lineBytes; ; at += 8 {
		word := b.word(at)
		if count := bits.OnesCount64(word); skip >= count {
			skip -= count
			continue
		}
		for range skip {
			word &= word - 1
		}
		return int64(at)*8 + int64(bits.TrailingZeros64(word))
	}
}

// rank counts the set bits below one.
func (b *bitmap) rank(bit int64) int64 {
	line, last := int(bit/8/lineBytes), int(bit/64*8)
	count := bits.OnesCount64(b.word(last) & (1<<(bit%64) - 1))
	for at := line * lineBytes; at < last; at += 8 {
		count += bits.OnesCount64(b.word(at))
	}
	return b.before[line] + int64(count)
}
