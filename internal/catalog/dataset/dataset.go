// Package dataset opens a source: it finds the objects, the format and the index, and decides the kind of data.
package dataset

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/index"
	"headrace/internal/catalog/lakehouse"
	"headrace/internal/format"
	"headrace/internal/order"
	"headrace/internal/source"
)

// Kind is how the data was opened, as states and `headrace info` name it. Code asks Counted and Ranged.
type Kind string

// Indexed data is counted and ranged, Coarse data counted and streamed, and Sequential data uncounted.
const (
	Indexed    Kind = "indexed"
	Coarse     Kind = "coarse"
	Sequential Kind = "sequential"
)

// Dataset is an opened source. It is safe for concurrent use.
type Dataset struct {
	Source *source.Source
	Format string
	Kind   Kind
	// Schema holds the chosen columns, and table.Key if samples have names.
	Schema *arrow.Schema
	// AllColumns, if set, is the opened dataset's Schema before columns were chosen.
	AllColumns *arrow.Schema
	// asked is what the opened dataset was asked for with.
	asked Options
	// ShowKey means that the user asked for table.Key by name.
	ShowKey bool
	Shards  []*format.Shard
	// Samples is -1 for uncounted data. Bytes is the size of the shards as stored.
	Samples, Bytes int64
	// Blocks are where a stream of counted data can start. Units are the format's coarser cut, which identities hash.
	Units, Blocks []order.Unit
	Uncounted     *order.Uncounted
	// Selection is set in a view of some of the stored samples, which Samples and Bytes then describe.
	// With Draw, each epoch has its own samples, and Selection serves only lookups.
	Selection *Selection
	Draw      *order.Draw
	// Excludes each say, by statistics, whether a filter in the stream will drop all of some stored samples.
	Excludes []func(ctx context.Context, first, end int64) (bool, error)
	// Joined has the hashes of what joins have added, which the identity leaves out.
	Joined string
	// Table is set in a lakehouse table as it was opened.
	Table *lakehouse.Table
	// Origin is the description that made this view, if one did.
	Origin     Origin
	SkipErrors bool
	Notify     func(message string)

	Ranger   format.Ranger
	Streamer format.Streamer
	// Files is set where the samples are files that a list names.
	Files format.Sourcer
	// Expansion is the memory that decoding took for 1,024 stored ones, or zero before any read.
	Expansion atomic.Int64
	// Passed is how many samples a whole pass over uncounted data has given, or zero before any.
	Passed atomic.Int64

	damaged  sync.Map // of messages
	onDamage func(error)
	// DamagedShards counts the shards whose rest was skipped.
	DamagedShards atomic.Int64

	locator format.Locator
	index   *index.Index
	allow   []string
	starts  []int64 // each shard's first id, and Samples

	// A view has the dataset that it was derived from.
	parent *Dataset
	change string
	// staged is the view whose samples a stage makes its own of.
	staged *Dataset

	reachOnce sync.Once
	reach     *source.Reach
	reachErr  error

	identityMutex sync.Mutex
	identity      string
}

// Find returns the shard that holds a sample, the sample's row in it, and how many rows there are from that one on.
func (d *Dataset) Find(id int64) (shard int, row, following int64) {
	next, _ := slices.BinarySearch(d.starts, id+1)
	return next - 1, id - d.starts[next-1], d.starts[next] - id
}

// Locate returns the offsets of rows [from, to) of an indexed shard.
func (d *Dataset) Locate(ctx context.Context, shard *format.Shard, from, to int64) ([]int64, error) {
	switch {
	case shard.Layout.Offsets != nil && d.Files == nil:
		return shard.Layout.Offsets[from : to+1], nil
	case d.index != nil && d.index.HasOffsets(shard):
		return d.index.Locate(ctx, shard, from, to)
	case d.locator != nil:
		return d.locator.Locate(ctx, shard, from, to)
	}
	return nil, fmt.Errorf("%s: the index has no offsets for it: run `headrace index` again", shard.URL())
}

// SourceOf names the object that a sample lies in.
func (d *Dataset) SourceOf(shard int, id int64) string {
	if id < 0 {
		return d.Source.Label
	} else if d.Staged() {
		return d.staged.SourceOf(shard, id)
	}
	switch s := d.Shards[shard]; {
	case d.Files != nil:
		return d.Files.SourceOf(id)
	case s.Object != nil:
		return s.URL()
	case s.Layout != nil && s.Layout.Count == int64(len(s.Parts)):
		return s.Parts[id-d.starts[shard]].URL()
	}
	return d.Source.Label
}

// SkipShard reports and counts a shard that breaks off, once.
func (d *Dataset) SkipShard(damage error) {
	d = d.Root()
	if _, known := d.damaged.LoadOrStore(damage.Error(), true); known {
		return
	}
	d.DamagedShards.Add(1)
	if d.onDamage != nil {
		d.onDamage(damage)
	} else {
		d.Notify(fmt.Sprintf("skipping the rest of a shard: %v", damage))
	}
}

// Counted reports whether the dataset has a length, and its samples have positions.
func (d *Dataset) Counted() bool { return d.Kind != Sequential }

// Ranged reports whether Ranger reads the samples. Otherwise Streamer does.
func (d *Dataset) Ranged() bool { return d.Kind == Indexed }

// InBlocks reports whether a counted view's positions are best read a block at a time, from its start.
func (d *Dataset) InBlocks() bool {
	return !d.Ranged() && d.Draw == nil && (d.Selection == nil || d.Selection.Rising)
}

// NeedCounts refuses what uncounted data cannot do.
func (d *Dataset) NeedCounts(what string) error {
	if d.Counted() {
		return nil
	} else if d.Staged() {
		return fmt.Errorf("%s, so it has no %s", d.WhyUncounted(), what)
	}
	return fmt.Errorf("%s has no index, so it has no %s: open it with index=True (--index true), or run `headrace index --publish` on it once",
		d.Source.Label, what)
}

// Length counts the samples. Uncounted data has one once a pass has gone through it.
func (d *Dataset) Length() (int64, error) {
	if passed := d.Passed.Load(); passed > 0 {
		return passed, nil
	}
	return d.Samples, d.NeedCounts("length")
}
