package fetch

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/order"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/store/local"
	"headrace/internal/store/retry"
	"headrace/internal/table"
)

const (
	rowBytes  = 10_000
	batchSize = 16
)

// rows is a format whose shards have so many rows of one blob. It counts what the scheduler asks of it.
type rows struct {
	counts        []int64
	failAt        int64
	open, decoded atomic.Int64
	// enterable shards give pieces of unequal counts, and every so many of those lag.
	enterable bool
	lagEvery  int64
}

var errBroken = errors.New("broken")

func (*rows) Probe(context.Context, *format.Shard) (*format.Layout, error) {
	return nil, errors.ErrUnsupported
}

func (r *rows) Stream(_ context.Context, shard *format.Shard, _ *arrow.Schema, from format.Cursor, _ int64) (format.Stream, error) {
	if r.open.Add(1); r.enterable {
		first := (from.Within.From + rowBytes - 1) / rowBytes
		return &rowStream{rows: r, next: first, left: (from.Within.To+rowBytes-1)/rowBytes - first}, nil
	}
	return &rowStream{rows: r, left: shard.Object.Size / rowBytes}, nil
}

type rowStream struct {
	*rows
	next, left int64
}

func (s *rowStream) Next(rows int, bytes int64) (*table.Chunk, error) {
	n := min(int64(rows), s.left, max(1, bytes/rowBytes))
	if s.enterable {
		n -= n * (s.next % 3) / 5
	}
	if s.lagEvery > 0 && s.decoded.Load()%s.lagEvery == 0 {
		time.Sleep(5 * time.Millisecond)
	}
	if s.next += n; n == 0 {
		return nil, io.EOF
	} else if s.left -= n; s.decoded.Add(n) > s.failAt && s.failAt > 0 {
		return nil, errBroken
	}
	chunk := &table.Chunk{Len: int(n), Columns: []table.Column{{Blobs: slices.Repeat([][]byte{make([]byte, rowBytes)}, int(n))}}}
	for row := s.next - n; row < s.next; row++ {
		chunk.Starts = append(chunk.Starts, row)
	}
	return chunk, nil
}

func (*rowStream) Cursor() format.Cursor { return format.Cursor{} }
func (s *rowStream) Close() error        { s.open.Add(-1); return nil }

// start feeds one rank from uncounted shards.
func (r *rows) start(ctx context.Context, memory, hold int64, endless bool) *Feed {
	d := &dataset.Dataset{
		Source: &source.Source{Label: "rows", Counters: &retry.Counters{}}, Kind: dataset.Sequential, Streamer: r, Notify: func(string) {},
		Schema: arrow.NewSchema([]arrow.Field{table.Field("bin", arrow.BinaryTypes.LargeBinary)}, nil), Uncounted: &order.Uncounted{SampleBytes: rowBytes, Hold: hold, Enterable: r.enterable},
	}
	for _, count := range r.counts {
		d.Shards = append(d.Shards, &format.Shard{Object: &store.Object{Store: local.New(), Size: count * rowBytes}})
		d.Uncounted.Sizes, d.Bytes = append(d.Uncounted.Sizes, count*rowBytes), d.Bytes+count*rowBytes
	}
	plan := &order.Plan{
		Settings: order.Settings{Shuffle: true, Window: 24 * (hold + 128<<10)}, Samples: order.Endless, Bytes: d.Bytes, Uncounted: d.Uncounted,
		Step: batchSize, WorldSize: 1, Adjacent: batchSize,
	}
	if r.enterable {
		plan.Window, plan.Block = 256*50*rowBytes, 50*rowBytes
	}
	at := plan.Start(0)
	job := Job{Context: ctx, Dataset: d, Schema: d.Schema, BatchSize: batchSize, Budget: NewBudget(ctx, memory, d.Notify)}
	return Lanes(job, Order{Turns: plan.Turns(at, order.Endless, 0), Ranks: 1, Marks: make([]order.Mark, at.Last().Lanes), Endless: endless})
}

func (f *Feed) used() (bytes int64) {
	f.Budget.update(func() { bytes = f.Budget.used })
	return bytes
}

func TestUnequalLanesGiveEachSampleOnceInFullBatchesWithinTheBudget(t *testing.T) {
	r, total := &rows{}, int64(0)
	for i := range int64(60) {
		r.counts = append(r.counts, i*i%17*40)
		total += r.counts[i]
	}
	feed, seen := r.start(t.Context(), 96<<20, 100<<10, false), map[int64]bool{}
	for {
		samples, err := feed.Next(batchSize)
		if err == io.EOF {
			break
		}
		require.NoError(t, err)
		require.Len(t, samples, int(min(batchSize, total-int64(len(seen)))))
		require.LessOrEqual(t, feed.used(), feed.Budget.dataLimit()*9/8)
		for _, sample := range samples {
			require.False(t, seen[sample.ID])
			seen[sample.ID] = true
		}
	}
	require.Len(t, seen, int(total))
	require.Equal(t, total, r.decoded.Load(), "nothing is decoded twice")
	require.Positive(t, feed.Holes)
	require.Zero(t, feed.used())
}

func TestReadsThatLagChangeNeitherTheSamplesNorTheMarks(t *testing.T) {
	read := func(lagEvery int64) (ids []int64, marks [][]order.Mark) {
		r := &rows{counts: []int64{9000, 31_000}, enterable: true, lagEvery: lagEvery}
		feed := r.start(t.Context(), 160<<20, 0, false)
		for {
			samples, err := feed.Next(batchSize)
			if err == io.EOF {
				require.Zero(t, feed.used())
				return ids, marks
			}
			require.NoError(t, err)
			for _, sample := range samples {
				ids = append(ids, sample.ID)
			}
			marks = append(marks, slices.Clone(feed.Marks))
		}
	}
	ids, marks := read(0)
	lagged, laggedMarks := read(7)
	require.True(t, slices.Equal(ids, lagged) && slices.EqualFunc(marks, laggedMarks, slices.Equal))
	require.Len(t, ids, 40_000)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 40_000)
}

func TestAFeedReadsLittleAheadAndClosesItsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rows{counts: slices.Repeat([]int64{1 << 20}, 8)}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		feed := r.start(ctx, 0, 100<<10, true)
		_, err := feed.Next(batchSize)
		require.NoError(t, err)
		synctest.Wait()
		require.LessOrEqual(t, r.decoded.Load()*rowBytes, int64(2*firstAhead))
		cancel()
		synctest.Wait()
		require.Zero(t, r.open.Load())
	})
}

func TestAFeedEndsWithTheCause(t *testing.T) {
	for want, feed := range map[string]*Feed{
		"broken":           (&rows{counts: []int64{5000, 5000}, failAt: 3000}).start(t.Context(), 0, 0, true),
		"holds no samples": (&rows{counts: []int64{0, 0}}).start(t.Context(), 0, 0, true),
		"raise memory":     (&rows{counts: []int64{50, 50, 50}}).start(t.Context(), LeastMemory, 30<<20, true),
	} {
		var err error
		for err == nil {
			_, err = feed.Next(batchSize)
		}
		require.ErrorContains(t, err, want)
	}
}
