package fetch

import (
	"iter"
	"sync"
	"sync/atomic"

	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
)

// Order is one rank's turns.
type Order struct {
	Turns iter.Seq[order.Turn]
	// Ranks is how many share the lanes.
	Ranks int64
	// IDs, if set, are the stored samples at the positions of streamed data. They rise.
	IDs dataset.List
	// Marks has one for each lane of uncounted data. Unless Endless, such a lane ends after one pass.
	Marks   []order.Mark
	Endless bool
}

// lane is where the planner stands in one of the rank's lanes.
type lane struct {
	number int
	// piece holds items [first, end), or more if it is open. It is nil between two.
	piece      *piece
	first, end int64
	// seat is the piece's, which is seldom in the processor's cache.
	seat int32
	// open means that the piece's count is unknown until it is read. The planner waits for that, unless it may overtake.
	open, overtake bool
	// ended means that uncounted data has no more for it.
	ended bool
	// cutter is nil until the lane's first turn.
	cutter cutter
}

// cutter cuts one lane into pieces. The ways to enter a block differ here, and nowhere else.
type cutter interface {
	// cut starts the piece that holds an item, and sets it in the lane.
	cut(l *lane, item int64) error
	// close may come while a piece is being read.
	close()
}

// planner goes through the turns.
type planner struct {
	*Feed
	Order
	epoch *order.Epoch
	lanes []lane
	// begun counts the lanes that have had a turn, and ended those that will have no more.
	begun, ended int
	runs         chan *run
	// barren counts the blocks of uncounted data in a row that held no sample.
	barren  atomic.Int64
	noticed sync.Once
}

// Lanes feeds samples that come from lanes.
func Lanes(job Job, o Order) *Feed {
	p := &planner{Feed: newFeed(job), Order: o}
	p.Feed.Marks = append(p.Feed.Marks, o.Marks...)
	if job.Dataset.Ranged() {
		p.runs = make(chan *run, runsAhead)
		go p.scout()
	}
	go p.plan(p.walk)
	return p.Feed
}

func (p *planner) walk() error {
	defer p.leaveEpoch()
	first := true
	for turn := range p.Turns {
		if turn.Epoch != p.epoch {
			p.leaveEpoch()
			p.epoch, p.lanes, p.begun = turn.Epoch, make([]lane, turn.Epoch.Lanes), 0
		}
		l := &p.lanes[turn.Lane]
		if turn.Item >= l.end && !l.ended {
			if err := p.advance(l, turn); err != nil || p.ended == len(p.lanes) {
				return err
			}
		}
		if l.ended {
			p.pass()
			continue
		}
		if p.take(l.seat, turn.Item-l.first); turn.Item == l.end-1 && !l.open {
			p.retire(l)
		}
		if p.planning.size == p.BatchSize {
			started := p.planning.started
			if err := p.hand(); err != nil {
				return err
			}
			// The way into uncounted data takes several requests in a row, which read-ahead would hold up.
			for i := 0; first && p.epoch.Route != nil && i < len(started); i++ {
				_ = p.wait(started[i]) // its batch has the error
			}
			first = false
		}
	}
	return nil
}

// advance gives a lane the piece with a turn's item.
func (p *planner) advance(l *lane, turn order.Turn) error {
	if l.open && (!l.overtake || !p.lags(l.piece)) {
		if err := p.wait(l.piece); err != nil {
			return err
		}
		expected := l.end
		if l.open, l.end = false, l.first+int64(len(l.piece.samples)); turn.Item < l.end {
			return nil
		} else if l.end < expected {
			l.ended, p.ended = true, p.ended+1
		}
	}
	if p.retire(l); l.ended {
		return nil
	}
	if l.cutter == nil {
		l.number, l.cutter, p.begun = turn.Lane, p.newCutter(turn.Lane), p.begun+1
	}
	if err := l.cutter.cut(l, turn.Item); err != nil {
		return err
	}
	l.seat = p.seatOf(l.piece)
	return nil
}

func (p *planner) newCutter(number int) cutter {
	switch {
	case p.Dataset.Staged():
		return p.newPools(number)
	case p.epoch.Route != nil:
		return p.newExtents(number)
	case p.Dataset.Ranged():
		return &ranges{planner: p}
	}
	return &blocks{streaming: streaming{planner: p}}
}

func (p *planner) retire(l *lane) {
	if l.piece != nil {
		p.spend(l.piece)
		l.piece = nil
	}
}

func (p *planner) leaveEpoch() {
	for i := range p.lanes {
		if l := &p.lanes[i]; l.cutter != nil {
			p.retire(l)
			l.cutter.close()
		}
	}
}

// own is how many lanes this rank has, or is expected to.
func (p *planner) own() int64 {
	return max(int64(p.begun), (int64(len(p.lanes))+p.Ranks-1)/p.Ranks)
}

// pieceLimit is the memory for a lane's piece, if each lane also holds so much. Together they take at most two thirds
// of the budget's limit for data, and read-ahead has the rest.
func (p *planner) pieceLimit(data, hold int64, first bool) int64 {
	lanes := p.own()
	room := (data - lanes*hold) / lanes
	limit := min(p.largest, room*2/3)
	// With few lanes, a batch goes on from one piece into the next.
	if lanes < int64(p.BatchSize) {
		limit = min(limit, room/3)
	}
	if first {
		limit = min(limit, firstAhead/min(lanes, int64(p.BatchSize))) // the first batch waits for all of these
	}
	return limit
}
