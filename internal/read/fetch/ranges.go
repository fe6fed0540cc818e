package fetch

import (
	"fmt"
	"slices"

	"headrace/internal/format"
	"headrace/internal/order"
)

const (
	// longestRun bounds the offsets that are located at once.
	longestRun = 8192
	// runsAhead is how far offsets are located before their data is wanted.
	runsAhead = 512
)

// run is a lane's items, from item on, that lie in a row in one shard.
type run struct {
	item, id, row int64
	shard         int
	located       chan struct{}
	offsets       []int64
	err           error
}

// scout goes through the turns before the planner does, and locates each run when its first item is due.
func (p *planner) scout() {
	defer close(p.runs)
	locators := make(chan struct{}, concurrency(p.Dataset))
	var epoch *order.Epoch
	var ends []int64
	for turn := range p.Turns {
		if turn.Epoch != epoch {
			epoch, ends = turn.Epoch, make([]int64, turn.Epoch.Lanes)
		}
		if turn.Item < ends[turn.Lane] {
			continue
		}
		samples := epoch.Run(turn.Lane, turn.Item)
		r := &run{item: turn.Item, id: samples.First, located: make(chan struct{})}
		var count int64
		r.shard, r.row, count = p.Dataset.Find(r.id)
		count = min(count, samples.Count, longestRun)
		if ends[turn.Lane] = turn.Item + count; !Send(p.Context, locators, struct{}{}) {
			return
		}
		go func() {
			defer func() { <-locators; close(r.located) }()
			shard := p.Dataset.Shards[r.shard]
			defer guard(shard.URL, &r.err)
			r.offsets, r.err = p.Dataset.Locate(p.Context, shard, r.row, r.row+count)
		}()
		if !Send(p.Context, p.runs, r) {
			return
		}
	}
}

// ranges is the cutter of a lane that is read by range.
type ranges struct {
	*planner
	run *run
}

func (s *ranges) cut(l *lane, item int64) (err error) {
	first := s.run == nil
	if first || item-s.run.item >= int64(len(s.run.offsets)-1) {
		if s.run, err = receive(s.Context, s.runs); err != nil {
			return err
		}
		if <-s.run.located; s.run.err != nil {
			return s.run.err
		}
	}
	r, passed, measured := s.run, item-s.run.item, s.Dataset.Expansion.Load()
	expansion, offsets := max(1024, measured), r.offsets[passed:]
	rows := pieceRows(offsets, s.pieceLimit(s.Budget.dataLimit(), 0, first)*1024/expansion)
	span := format.Span{Shard: s.Dataset.Shards[r.shard], First: r.row + passed, Offsets: offsets[:rows+1], Schema: s.Schema}
	stored := storedBytes(span)
	if err := format.CheckSize("a sample", stored, format.MaxSample); err != nil {
		return fmt.Errorf("%s, row %d: %w", span.Shard.URL(), span.First, err)
	}
	p := newPiece(r.id+passed, max(capacityFor(stored), stored*expansion/1024))
	p.shard = r.shard
	if err := s.start(p, batchNeed, func() error { return s.decode(p, span) }); err != nil {
		return err
	}
	if measured == 0 && stored > 0 {
		<-p.done // until one piece is decoded, nothing says how much memory the others will take
	}
	l.piece, l.first, l.end = p, item, item+int64(rows)
	return nil
}

func (*ranges) close() {}

// pieceRows splits samples into even pieces of at most limit bytes, or of one sample, and counts the first.
func pieceRows(offsets []int64, limit int64) int {
	total := offsets[len(offsets)-1] - offsets[0]
	if total <= max(0, limit) {
		return len(offsets) - 1
	}
	pieces := (total + max(1, limit) - 1) / max(1, limit)
	rows, _ := slices.BinarySearch(offsets, offsets[0]+total/pieces)
	if offsets[rows]-offsets[0] > limit {
		rows--
	}
	return max(1, rows)
}
