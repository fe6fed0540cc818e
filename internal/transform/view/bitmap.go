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
	data := b.bits.data[at:]
	if len(data) < 8 {
		var padded [8]byte
		copy(padded[:], data)
		data = padded[:]
	}
	word := binary.LittleEndian.Uint64(data)
	runtime.KeepAlive(b.bits)
	return word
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

// lookup is At for many. It walks from one position to the next where they are near.
func (b *bitmap) lookup(positions []int64) {
	const near = 32
	// The lowest bit of word, which lies at a byte, is that of current.
	current, at, word := int64(-2*near), 0, uint64(0)
	for i, position := range positions {
		if uint64(position-current) > near {
			bit := b.At(position)
			current, at = position, int(bit/64*8)
			word = b.word(at) >> (bit % 64) << (bit % 64)
		}
		for ; current < position; current++ {
			for word &= word - 1; word == 0; word = b.word(at) {
				at += 8
			}
		}
		positions[i] = int64(at)*8 + int64(bits.TrailingZeros64(word))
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
