package view

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"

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
	members, err := byClass(parent, draw, shares.Len(), classes.At, classes)
	if err != nil {
		return nil, err
	}
	share := func(class int64) float64 {
		if draw.Starts[class] == draw.Starts[class+1] {
			return 0
		}
		return shares.float(class)
	}
	unit, err := unitFor(shares.Len(), share)
	if err != nil {
		return nil, fmt.Errorf("the shares of the classes that have samples: %w", err)
	}
	for class := range shares.Len() {
		draw.Weights = append(draw.Weights, draw.Weights[class]+unit.of(share(class)))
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
	unit, err := unitFor(weights.Len(), weights.float, weights)
	if err != nil {
		return nil, err
	}
	var total int64
	scan(weights.Len(), func(from, to int64) {
		for i := from; i < to; i++ {
			total += unit.of(weights.float(i))
		}
	}, weights)
	// Class c holds the samples that come up to 2^c times.
	once := max(1, total/max(1, a.Samples))
	classOf := func(i int64) int64 {
		if weight := unit.of(weights.float(i)); weight > once {
			return int64(bits.Len64(uint64((weight - 1) / once)))
		}
		return 0
	}
	draw := &order.Draw{Samples: a.Samples, Group: 1}
	members, err := byClass(parent, draw, int64(bits.Len64(uint64((total-1)/once)))+1, classOf, weights)
	if err != nil {
		return nil, err
	}
	weightOf := func(member int64) int64 { return unit.of(weights.float(members.At(member))) }
	checkpoints, running := make([]int64, 0, members.Len()/checkpointEvery+1), int64(0)
	scan(members.Len(), func(from, to int64) {
		for member := from; member < to; member++ {
			if member%checkpointEvery == 0 {
				checkpoints = append(checkpoints, running)
			}
			for draw.Starts[len(draw.Weights)] == member {
				draw.Weights = append(draw.Weights, running)
			}
			running += weightOf(member)
		}
	}, members, weights)
	for len(draw.Weights) < len(draw.Starts) {
		draw.Weights = append(draw.Weights, total)
	}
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

// unitFor keeps the sum of the weights below 2^62.
func unitFor(count int64, weight func(int64) float64, arrays ...*Numbers) (unit, error) {
	largest, valid := 0.0, true
	scan(count, func(from, to int64) {
		for i := from; i < to; i++ {
			if w := weight(i); w > largest {
				largest = w
			} else if !(w >= 0) {
				valid = false
			}
		}
	}, arrays...)
	if !valid || largest == 0 || math.IsInf(largest, 0) {
		return unit{}, errWeights
	}
	_, exponent := math.Frexp(largest)
	shift := 62 - bits.Len64(uint64(count)) - exponent
	return unit{math.Ldexp(1, shift/2), math.Ldexp(1, shift-shift/2)}, nil
}

// byClass sorts the parent's positions by class, and sets the draw's Starts.
func byClass(parent *dataset.Dataset, draw *order.Draw, classes int64, classOf func(int64) int64, from *Numbers) (*Numbers, error) {
	draw.Starts = make([]int64, classes+1)
	fits := true
	scan(parent.Samples, func(first, end int64) {
		for position := first; position < end && fits; position++ {
			class := classOf(position)
			if fits = uint64(class) < uint64(classes); fits {
				draw.Starts[class+1]++
			}
		}
	}, from)
	if !fits {
		return nil, misfit(parent, "classes")
	}
	for class := range classes {
		draw.Starts[class+1] += draw.Starts[class]
	}
	members, err := scratch(parent.Samples, parent.Samples)
	if err != nil {
		return nil, err
	}
	next := slices.Clone(draw.Starts)
	scan(parent.Samples, func(first, end int64) {
		for position := first; position < end; position++ {
			class := classOf(position)
			members.Set(next[class], position)
			next[class]++
		}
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
