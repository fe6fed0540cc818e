package view

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
)

const mostDrawn = 1 << 40

var errWeights = errors.New("weights must be finite and not negative, and at least one must be positive")

// ByClass is an epoch in which class c has Shares[c], in adjacent groups of one class.
type ByClass struct {
	Classes, Shares Array
	Samples, Group  int64
}

// Balance returns the view of such epochs.
func Balance(parent *dataset.Dataset, a ByClass) (*dataset.Dataset, error) {
	classes, err := a.Classes.Whole()
	if err != nil {
		return nil, err
	}
	shares, err := a.Shares.open("f8")
	if err != nil {
		return nil, err
	}
	if classes.Len() != parent.Samples {
		return nil, misfit(parent, "classes")
	}
	draw := &order.Draw{Samples: a.Samples, Group: a.Group, Weights: []int64{0}}
	members, err := byClass(parent, draw, shares.Len(), classes.Read, classes)
	if err != nil {
		return nil, err
	}
	used := make([]float64, shares.Len())
	for class := range used {
		if draw.Starts[class] < draw.Starts[class+1] {
			used[class] = shares.float(int64(class))
		}
	}
	unit, err := unitFor(&Numbers{data: arrow.GetBytes(used), width: 8})
	if err != nil {
		return nil, fmt.Errorf("the shares of the classes that have samples: %w", err)
	}
	for class := range shares.Len() {
		draw.Weights = append(draw.Weights, draw.Weights[class]+unit.of(used[class]))
	}
	return drawn(parent, fmt.Sprintf("balance %s %s %d %d", a.Classes.Hash, a.Shares.Hash, a.Samples, a.Group), draw, members)
}

// ByWeight is an epoch in which each sample comes as often as its weight says, rounded up or down.
type ByWeight struct {
	Weights Array
	Samples int64
}

// checkpointEvery is how many members one running weight covers.
const checkpointEvery = 32

// Weight returns the view of such epochs.
func Weight(parent *dataset.Dataset, a ByWeight) (*dataset.Dataset, error) {
	weights, err := a.Weights.open("f4", "f8")
	if err != nil {
		return nil, err
	}
	if weights.Len() != parent.Samples {
		return nil, misfit(parent, "weights")
	}
	unit, err := unitFor(weights)
	if err != nil {
		return nil, err
	}
	var sum atomic.Int64
	Sweep(weights.Len(), Workers(0), func(_ int, places, room []int64) {
		var own int64
		for _, weight := range unit.read(weights, places[0], room) {
			own += weight
		}
		sum.Add(own)
	}, weights)
	// Class c holds the samples that come up to 2^c times.
	total := sum.Load()
	once := max(1, total/max(1, a.Samples))
	classOf := func(from int64, out []int64) {
		onceBits := bits.Len64(uint64(once))
		for i, weight := range unit.read(weights, from, out) {
			// This is the length in bits of (weight-1) / once.
			less := uint64(max(weight, 1) - 1)
			shift := max(0, bits.Len64(less)-onceBits)
			out[i] = int64(shift) + int64((uint64(once)<<shift-1-less)>>63)
		}
	}
	draw := &order.Draw{Samples: a.Samples, Group: 1}
	members, err := byClass(parent, draw, int64(bits.Len64(uint64((total-1)/once)))+1, classOf, weights)
	if err != nil {
		return nil, err
	}
	weightOf := func(member int64) int64 { return unit.of(weights.float(members.At(member))) }
	checkpoints := make([]int64, (members.Len()+checkpointEvery-1)/checkpointEvery+1)
	Sweep(members.Len(), Workers(0), func(_ int, places, positions []int64) {
		members.Read(places[0], positions)
		for i, position := range positions {
			checkpoints[places[i]/checkpointEvery+1] += unit.of(weights.float(position))
		}
	}, members, weights)
	for i := range len(checkpoints) - 1 {
		checkpoints[i+1] += checkpoints[i]
	}
	for _, start := range draw.Starts {
		running := checkpoints[start/checkpointEvery]
		for member := start - start%checkpointEvery; member < start; member++ {
			running += weightOf(member)
		}
		draw.Weights = append(draw.Weights, running)
	}
	checkpoints = checkpoints[:len(checkpoints)-1]
	draw.Covering = func(weight int64) int64 {
		next, _ := slices.BinarySearch(checkpoints, weight+1)
		for member, running := int64(next-1)*checkpointEvery, checkpoints[next-1]; ; member++ {
			if running += weightOf(member); running > weight {
				return member
			}
		}
	}
	return drawn(parent, fmt.Sprintf("weight %s %d", a.Weights.Hash, a.Samples), draw, members)
}

