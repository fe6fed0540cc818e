package fetch

import (
	"io"
	"time"

	"headrace/internal/format"
	"headrace/internal/order"
	"headrace/internal/table"
)

// piece is one read.
type piece struct {
	// A chunk's rows are the ids from id on. Samples of uncounted data are a lane's items from id on.
	id          int64
	shard, lane int
	seat        int32
	// asked is the charge with which the read began.
	asked int64
	done  chan struct{}

	// The read sets chunk or samples, and the rest of these, and then closes done.
	chunk   *table.Chunk
	samples []Sample
	marks   []order.Mark
	err     error
	buffers [][]byte
	charge  int64

	// passed counts the marks that were delivered.
	passed int
}

func (p *piece) ready() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func newPiece(id, charge int64) *piece {
	return &piece{id: id, charge: charge, done: make(chan struct{})}
}

// plan runs a planner, and ends the feed after it.
func (f *Feed) plan(planner func() error) {
	defer close(f.batches)
	if err := planner(); err != nil && err != io.EOF {
		f.planning.err = err
	}
	if f.planning.err != nil || len(f.planning.slots) > 0 {
		f.Budget.update(func() { f.Budget.pending++ })
		Send(f.Context, f.batches, f.planning)
	}
}

// seatOf gives a piece a seat when its first row is planned.
func (f *Feed) seatOf(p *piece) int32 {
	if p.seat == 0 {
		if free := len(f.freeSeats); free > 0 {
			p.seat, f.freeSeats = f.freeSeats[free-1], f.freeSeats[:free-1]
		} else {
			f.lastSeat++
			p.seat = f.lastSeat
		}
		f.planning.started = append(f.planning.started, p)
	}
	return p.seat
}

// take adds a row to the batch that is being planned.
func (f *Feed) take(seat int32, row int64) {
	batch := f.planning
	batch.slots, batch.size = append(batch.slots, slot{seat, int32(row)}), batch.size+1
}

// pass adds a hole.
func (f *Feed) pass() {
	if slots := f.planning.slots; len(slots) > 0 && slots[len(slots)-1].seat == 0 && slots[len(slots)-1].row < 1<<30 {
		slots[len(slots)-1].row++
	} else {
		f.planning.slots = append(slots, slot{row: 1})
	}
}

// spend frees a piece after the batch that is being planned.
func (f *Feed) spend(p *piece) { f.planning.spent = append(f.planning.spent, p) }

// hand passes the planned batch on, and waits until more read-ahead is due.
func (f *Feed) hand() error {
	batch := f.planning
	f.planning = &plannedBatch{slots: make([]slot, 0, batch.size)}
	for _, p := range batch.spent {
		f.freeSeats = append(f.freeSeats, p.seat)
	}
	f.Budget.update(func() {
		f.Budget.pending++
		f.ahead.planned.bytes += batch.bytes
		f.ahead.planned.reads += batch.reads
	})
	if Send(f.Context, f.batches, batch) {
		f.Budget.waitUntil(func() bool { return f.Budget.pending < 3 || f.ahead.due(f.Dataset.Source.Counters) })
	}
	return f.Context.Err()
}

// need says what does not fit the memory, and what the user can do about it.
type need struct{ what, remedy string }

var batchNeed = need{"one batch", "use a smaller batch_size"}

// start waits until a piece may be read, acquires its charge, and reads it beside the planner.
func (f *Feed) start(p *piece, need need, read func() error) error {
	if err := f.Budget.acquire(p.charge, need); err != nil {
		return err
	}
	if !Send(f.Context, f.readers, struct{}{}) {
		return f.Context.Err()
	}
	f.Budget.waitUntil(func() bool { return f.ahead.mayStart(f.cores, f.Dataset.Source.Counters) })
	p.asked = p.charge
	f.planning.bytes, f.planning.reads = f.planning.bytes+p.asked, f.planning.reads+1
	f.underWay(p, 1)
	go func() {
		p.err = read()
		<-f.readers
		f.underWay(p, -1)
	}()
	return nil
}

// lags waits until another read like a piece's could start, and reports whether the piece is still being read.
func (f *Feed) lags(p *piece) bool {
	f.Budget.waitUntil(func() bool {
		return p.ready() || f.Budget.used+p.asked <= f.Budget.limit() && f.ahead.mayStart(f.cores, f.Dataset.Source.Counters)
	})
	return !p.ready()
}

func (f *Feed) underWay(p *piece, reads int64) {
	f.Budget.update(func() {
		if f.Budget.reading += int(reads); reads < 0 {
			close(p.done)
		}
		f.ahead.underWay.bytes, f.ahead.underWay.reads = f.ahead.underWay.bytes+reads*p.asked, f.ahead.underWay.reads+reads
	})
}

// settle replaces a piece's charge with what it has turned out to take. It needs the budget's lock.
func (f *Feed) settle(p *piece, charge int64) {
	f.Budget.used += charge - p.charge
	p.charge = charge
}

// giveBack needs the budget's lock.
func (f *Feed) giveBack(p *piece) {
	for _, buffer := range p.buffers {
		f.Budget.pool.put(buffer)
	}
	p.buffers = nil
}

// learn notes how much memory so many stored bytes took.
func (f *Feed) learn(stored, memory, least int64) {
	seen, expansion := max(least, 1024*memory/stored), f.Dataset.Expansion.Load()
	if expansion > 0 {
		seen = (7*expansion + seen) / 8
	}
	f.Dataset.Expansion.Store(seen)
}

// decode reads a span into a piece.
func (f *Feed) decode(p *piece, span format.Span) (err error) {
	stored, began, text := storedBytes(span), time.Now(), &pooledText{budget: f.Budget}
	span.Buffer, span.Text = f.Budget.buffer(stored), text
	if p.chunk, err = readSpan(f.Context, f.Dataset, span); err != nil {
		return err
	}
	p.chunk.Prepare()
	arrays, blobs := p.chunk.Sizes()
	charge, unused := arrays+text.slack(), span.Buffer
	if p.buffers = text.buffers; p.chunk.HasBlobs() {
		p.buffers, unused = append(p.buffers, span.Buffer), nil
		if charge += int64(cap(span.Buffer)); blobs > stored {
			charge += blobs // they were decompressed
		}
	}
	if stored > 0 {
		f.learn(stored, charge, 1024)
	}
	f.Budget.update(func() {
		if stored > 0 {
			f.ahead.read(time.Since(began))
		}
		f.settle(p, charge)
		f.Budget.pool.put(unused)
	})
	return nil
}
