package frame

import (
	"math/bits"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/transform/view"
)

// mask is a bit for each position.
type mask struct {
	words   []uint64
	samples int64
}

func newMask(samples int64) mask { return mask{make([]uint64, (samples+63)/64), samples} }

// set gives each position one bit of its value. Several goroutines may call it at once.
func (m mask) set(positions, values []int64, bit int) {
	var at int64
	var word uint64
	values = values[:len(positions)]
	for i, position := range positions {
		if position>>6 != at {
			m.add(at, word)
			at, word = position>>6, 0
		}
		word |= uint64(values[i]) >> (bit & 63) & 1 << (position & 63)
	}
	m.add(at, word)
}

func (m mask) add(at int64, word uint64) {
	if word != 0 {
		atomic.OrUint64(&m.words[at], word)
	}
}

func (m mask) at(position int64) int64 { return int64(m.words[position>>6] >> (position & 63) & 1) }

func (m mask) count() (count int64) {
	for _, word := range m.words {
		count += int64(bits.OnesCount64(word))
	}
	return count
}

func (m mask) array() view.Array {
	return view.ArrayOf("u1", arrow.GetBytes(m.words)[:(m.samples+7)/8])
}

// parts has each position's part of a split, as a mask for each bit of its number.
type parts []mask

func newParts(samples int64, count int) (p parts) {
	for range bits.Len(uint(count - 1)) {
		p = append(p, newMask(samples))
	}
	return p
}

func (p parts) set(positions, numbers []int64) {
	for bit, m := range p {
		m.set(positions, numbers, bit)
	}
}

func (p parts) sizes(count int) []int64 {
	if count == 2 {
		second := p[0].count()
		return []int64{p[0].samples - second, second}
	}
	sizes := make([]int64, count)
	for position := range p[0].samples {
		var part int64
		for bit, m := range p {
			part |= m.at(position) << (bit & 63)
		}
		sizes[part]++
	}
	return sizes
}

func (p parts) arrays() (arrays []view.Array) {
	for _, m := range p {
		arrays = append(arrays, m.array())
	}
	return arrays
}

// sideOf takes the arrays of parts, and gives the mask of one part or else of all the others.
func sideOf(arrays []view.Array, samples, part int64, inside bool) (mask, error) {
	side := newMask(samples)
	outside := arrow.GetBytes(side.words)
	for bit, array := range arrays {
		plane, err := array.Whole()
		if err != nil {
			return side, err
		}
		view.Sweep(plane.Len(), 1, func(_ int, places, values []int64) {
			plane.Read(places[0], values)
			for i, value := range values {
				outside[places[i]] |= byte(value ^ -(part >> bit & 1))
			}
		})
	}
	for i := 0; inside && i < len(side.words); i++ {
		side.words[i] = ^side.words[i]
	}
	if rest := samples % 64; rest > 0 {
		side.words[len(side.words)-1] &= 1<<rest - 1
	}
	return side, nil
}
