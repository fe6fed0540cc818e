package expression

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
)

// Room lends slices that serve one batch of rows, so that the next batch finds them in the processor's cache.
// A nil Room allocates.
type Room struct {
	slices [32][]int64
	lent   int
}

var rooms = sync.Pool{New: func() any { return new(Room) }}

// NewRoom is for one goroutine.
func NewRoom() *Room { return rooms.Get().(*Room) }

// Release takes back all that was lent.
func (r *Room) Release() {
	r.lent = 0
	rooms.Put(r)
}

// Ints holds whatever its last user left.
func (r *Room) Ints(count int) []int64 {
	if r == nil || count <= 1 || r.lent == len(r.slices) {
		return make([]int64, count)
	}
	own := &r.slices[r.lent]
	if r.lent++; cap(*own) < count {
		*own = make([]int64, count)
	}
	return (*own)[:count:count]
}

func (r *Room) floats(count int) []float64 {
	return arrow.GetData[float64](arrow.GetBytes(r.Ints(count)))
}

// Bit is 1 for true, and takes no branch.
func Bit(is bool) int64 {
	if is {
		return 1
	}
	return 0
}
