package order

import "cmp"

// These are part of Version.
const (
	// defaultWindow bounds what all lanes' streams hold. Few lanes also shuffle a part in windowPart of it at a time.
	defaultWindow, windowPart = 384 << 20, 4
	// leastPiece is what a lane should have room to read at once, beside its stream.
	leastPiece    = 128 << 10
	longestWindow = 1 << 22
	mostStreams   = 512
	// Lanes get blocksInLane blocks where there are enough. With manyBlocks each, it costs little to begin within one.
	blocksInLane, manyBlocks = 4, 16
	// A lane of few blocks begins up to one part in latestStart into its first, and reads what it passed over last.
	latestStart = 8
	// A run that begins on more ranks than there are lanes gets up to lanesPerRank for each.
	lanesPerRank = 8
)

func (s Settings) share(value int64) int64 {
	return max(1, int64(float64(value)*cmp.Or(s.Share, 1)))
}

// streams is how many lanes read so many blocks, if each holds so much.
func (p *Plan) streams(blocks, hold int64) int64 {
	lanes := max(1, p.share(cmp.Or(p.Window, defaultWindow))/(hold+leastPiece))
	if p.WorldSize > lanes {
		lanes = min(lanes, lanesPerRank) * p.WorldSize
	}
	lanes = min(lanes, max(mostStreams, p.WorldSize), max(1, blocks))
	if blocks >= 2*leastLanes { // or else a few lanes would have twice the share of the others
		lanes = min(lanes, max(leastLanes, p.WorldSize, blocks/blocksInLane))
	}
	if blocks >= manyBlocks*lanes && lanes > p.WorldSize {
		return powerOfTwoUpTo(lanes) // which most often ends with a rank's slots
	}
	return lanes
}

// windowFor is the samples that each of so many lanes shuffles at a time.
func (p *Plan) windowFor(lanes, sampleBytes int64) int64 {
	const sampleOverhead = 64
	return min(longestWindow, p.share(cmp.Or(p.Window, defaultWindow))/windowPart/lanes/(sampleBytes+sampleOverhead))
}

func (p *Plan) chooseLanes(blocks []Unit) (lanes, window int64) {
	var samples, bytes, hold int64
	for _, block := range blocks {
		samples, bytes, hold = samples+block.Count, bytes+block.Bytes, max(hold, block.Hold)
	}
	if lanes = p.streams(int64(len(blocks)), hold); lanes < leastLanes {
		window = p.windowFor(lanes, bytes/max(1, samples))
	}
	return lanes, window
}

// stretches is an epoch of counted data that is read in whole blocks. Each lane has one stretch of the stored order,
// and permutes its blocks. So every step draws on all of the data, which mixes sorted data better than chance does.
type stretches struct {
	seed, epoch, window int64
	blocks              []Unit
	unread              List
	lanes               []stretch
	walker              *walker
	// Nothing is read from position end on.
	end int64
}

// stretch is samples [from, to), and where Run last stood in them.
type stretch struct {
	from, to      int64
	first, blocks int64
	order         Permutation
	// late is how far into its first block the lane begins, and wanted how many of its samples are read.
	late, wanted int64
	// Block number reached, in the lane's order, begins with item.
	reached, item int64
}

func (p *Plan) stretches(at Position, end int64) *Epoch {
	s := &stretches{seed: p.Seed, epoch: at.Epoch, window: at.Window, blocks: p.Blocks, end: end}
	if at.Earlier != nil {
		s.unread = p.unread(at.Epoch, at.Earlier)
		s.blocks = UnitsOf(s.unread, p.Blocks, 0)
	}
	s.divide(at.Last().Lanes)
	s.walker = walk(at.Cuts, func(_ Cut, before []int64) []int64 {
		left := make([]int64, len(s.lanes))
		for i, lane := range s.lanes {
			left[i] = lane.to - lane.from - before[i]
		}
		return left
	})
	return &Epoch{Lanes: len(s.lanes), Run: s.run, turn: s.walker.turn, exactly: s.walker.exactly}
}

