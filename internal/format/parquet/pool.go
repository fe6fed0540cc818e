package parquet

import (
	"math/bits"
	"sync"
)

// Buffers that no result points into are used again. Their sizes rise in eighths of a power of two.
var pools [8 * 24]sync.Pool

func poolOf(size int) (pool *sync.Pool, capacity int) {
	if size < 4<<10 || size > 8<<20 {
		return nil, size
	}
	shift := bits.Len(uint(size-1)) - 4
	eighths := (size-1)>>shift + 1
	return &pools[8*shift+eighths-9], eighths << shift
}

func borrow(size int) []byte {
	pool, capacity := poolOf(size)
	if pool != nil {
		if buffer, ok := pool.Get().(*[]byte); ok {
			return (*buffer)[:size]
		}
	}
	return make([]byte, size, capacity)
}

func giveBack(buffers ...[]byte) {
	for _, buffer := range buffers {
		if pool, capacity := poolOf(cap(buffer)); pool != nil && capacity == cap(buffer) {
			pool.Put(&buffer)
		}
	}
}

// shrink moves data into a buffer of its own size, and gives back the one that it lay in.
func shrink(data, buffer []byte) []byte {
	var kept []byte
	if len(data) > 0 {
		kept = borrow(len(data))
		copy(kept, data)
	}
	giveBack(buffer)
	return kept
}