// unit turns weights into whole numbers, by two powers of two, as one may be too large for a float.
type unit struct{ first, second float64 }

func (u unit) of(weight float64) int64 { return int64(weight * u.first * u.second) }

// read converts weights from one of them on, into out.
func (u unit) read(weights *Numbers, from int64, out []int64) []int64 {
	floats := arrow.GetData[float64](arrow.GetBytes(out))
	weights.readFloats(from, floats)
	for i, weight := range floats {
		out[i] = u.of(weight)
	}
	return out
}

// unitFor keeps the sum of the weights below 2^62.
func unitFor(weights *Numbers) (unit, error) {
	count, largests := weights.Len(), make([]float64, Workers(0))
	Sweep(count, len(largests), func(worker int, places, room []int64) {
		floats, largest := arrow.GetData[float64](arrow.GetBytes(room)), largests[worker]
		weights.readFloats(places[0], floats)
		for _, w := range floats {
			if w > largest {
				largest = w
			} else if !(w >= 0) {
				largest = math.Inf(1)
			}
		}
		largests[worker] = largest
	}, weights)
	largest := slices.Max(largests)
	if largest == 0 || math.IsInf(largest, 0) {
		return unit{}, errWeights
	}
	_, exponent := math.Frexp(largest)
	shift := 62 - bits.Len64(uint64(count)) - exponent
	return unit{math.Ldexp(1, shift/2), math.Ldexp(1, shift-shift/2)}, nil
}

// byClass sorts the parent's positions by class, and sets the draw's Starts.
func byClass(parent *dataset.Dataset, draw *order.Draw, classes int64, read func(from int64, classes []int64), from *Numbers) (*Numbers, error) {
	// Each worker counts its own samples, and later puts them after those of the workers before it.
	next := make([][]int64, Workers(int(classes)))
	for worker := range next {
		next[worker] = make([]int64, classes+1, classes+16) // apart from the others' cache lines
	}
	Sweep(parent.Samples, len(next), func(worker int, positions, own []int64) {
		read(positions[0], own)
		counts := next[worker]
		for _, class := range own {
			counts[min(uint64(class), uint64(classes))]++
		}
	}, from)
	draw.Starts = make([]int64, classes+1)
	var end int64
	for class := range classes {
		for _, counts := range next {
			counts[class], end = end, end+counts[class]
		}
		draw.Starts[class+1] = end
	}
	if end != parent.Samples {
		return nil, misfit(parent, "classes")
	}
	members, err := scratch(parent.Samples, parent.Samples)
	if err != nil {
		return nil, err
	}
	Sweep(parent.Samples, len(next), func(worker int, positions, own []int64) {
		read(positions[0], own)
		places := next[worker]
		for i, class := range own {
			own[i] = places[class]
			places[class]++
		}
		members.SetAll(own, positions)
	}, from, members)
	return members, nil
}

// drawn returns the view of a draw. Its lookups give the first epoch without shuffling.
func drawn(parent *dataset.Dataset, change string, draw *order.Draw, members *Numbers) (*dataset.Dataset, error) {
	if draw.Group < 1 || draw.Samples < 1 || draw.Samples > mostDrawn || draw.Samples%draw.Group != 0 {
		return nil, fmt.Errorf("an epoch of %d samples in groups of %d cannot be drawn", draw.Samples, draw.Group)
	}
	warnIfDrawn(parent)
	draw.Member = func(member int64) int64 { return parent.ID(members.At(member)) }
	first := drawnEpoch{draw.Samples, sync.OnceValue(func() *order.Drawn { return (&order.Plan{Draw: draw}).Drawn(order.Position{}) })}
	view := parent.Select(change, first, func() dataset.List { return sorted(first, parent.Stored()) })
	view.Draw = draw
	return view, nil
}

type drawnEpoch struct {
	samples int64
	epoch   func() *order.Drawn
}

func (f drawnEpoch) Len() int64              { return f.samples }
func (f drawnEpoch) At(position int64) int64 { return f.epoch().At(position).ID }

func warnIfDrawn(parent *dataset.Dataset) {
	if parent.Draw != nil {
		parent.Notify("a view of a balanced or weighted view chooses among the samples of its first epoch: " +
			"to have them drawn anew each epoch, balance or weight last")
	}
}
