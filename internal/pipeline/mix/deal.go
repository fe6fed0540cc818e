package mix

import (
	"math"
	"math/bits"
	"slices"
)

// Slot j of every step is column j, which one rank reads whatever the number of ranks. Each column deals its own
// steps to the parts, so a part's lanes stay on one rank. Part k is read in its own order, with seed + k.
// A column deals by halving the list of parts: see leftOf. Unshuffled, ranks take the columns of counted data in turn.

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
	// wheel, if set, deals in the place of halving.
	wheel wheel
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
	if t.wheel != 0 {
		return t.wheel.part(t.phases[number].Weights, position-column+t.numbered(column))
	}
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
		if before := t.draws(column, p.From); t.wheel != 0 {
			t.wheel.count(p.Weights, before*t.columns+t.numbered(column), t.columns, t.draws(column, end)-before, counts)
			continue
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

// counts has, for each of so many parts, what count gives for each column.
func (t timeline) counts(n int64, parts int) [][]int64 {
	byPart, byColumn := make([][]int64, parts), make([]int64, parts)
	for column := range t.columns {
		t.count(column, n, byColumn)
		for part, count := range byColumn {
			byPart[part] = append(byPart[part], count)
		}
	}
	return byPart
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

func sum[T int64 | float64](values []T) (total T) {
	for _, value := range values {
		total += value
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
	return uint64(t.numbered(column))*strides[depth] + uint64(phase)*strides[mostDepth-1-depth]
}

func (t timeline) numbered(column int64) int64 {
	if t.ranks > 1 {
		return column%t.ranks*(t.columns/t.ranks) + column/t.ranks
	}
	return column
}
