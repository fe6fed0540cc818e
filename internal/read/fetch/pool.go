package fetch

import (
	"math/bits"
	"slices"

	"headrace/internal/table"
)

// pool keeps read buffers for reuse: fresh memory costs more in page faults than the read that fills it.
type pool struct {
	free  map[int64][][]byte
	bytes int64
}

// capacityFor rounds up to one of eight sizes in each doubling.
func capacityFor(size int64) int64 {
	step := int64(1) << max(0, bits.Len64(uint64(size))-4)
	return (size + step - 1) / step * step
}

func (p *pool) take(size int64) []byte {
	capacity := capacityFor(size)
	for range 3 {
		if free := p.free[capacity]; len(free) > 0 {
			return p.pop(capacity)[:size]
		}
		capacity = capacityFor(capacity + 1)
	}
	return nil
}

func (p *pool) pop(capacity int64) []byte {
	free := p.free[capacity]
	buffer := free[len(free)-1]
	free[len(free)-1] = nil
	p.free[capacity], p.bytes = free[:len(free)-1], p.bytes-capacity
	return buffer
}

func (p *pool) put(buffer []byte) {
	if capacity := int64(cap(buffer)); capacity > 0 {
		if p.free == nil {
			p.free = map[int64][][]byte{}
		}
		p.free[capacity], p.bytes = append(p.free[capacity], buffer), p.bytes+capacity
	}
}

// trim drops buffers until at most room bytes are kept.
func (p *pool) trim(room int64) {
	for p.bytes > max(0, room) {
		for capacity, free := range p.free {
			if len(free) > 0 && p.bytes > room {
				p.pop(capacity)
			}
		}
	}
}

// pooledText is the memory.Allocator of one read's text. Without it, all text would be garbage for the collector.
type pooledText struct {
	budget  *Budget
	buffers [][]byte
}

const leastPooled = 16 << 10

// Allocate does not clear its memory, as the builders of text do that.
func (t *pooledText) Allocate(size int) []byte {
	if size < leastPooled {
		return table.Allocator.Allocate(size)
	}
	t.buffers = append(t.buffers, t.budget.buffer(int64(size)))
	return t.buffers[len(t.buffers)-1]
}

func (t *pooledText) Reallocate(size int, old []byte) []byte {
	moved := old[:min(size, cap(old))]
	if size > cap(old) {
		moved = t.Allocate(size)
		copy(moved, old)
	}
	for i, buffer := range t.buffers {
		if len(old) > 0 && &buffer[:1][0] == &old[0] {
			if t.buffers[i] = moved; size > cap(old) {
				t.buffers = slices.Delete(t.buffers, i, i+1)
			}
			break
		}
	}
	return moved
}

func (*pooledText) Free([]byte) {}

// slack is what the buffers take beyond their arrays.
func (t *pooledText) slack() (bytes int64) {
	for _, buffer := range t.buffers {
		bytes += int64(cap(buffer) - len(buffer))
	}
	return bytes
}