func (s *stretches) divide(lanes int64) {
	blocks, places := int64(len(s.blocks)), NewPermutation(lanes, s.seed, s.epoch)
	samples := s.blocks[blocks-1].First + s.blocks[blocks-1].Count
	s.lanes = make([]stretch, lanes)
	for number, from := int64(0), int64(0); number < lanes; number++ {
		place, to := places.At(number), samples
		if next := spread(blocks, lanes, number+1); blocks >= manyBlocks*lanes {
			to = from + scale(samples, place+1, lanes) - scale(samples, place, lanes)
		} else if next < blocks {
			to = s.blocks[next].First
		}
		s.lanes[place], from = stretch{from: from, to: to}, to
	}
}

func (s *stretches) blockOf(sample int64) int64 {
	return search(int64(len(s.blocks)), func(i int64) bool { return s.blocks[i].First > sample }) - 1
}

func (s *stretches) prepare(number int) {
	lane := &s.lanes[number]
	lane.first = s.blockOf(lane.from)
	lane.blocks = s.blockOf(lane.to-1) + 1 - lane.first
	lane.order = NewPermutation(lane.blocks, s.seed, s.epoch, lane.from)
	lane.wanted = s.walker.before[number] + s.walker.taken(number, s.end)
	// Or else lanes would meet the same samples together in every epoch.
	if from, to := s.block(lane, 0); lane.blocks < blocksInLane && to-from > s.window {
		lane.late = int64(uint64(keyOf(s.seed, s.epoch, from)) % uint64(min(to-from, (lane.to-lane.from)/latestStart+1)))
	}
}

// block returns a lane's n-th block. One more than it has is what it passed over at its start.
func (s *stretches) block(lane *stretch, n int64) (from, to int64) {
	block := s.blocks[lane.first+lane.order.At(n%lane.blocks)]
	from, to = max(lane.from, block.First), min(lane.to, block.First+block.Count)
	switch n {
	case 0:
		from += lane.late
	case lane.blocks:
		to = from + lane.late
	}
	return from, to
}

func (s *stretches) run(number int, item int64) Run {
	lane := &s.lanes[number]
	if lane.blocks == 0 {
		s.prepare(number)
	}
	if item < lane.item {
		lane.reached, lane.item = 0, 0
	}
	from, to := s.block(lane, lane.reached)
	for item >= lane.item+to-from {
		lane.reached, lane.item = lane.reached+1, lane.item+to-from
		from, to = s.block(lane, lane.reached)
	}
	if s.window < 2 {
		to = min(to, from+lane.wanted-lane.item)
		first := from + item - lane.item
		return Run{Item: item, First: first, Count: to - first, End: to, Through: s.unread}
	}
	skipped := (item - lane.item) / s.window * s.window
	run := Run{Item: lane.item + skipped, First: from + skipped, Count: min(s.window, to-from-skipped), End: to, Through: s.unread}
	shuffle := NewPermutation(run.Count, s.seed, s.epoch, run.First, -1)
	run.Shuffle = &shuffle
	return run
}

// List is whole numbers by position.
type List interface {
	Len() int64
	At(position int64) int64
}

// UnitsOf gives the units of some rising samples, in positions of their list. Each holds so much more than a stored one.
func UnitsOf(rising List, stored []Unit, hold int64) (units []Unit) {
	first := int64(0)
	for _, unit := range stored {
		count := search(rising.Len()-first, func(i int64) bool { return rising.At(first+i) >= unit.First+unit.Count })
		if count > 0 {
			bytes := unit.Bytes/unit.Count*count + count*8 // each sample also keeps its id
			units = append(units, Unit{First: first, Count: count, Bytes: bytes, Hold: unit.Hold + hold})
			first += count
		}
	}
	return units
}
