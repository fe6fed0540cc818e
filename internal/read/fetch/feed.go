// Package fetch reads ahead along the order, within one budget of bytes. A planner turns the order into pieces, each
// of which is one read, and says which of their rows make each batch. The Feed schedules those reads, and delivers.
package fetch

import (
	"context"
	"io"
	"runtime"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
	"headrace/internal/table"
)

// Job is what every feed needs. The feed stops, and drops its memory, when the context ends.
type Job struct {
	Context context.Context
	Dataset *dataset.Dataset
	// Schema holds the columns to read.
	Schema    *arrow.Schema
	BatchSize int
	// Sizes, if set, are those of the batches of a Scattered feed, and BatchSize is the largest.
	Sizes []int
	// Block is the size of a block, if the user chose one.
	Block  int64
	Budget *Budget
	// Skip reports a bad sample that a stage has left out.
	Skip func(fault error)
}

// Feed gives one rank's samples in order. One goroutine uses it.
type Feed struct {
	// Holes counts the turns so far of lanes that had ended. Marks are the latest of this rank's lanes, and Marked
	// counts their changes. Only uncounted data has these.
	Holes, Marked int64
	Marks         []order.Mark

	Job
	batches chan *plannedBatch
	readers chan struct{}
	// largest is the most bytes of one piece, given the memory.
	largest int64
	ahead   readAhead
	cores   int

	// Only the planner touches these.
	planning  *plannedBatch
	freeSeats []int32
	lastSeat  int32

	// Only Next touches these. Due are the current batch's slots that are left.
	current *plannedBatch
	due     []slot
	seats   []seat
	samples []Sample
}

// slot is a row of the piece in a seat or, in seat zero, so many holes. A list of the samples themselves would give
// the garbage collector half a million pointers to follow.
type slot struct{ seat, row int32 }

// seat holds a piece from the batch that starts it to the one that spends it, with what Next needs of it at hand.
type seat struct {
	piece *piece
	// ready is set once the piece was read. Plain is then its chunk, unless it lists its samples.
	ready bool
	plain *table.Chunk
	id    int64
	shard int
}

type plannedBatch struct {
	slots []slot
	// size counts the slots that are no holes.
	size           int
	started, spent []*piece
	demand
	err error
}

const (
	largestPiece = 4 << 20
	// mostPlanned is how many samples may be planned ahead.
	mostPlanned = 1 << 19
)

func newFeed(job Job) *Feed {
	return &Feed{
		Job: job, largest: max(largestPiece, 2*job.Block), cores: runtime.GOMAXPROCS(0), planning: &plannedBatch{},
		batches: make(chan *plannedBatch, max(4, mostPlanned/job.BatchSize)),
		readers: make(chan struct{}, concurrency(job.Dataset)),
	}
}

// Next returns the next planned batch, which is short only at the end, or io.EOF. Holes are made up for from the
// following one, and a positive n asks for so many samples. They are valid until the next call.
func (f *Feed) Next(n int) ([]Sample, error) {
	clear(f.samples)
	f.samples = f.samples[:0]
	for detached := 0; n == 0 || len(f.samples) < n; {
		if len(f.due) == 0 {
			if f.current != nil && f.current.err != nil {
				return nil, f.current.err
			}
			// There may be room for the next batch only once this one is gone.
			if err := Detach(f.Schema, f.samples[detached:]); err != nil {
				return nil, err
			}
			detached = len(f.samples)
			if err := f.nextBatch(); err == io.EOF && len(f.samples) > 0 {
				break
			} else if err != nil {
				return nil, err
			}
		}
		if n == 0 && f.current.err != nil {
			n = f.BatchSize + 1 // a batch that the planner could not finish must end in its error
		} else if n == 0 {
			n = f.current.size
		}
		if err := f.deliver(n); err != nil {
			return nil, err
		}
	}
	return f.samples, nil
}

func (f *Feed) deliver(n int) error {
	for ; len(f.due) > 0 && len(f.samples) < n; f.due = f.due[1:] {
		next := f.due[0]
		at := &f.seats[next.seat]
		if next.seat > 0 && !at.ready {
			if err := f.await(at); err != nil {
				return err
			}
		}
		switch {
		case at.plain != nil:
			f.samples = append(f.samples, Sample{Ref: table.Ref{Chunk: at.plain, Row: int(next.row)}, ID: at.id + int64(next.row), Shard: at.shard})
		case next.seat == 0:
			f.Holes += int64(next.row)
		case int(next.row) >= len(at.piece.samples):
			f.Holes++
		default:
			p := at.piece
			for ; p.passed < len(p.marks) && p.marks[p.passed].Item <= p.id+int64(next.row); p.passed++ {
				f.Marks[p.lane], f.Marked = p.marks[p.passed], f.Marked+1
			}
			f.samples = append(f.samples, p.samples[next.row])
		}
	}
	return nil
}

func (f *Feed) await(at *seat) error {
	p := at.piece
	if err := f.wait(p); err != nil {
		return err
	}
	at.ready, at.plain, at.id, at.shard = true, p.chunk, p.id, p.shard
	return nil
}

// wait returns a piece's error, once it was read.
func (f *Feed) wait(p *piece) error {
	select {
	case <-p.done:
		return p.err
	case <-f.Context.Done():
		return f.Context.Err()
	}
}

// nextBatch frees what the one before it was the last to use.
func (f *Feed) nextBatch() (err error) {
	if f.current != nil {
		f.Budget.update(func() {
			for _, p := range f.current.spent {
				f.Budget.used -= p.charge
				f.giveBack(p)
				p.chunk, p.samples, f.seats[p.seat] = nil, nil, seat{}
			}
			f.Budget.pending--
			f.ahead.deliver(f.current.demand, time.Now())
		})
	}
	if f.current, err = receive(f.Context, f.batches); err != nil {
		f.current = nil
		return err
	}
	if f.due = f.current.slots; f.seats == nil {
		f.seats = []seat{{}}
	}
	for _, p := range f.current.started {
		f.seats = append(f.seats, make([]seat, max(0, int(p.seat)+1-len(f.seats)))...)
		f.seats[p.seat] = seat{piece: p}
	}
	return nil
}

// concurrency is the most reads at once.
func concurrency(d *dataset.Dataset) int {
	if d.Source.Local {
		return 32 // each blocks a thread
	}
	return 2048 // the store lets fewer through until more prove useful
}

// Send returns false if ctx ends first.
func Send[T any](ctx context.Context, channel chan<- T, value T) bool {
	select {
	case channel <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// receive returns io.EOF once the channel is closed.
func receive[T any](ctx context.Context, channel <-chan T) (value T, err error) {
	select {
	case value, ok := <-channel:
		if !ok && ctx.Err() == nil {
			return value, io.EOF
		}
		return value, ctx.Err()
	case <-ctx.Done():
		return value, ctx.Err()
	}
}
