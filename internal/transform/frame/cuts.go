package frame

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"sort"

	"headrace/internal/transform/view"
)

// cuts are the rising places at which [0, 1) is cut into parts.
type cuts []float64

func (c cuts) of(place float64) int64 {
	return int64(sort.Search(len(c), func(i int) bool { return c[i] > place }))
}

func (c cuts) ofDraw(draw uint64) int64 { return c.of(float64(draw>>32) / (1 << 32)) }

// phasesOf decides which way each class rounds. If all rounded alike, small classes would all avoid the small part.
func phasesOf(values []scalar, seed int64) []float64 {
	phases := make([]float64, len(values))
	for class, value := range values {
		phases[class] = (float64(value.hash(startOf(seed+1))>>48) + 0.5) / (1 << 16)
	}
	return phases
}

const histogramBits = 18

// byRank places a sample at (its draw's rank in its class + phase) / the class's size. Equal draws share a rank.
// A histogram of the draws' first bits settles nearly all, and only the cells that a cut runs through are sorted.
func (c cuts) byRank(draws []uint64, classes *classes, phases []float64, parts *view.Numbers) {
	width := max(1, histogramBits-bits.Len(uint(len(classes.counts)-1)))
	cellOf := func(position int) int { return classes.at(position)<<width | int(draws[position]>>(64-width)) }
	partAt := func(cell int, rank int64) int64 {
		return c.of((float64(rank) + phases[cell>>width]) / float64(classes.counts[cell>>width]))
	}
	counts := make([]int64, len(classes.counts)<<width)
	for position := range draws {
		counts[cellOf(position)]++
	}
	before, settled := make([]int64, len(counts)), make([]int64, len(counts))
	for cell, count := range counts {
		if cell%(1<<width) > 0 {
			before[cell] = before[cell-1] + counts[cell-1]
		}
		if settled[cell] = partAt(cell, before[cell]); settled[cell] != partAt(cell, before[cell]+count-1) {
			settled[cell] = -1
		}
	}
	unsettled := map[int][]int{}
	for position := range draws {
		if cell := cellOf(position); settled[cell] < 0 {
			unsettled[cell] = append(unsettled[cell], position)
		} else {
			parts.Set(int64(position), settled[cell])
		}
	}
	for cell, positions := range unsettled {
		slices.SortFunc(positions, func(a, b int) int { return cmp.Compare(draws[a], draws[b]) })
		rank := 0
		for i, position := range positions {
			if draws[position] != draws[positions[rank]] {
				rank = i
			}
			parts.Set(int64(position), partAt(cell, before[cell]+int64(rank)))
		}
	}
}

// byGroup takes samples with one draw as a group, which counts for the rarest class that it has.
// Each class's groups are lined up by draw, each as wide as it has samples of that class, and the line is cut.
func (c cuts) byGroup(draws []uint64, classes *classes, phases []float64, parts *view.Numbers) {
	type group struct{ class, width, part int64 }
	groups := map[uint64]group{}
	for position, draw := range draws {
		class, g := int64(classes.at(position)), groups[draw]
		if g.width == 0 || cmp.Or(cmp.Compare(classes.counts[class], classes.counts[g.class]), cmp.Compare(class, g.class)) < 0 {
			groups[draw] = group{class: class, width: 1}
		} else if class == g.class {
			groups[draw] = group{class: class, width: g.width + 1}
		}
	}
	totals, before := make([]int64, len(classes.counts)), make([]int64, len(classes.counts))
	for _, g := range groups {
		totals[g.class] += g.width
	}
	for _, draw := range slices.Sorted(maps.Keys(groups)) {
		g := groups[draw]
		// The inner conversion keeps a machine from fusing the product with the sum, and so rounding otherwise.
		g.part = c.of((float64(before[g.class]) + float64(phases[g.class]*float64(g.width))) / float64(totals[g.class]))
		before[g.class] += g.width
		groups[draw] = g
	}
	for position, draw := range draws {
		parts.Set(int64(position), groups[draw].part)
	}
}
