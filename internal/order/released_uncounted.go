package order

import "slices"

// Version 1 dealt whole shards of uncounted data to the ranks, each of which had a state of its own. Such a run keeps
// those shards, as lanes that only this rank has.

// Cursor is a rank's place in version 1: a window, and how much of it was delivered.
type Cursor struct {
	Epoch  int64 `json:"epoch"`
	Window int64 `json:"window"`
	Taken  int64 `json:"taken"`
	// Lanes is empty at the start of an epoch. It holds, for the start of the window, each lane's finished shards,
	// its row and byte offset in the next one, and then how many rows it gave to the window.
	Lanes [][4]int64 `json:"lanes,omitempty"`
}

// Dealt is a Cursor, and whose it is.
type Dealt struct {
	Cursor
	Rank      int64 `json:"rank"`
	WorldSize int64 `json:"world_size"`
}

// StartDealt is the first position of what a rank had left. The plan is for that rank alone.
func (p *Plan) StartDealt(dealt Dealt) Position {
	if min(dealt.Epoch, dealt.Rank) < 0 || dealt.Rank >= dealt.WorldSize {
		return Position{} // which Resume refuses
	}
	lanes, _, _ := dealt.shards(p.Settings, p.Uncounted)
	at := Position{Epoch: dealt.Epoch, Cuts: []Cut{{Lanes: int64(len(lanes)), Step: p.Step}}, Dealt: &dealt}
	if p.Shuffle {
		at.Window = p.windowFor(int64(len(lanes)), p.Uncounted.SampleBytes)
	}
	return at
}

// shards lists each lane's. With more ranks than shards, sharers read one, and this rank has the rows at its turn.
func (d *Dealt) shards(s Settings, u *Uncounted) (lanes [][]int, sharers, turn int64) {
	shards := int64(len(u.Sizes))
	from, to := spread(shards, d.WorldSize, d.Rank), spread(shards, d.WorldSize, d.Rank+1)
	if sharers = 1; shards < d.WorldSize {
		from, to = d.Rank%shards, d.Rank%shards+1
		sharers, turn = ceilDiv(d.WorldSize-from, shards), d.Rank/shards
	}
	if lanes = make([][]int, 1); s.Shuffle {
		lanes = make([][]int, min(to-from, s.releasedStreams(u.Hold)))
	}
	if len(d.Lanes) > 0 && s.Shuffle { // the estimate of a stream's memory may have changed since
		lanes = make([][]int, min(to-from, int64(len(d.Lanes))))
	}
	permutation := NewPermutation(shards, s.Seed, d.Epoch)
	for i := from; i < to; i++ {
		shard, lane := i, (i-from)%int64(len(lanes))
		if s.Shuffle {
			shard = permutation.At(i)
		}
		lanes[lane] = append(lanes[lane], int(shard))
	}
	return lanes, sharers, turn
}

func (d *Dealt) fits(s Settings, u *Uncounted, count int64) bool {
	if min(d.Epoch, d.Window, d.Taken, d.Rank) < 0 || d.Rank >= d.WorldSize {
		return false
	}
	lanes, _, _ := d.shards(s, u)
	return int64(len(lanes)) == count && (len(d.Lanes) == 0 || len(d.Lanes) == len(lanes)) &&
		!slices.ContainsFunc(d.Lanes, func(lane [4]int64) bool { return slices.Min(lane[:]) < 0 || lane[3] > 1<<31 })
}

// Begun says which rows are left for a rank.
type Begun struct {
	// Rows is how many each lane gave to the window, across its first blocks.
	Rows []int64
	// Keep takes a row of a shard, which is the n-th that the lane reads.
	Keep func(lane int, row, n int64) bool
}

func (p *Plan) routeDealt(route *Route, at Position) (weights []int64) {
	d := at.Dealt
	lanes, sharers, turn := d.shards(p.Settings, p.Uncounted)
	cursors := append(slices.Clone(d.Lanes), make([][4]int64, len(lanes)-len(d.Lanes))...)
	route.Blocks = int64(len(p.Uncounted.Sizes))
	route.Extent = func(lane int, n int64) Extent {
		cursor := cursors[lane]
		if cursor[0]+n >= int64(len(lanes[lane])) {
			return Extent{Pass: 1}
		}
		extent := Extent{Shard: lanes[lane][cursor[0]+n]}
		if n == 0 {
			extent.Row, extent.Offset = cursor[1], cursor[2]
		}
		return extent
	}
	ownBelow := func(row int64) int64 { return (row + sharers - 1 - turn) / sharers }
	var rows, own []int64
	for lane, cursor := range cursors {
		rows, own = append(rows, cursor[3]), append(own, ownBelow(cursor[1]+cursor[3])-ownBelow(cursor[1]))
		weights = append(weights, max(1, int64(len(lanes[lane]))-cursor[0]))
	}
	before := runningSums(own)
	window := NewPermutation(before[len(own)], p.Seed, d.Epoch, d.Window, d.Rank)
	route.Begun = &Begun{Rows: rows, Keep: func(lane int, row, n int64) bool {
		if row%sharers != turn || n >= rows[lane] {
			return row%sharers == turn
		}
		delivery := before[lane] + ownBelow(cursors[lane][1]+n) - ownBelow(cursors[lane][1])
		if p.Shuffle {
			delivery = window.find(delivery)
		}
		return delivery >= d.Taken
	}}
	return weights
}
