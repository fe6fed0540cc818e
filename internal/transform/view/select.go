package view

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/table"
)

// step parses a view's arguments, for data that can have views.
func step[A any](derive func(parent *dataset.Dataset, arguments A) (*dataset.Dataset, error)) dataset.Step {
	return func(_ context.Context, parent *dataset.Dataset, text json.RawMessage) (*dataset.Dataset, error) {
		if err := parent.NeedCounts("positions to select or draw"); err != nil {
			return nil, err
		}
		var arguments A
		if err := json.Unmarshal(text, &arguments); err != nil {
			return nil, err
		}
		return derive(parent, arguments)
	}
}

func misfit(parent *dataset.Dataset, what string) error {
	return fmt.Errorf("a view's %s do not fit the %d samples of %s: make the view again", what, parent.Samples, parent.Source.Label)
}

// listed is positions, as an Array or written out.
type listed struct {
	IDs       Array
	Positions []int64
}

func selectIDs(parent *dataset.Dataset, arguments listed) (*dataset.Dataset, error) {
	if arguments.IDs.Type == "" {
		given := NewNumbers(int64(len(arguments.Positions)), parent.Samples-1)
		for i, position := range arguments.Positions {
			if position < 0 || position >= parent.Samples {
				return nil, fmt.Errorf("select was given %d, and %s has samples 0 to %d", position, parent.Source.Label, parent.Samples-1)
			}
			given.Set(int64(i), position)
		}
		arguments.IDs = given.Array()
	}
	positions, err := arguments.IDs.Whole()
	if err != nil {
		return nil, err
	}
	fits, rising, last := positions.Len() > 0, true, int64(0)
	Sweep(positions.Len(), 1, func(_ int, places, values []int64) {
		positions.Read(places[0], values)
		for _, position := range values {
			fits, rising, last = fits && uint64(position) < uint64(parent.Samples), rising && position >= last, position
		}
	}, positions)
	if !fits {
		return nil, misfit(parent, "ids")
	}
	view := choose(parent, "select "+arguments.IDs.Hash, positions, rising)
	view.Schema = table.MarkNulls(view.Schema, func(int, arrow.Field) bool { return false }) // the ids may avoid the nulls
	return view, nil
}

// Mask has a bit for each position, the lowest of each byte first.
type Mask struct{ Mask Array }

// Keep returns the view of the positions whose bits are set.
func Keep(parent *dataset.Dataset, arguments Mask) (*dataset.Dataset, error) {
	mask, err := arguments.Mask.open("u1")
	if err != nil {
		return nil, err
	}
	positions := newBitmap(mask)
	if positions.Len() == 0 || positions.At(positions.Len()-1) >= parent.Samples {
		return nil, misfit(parent, "bits")
	}
	return choose(parent, "keep "+arguments.Mask.Hash, positions, true), nil
}

// choose returns the view of these positions of its parent.
func choose(parent *dataset.Dataset, change string, positions dataset.List, rising bool) *dataset.Dataset {
	ids := positions
	if parent.Selection != nil {
		ids, rising = through{positions, parent.Selection}, rising && parent.Selection.Rising
	}
	warnIfDrawn(parent)
	if rising {
		return parent.Select(change, ids, nil)
	}
	return parent.Select(change, ids, func() dataset.List { return sorted(ids, parent.Stored()) })
}

// through looks positions up in a parent's ids.
type through struct {
	dataset.List
	parent dataset.List
}

func (t through) At(position int64) int64 { return t.parent.At(t.List.At(position)) }

// Lookup replaces positions of a view by their ids. It is fastest for neighbours.
func Lookup(d *dataset.Dataset, positions []int64) {
	if d.Selection != nil {
		lookup(d.Selection, positions)
	}
}

func lookup(list dataset.List, positions []int64) {
	switch l := list.(type) {
	case *dataset.Selection:
		lookup(l.List, positions)
	case through:
		lookup(l.List, positions)
		lookup(l.parent, positions)
	case *bitmap:
		l.lookup(positions)
	default:
		for i, position := range positions {
			positions[i] = list.At(position)
		}
	}
}

// sorted lists ids below limit in rising order: as a bitmap where that is the smaller, and a list for the rest,
// such as repeats.
func sorted(ids dataset.List, limit int64) dataset.List {
	var bits []byte
	if ids.Len() >= limit/64 {
		bits = make([]byte, (limit+7)/8)
	}
	var rest []int64
	for i := range ids.Len() {
		if id := ids.At(i); bits == nil || bits[id/8]>>(id%8)&1 == 1 {
			rest = append(rest, id)
		} else {
			bits[id/8] |= 1 << (id % 8)
		}
	}
	slices.Sort(rest)
	if bits == nil {
		return dataset.IDs(rest)
	}
	return newMerged(newBitmap(&Numbers{data: bits, width: 1}), rest)
}

// merged is the ids of a bitmap, with repeats of some.
type merged struct {
	*bitmap
	// repeats are the positions that hold the same id as the one before.
	repeats []int64
}

// newMerged takes the repeated ids, rising, and overwrites them.
func newMerged(distinct *bitmap, repeats []int64) merged {
	for i, id := range repeats {
		repeats[i] = distinct.rank(id) + int64(i) + 1
	}
	return merged{distinct, repeats}
}

func (m merged) Len() int64 { return m.bitmap.Len() + int64(len(m.repeats)) }

func (m merged) At(position int64) int64 {
	repeated, _ := slices.BinarySearch(m.repeats, position+1)
	return m.bitmap.At(position - int64(repeated))
}
