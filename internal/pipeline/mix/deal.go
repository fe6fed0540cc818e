package mix

import (
	"math"
	"math/bits"
	"slices"
)

// Slot j of every step is column j, which one rank reads whatever the number of ranks. Each column deals its own
// steps to the parts, so a part's lanes stay on one rank. docs/mixing.md specifies this.

// phase is a stretch of the stream with fixed weights, From so many samples after the cut.
type phase struct {
	From    int64     `json:"from"`
	Weights []float64 `json:"weights"`
}

// timeline is the phases since the cut, at columns samples a step.
type timeline struct {
	phases  []phase
	columns int64
	// ranks, if set, took the columns in turn, and their offsets are numbered rank by rank.
	ranks int64
}

// draws counts a column's slots among the first n samples.
func (t timeline) draws(column, n int64) int64 { return (n - column + t.columns - 1) / t.columns }

// part says which part fills a position.
func (t timeline) part(position int64) int {
	number := len(t.phases) - 1
	for t.phases[number].From > position {
		number--
	}
	column := position % t.columns
	n := position/t.columns - t.draws(column, t.phases[number].From)
	weights, first := t.phases[number].Weights, 0
	for depth := 0; len(weights) > 1; depth++ {
		half, start := len(weights)/2, t.offset(column, number, depth)
		if left := leftOf(weights, n, start); leftOf(weights, n+1, start) > left {
			weights, n = weights[:half], left
		} else {
			weights, first, n = weights[half:], first+half, n-left
		}
	}
	return first
}

// count sets how many of the first n samples each part gave to a column.
func (t timeline) count(column, n int64, counts []int64) {
	clear(counts)
	for number, p := range t.phases {
		end := n
		if number+1 < len(t.phases) {
			end = min(n, t.phases[number+1].From)
		}
		if end <= p.From {
			return
		}
		var split func(weights []float64, counts []int64, n int64, depth int)
		split = func(weights []float64, counts []int64, n int64, depth int) {
			if len(weights) == 1 {
				counts[0] += n
				return
			}
			half, left := len(weights)/2, leftOf(weights, n, t.offset(column, number, depth))
			split(weights[:half], counts, left, depth+1)
			split(weights[half:], counts[half:], n-left, depth+1)
		}
		split(p.Weights, counts, t.draws(column, end)-t.draws(column, p.From), 0)
	}
}

// lag bounds how many more samples of a part one column has had than another.
func (t timeline) lag() int {
	return 2 + 2*len(t.phases)*bits.Len(uint(len(t.phases[len(t.phases)-1].Weights)))
}

// until returns the phases that have begun before a position.
func (t timeline) until(position int64) []phase {
	if end := slices.IndexFunc(t.phases, func(p phase) bool { return p.From >= position }); end >= 0 {
		return t.phases[:end:end]
	}
	return t.phases
}

// leftOf is how many of n draws go to the first half of the weights: its share of n, plus start/2^64, rounded down.
func leftOf(weights []float64, n int64, start uint64) int64 {
	left, right := sum(weights[:len(weights)/2]), sum(weights[len(weights)/2:])
	if left == 0 {
		return 0
	}
	share := left / (left + right)
	if share >= 1 {
		return n
	}
	high, low := bits.Mul64(uint64(n), uint64(math.Ldexp(share, 63))<<1)
	_, carry := bits.Add64(low, start, 0)
	return int64(high + carry)
}

func sum(weights []float64) (total float64) {
	for _, weight := range weights {
		total += weight
	}
	return total
}

// strides are the fractional parts of the golden ratio and of the roots of 2, 3, 7, 11, 13, 17, 19, 23 and 29.
// Their multiples spread evenly, so the roundings of adjacent columns cancel within a batch.
var strides = [mostDepth]uint64{
	0x9e3779b97f4a7c15, 0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0xa54ff53a5f1d36f1, 0x510e527fade682d1,
	0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179, 0xcbbb9d5dc1059ed8, 0x629a292a367cd507,
}

const (
	mostDepth = 10
	mostParts = 1 << mostDepth
)

func (t timeline) offset(column int64, phase, depth int) uint64 {
	if t.ranks > 1 {
		column = column%t.ranks*(t.columns/t.ranks) + column/t.ranks
	}
	return uint64(column)*strides[depth] + uint64(phase)*strides[mostDepth-1-depth]
}
