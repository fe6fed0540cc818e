package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/order"
	"headrace/internal/table"
)

// laneReader reads one lane of uncounted data, block after block.
type laneReader struct {
	ctx     context.Context
	dataset *dataset.Dataset
	schema  *arrow.Schema
	route   *order.Route
	lane    int
	endless bool
	barren  *atomic.Int64
	tally

	// block is being read, and began with item begin. Item is the next one, and row its row in the shard.
	block, begin, item, row int64
	// passed counts the rows that were read, for route.Begun, and dropped the blocks of which nothing was wanted.
	passed, dropped int64
	extent          order.Extent
	stream          format.Stream
	ended           bool
}

// uncountedID numbers a row of a chunk by where it starts in its shard, or else as the shard's n-th.
func uncountedID(shard int, chunk *table.Chunk, row int, n int64) int64 {
	if chunk.Starts != nil {
		n = chunk.Starts[row]
	}
	return int64(shard)<<40 | n
}

// seek starts from a mark, if that is not past an item.
func (r *laneReader) seek(mark order.Mark, item int64) {
	if mark.Block > 0 && mark.Item <= item {
		r.block, r.begin, r.item, r.passed = mark.Block, mark.Item, mark.Item, math.MaxInt64/2
	}
}

// read returns at least so many items from first on, unless the lane ends, and stops soon after bytes.
// The marks are those of the blocks that they come from.
func (r *laneReader) read(first, least, bytes int64) (samples []Sample, marks []order.Mark, err error) {
	for int64(len(samples)) < least && !r.ended {
		mark, from, passed := order.Mark{Block: r.block, Item: r.begin}, r.item, r.passed
		wanted, ask := samples == nil, bytes
		if !wanted {
			ask = max(1, bytes/least*(least-int64(len(samples))))
		}
		more, err := r.next(first, ask)
		if err != nil {
			return nil, nil, err
		}
		if more = more[min(max(0, first-from), int64(len(more))):]; len(more) == 0 {
			if r.block > mark.Block && r.begin > mark.Item && r.begin <= first {
				r.dropped++
			}
			continue
		}
		if begun := r.route.Begun; (len(marks) == 0 || marks[len(marks)-1] != mark) && (wanted || from == mark.Item) &&
			(begun == nil || from == mark.Item && passed >= begun.Rows[r.lane]) {
			marks = append(marks, mark)
		}
		if wanted {
			samples = more
		} else {
			samples = append(samples, more...)
		}
	}
	return samples, marks, nil
}

// next returns the next window or, without windows, the next chunk. Nothing before item first has to be kept.
func (r *laneReader) next(first, bytes int64) (samples []Sample, err error) {
	window := r.route.Window
	if window < 2 {
		rows := int64(math.MaxInt32)
		if r.item < first {
			rows, bytes = first-r.item, max(bytes, pickBytes)
		}
		samples, _, err = r.chunk(nil, rows, bytes, r.item >= first)
		return samples, err
	}
	from := r.item
	for more := true; more && int64(len(samples)) < window; {
		if samples, more, err = r.chunk(samples, window-int64(len(samples)), chunkBytes, from+window > first); err != nil {
			return nil, err
		}
	}
	if from+window <= first {
		return nil, nil
	}
	permutation := r.route.Shuffle(r.lane, from, int64(len(samples)))
	return shuffled(samples, &permutation), nil
}

// chunk appends up to so many samples, and says whether their block may have more. Unless they are kept, only their
// number is of use.
func (r *laneReader) chunk(samples []Sample, rows, bytes int64, kept bool) (_ []Sample, more bool, err error) {
	if r.stream == nil {
		if r.extent = r.route.Extent(r.lane, r.block); r.extent.Pass > 0 && !r.endless {
			r.ended = true
			return samples, false, nil
		}
		r.row = r.extent.Row
	}
	chunk, err := r.decode(rows, bytes)
	if corrupt := new(format.Corrupt); errors.As(err, &corrupt) && r.dataset.SkipErrors {
		r.dataset.SkipShard(err)
		err = io.EOF
	}
	if err != nil {
		if r.add(nil); err == io.EOF { // a fault that wraps it is no clean end
			err = r.endBlock()
		}
		return samples, false, err
	}
	before := len(samples)
	if samples == nil {
		samples = make([]Sample, 0, chunk.Len)
	}
	for row := range chunk.Len {
		if begun := r.route.Begun; begun == nil || begun.Keep(r.lane, r.row, r.passed) {
			samples = append(samples, Sample{Ref: table.Ref{Chunk: chunk, Row: row}, ID: uncountedID(r.extent.Shard, chunk, row, r.row), Shard: r.extent.Shard})
		}
		r.row, r.passed = r.row+1, r.passed+1
	}
	if r.item += int64(len(samples) - before); !kept {
		chunk = nil
	}
	r.add(chunk)
	return samples, true, nil
}

func (r *laneReader) decode(rows, bytes int64) (chunk *table.Chunk, err error) {
	shard, e := r.dataset.Shards[r.extent.Shard], r.extent
	defer guard(shard.URL, &err)
	if r.stream == nil {
		from := format.Cursor{Row: e.Row, Offset: e.Offset, Within: format.Range{From: e.From, To: e.To}}
		stream, err := r.dataset.Streamer.Stream(r.ctx, shard, r.schema, from, -1)
		if err != nil {
			return nil, err
		}
		r.stream = stream
	}
	return r.tally.next(r.stream, rows, bytes)
}

func (r *laneReader) endBlock() error {
	r.close()
	empty := r.item == r.begin
	if r.block, r.begin = r.block+1, r.item; !empty {
		r.barren.Store(0)
	} else if r.endless && r.barren.Add(1) > 64+16*r.route.Blocks {
		return fmt.Errorf("%s holds no samples to take steps over", r.dataset.Source.Label)
	}
	return nil
}

func (r *laneReader) close() {
	if r != nil && r.stream != nil {
		r.stream.Close()
		r.stream = nil
	}
}
