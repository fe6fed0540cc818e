package dataset

import (
	"fmt"
	"sync"

	"headrace/internal/order"
)

// List is whole numbers by position.
type List = order.List

// Selection says which stored sample is at each position of a view.
type Selection struct {
	List
	// Rising means that no id is smaller than the one before it.
	Rising bool
	// Sorted returns the same ids, rising. A shuffle starts from that, so that its blocks are neighbours in storage.
	Sorted func() List

	units func() (units, blocks []order.Unit)
}

// Select returns a view of these stored samples. Sorted is nil if the ids are rising.
func (d *Dataset) Select(change string, ids List, sorted func() List) *Dataset {
	s := &Selection{List: ids, Rising: sorted == nil, Sorted: func() List { return ids }}
	if sorted != nil {
		s.Sorted = sync.OnceValue(sorted)
	}
	s.units = sync.OnceValues(func() (_, _ []order.Unit) {
		return order.UnitsOf(s.Sorted(), d.Units, pickHold), order.UnitsOf(s.Sorted(), d.Blocks, pickHold)
	})
	view := d.Derive(change)
	view.Selection, view.Draw, view.Samples = s, nil, ids.Len()
	view.Bytes = d.Bytes / d.Samples * view.Samples
	return view
}

// pickHold is what a stream over selected samples decodes at once, before it drops the others.
const pickHold = 256 << 10

// SortedUnits returns Units and Blocks or, in a selection of streamed data, those of its Sorted positions.
func (d *Dataset) SortedUnits() (units, blocks []order.Unit) {
	if d.Selection == nil || d.Ranged() {
		return d.Units, d.Blocks
	}
	return d.Selection.units()
}

// ID is the stored sample at a position. Find, Blocks, Ranger and Streamer know only stored samples.
func (d *Dataset) ID(position int64) int64 {
	if d.Selection == nil {
		return position
	}
	return d.Selection.At(position)
}

// Stored counts the samples in the shards.
func (d *Dataset) Stored() int64 { return d.starts[len(d.starts)-1] }

// FirstID is the id of a shard's first sample.
func (d *Dataset) FirstID(shard int) int64 { return d.starts[shard] }

// Reshaped reports whether the stored samples are other ones than those of the opened dataset.
func (d *Dataset) Reshaped() bool { return &d.starts[0] != &d.Root().starts[0] }

// IDs is a List in memory.
type IDs []int64

// Len counts the ids.
func (ids IDs) Len() int64 { return int64(len(ids)) }

// At returns one id.
func (ids IDs) At(position int64) int64 { return ids[position] }

// IDsAt is ID for positions that a user asked for.
func (d *Dataset) IDsAt(positions []int64) ([]int64, error) {
	if err := d.NeedCounts("lookups"); err != nil {
		return nil, err
	}
	ids := make([]int64, len(positions))
	for i, position := range positions {
		if position < 0 || position >= d.Samples {
			return nil, fmt.Errorf("%s has samples 0 to %d, and %d was asked for", d.Source.Label, d.Samples-1, position)
		}
		ids[i] = d.ID(position)
	}
	return ids, nil
}
