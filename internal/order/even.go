package order

// These are part of Version.
const (
	defaultBlockBytes = 768 << 10
	mostBlockSamples  = 192
	mostLanes         = 3072
	leastLanes        = 256
	lanesPerSample    = 32 // lanes for each sample of a block
	leastBlocksInLane = 2
)

func (p *Plan) inBlocks() bool { return p.Shuffle && p.Units == nil && p.Draw == nil }

func (p *Plan) sampleBytes() int64 { return max(1, p.Bytes/max(1, p.Samples)) }

func (p *Plan) block() int64 {
	if p.Draw != nil && p.Draw.Group > 1 {
		return p.Step / p.Draw.Group
	}
	if !p.inBlocks() {
		return 0
	}
	block := max(1, p.Block/p.sampleBytes())
	if p.Block == 0 {
		block = min(max(1, defaultBlockBytes/p.sampleBytes()), mostBlockSamples)
		// Lanes shorter than a block would put neighbours into one batch.
		for block > 1 && block*leastBlocksInLane*p.lanes(block) > p.Samples {
			block--
		}
	}
	return min(block, max(1, p.Samples/p.Step))
}

func (p *Plan) lanes(block int64) int64 {
	if p.Draw != nil {
		return 1
	}
	if !p.inBlocks() {
		return p.Slices
	}
	lanes := min(max(leastLanes, lanesPerSample*block), mostLanes)
	if p.Window > 0 {
		lanes = p.Window / (block * p.sampleBytes())
	}
	return max(1, ceilDiv(min(lanes, p.Samples/block), p.Step)) * p.Step
}

// even is an epoch whose lanes can begin at any sample, so that all are of one length and simply take turns.
// Its row holds all samples, as stored or in shuffled blocks. The cuts say how positions step through the row.
type even struct {
	plan *Plan
	cuts []evenCut

	block      int64
	blocks     Permutation
	shortBlock int64 // where the row has the dataset's last block
}

// evenCut divides size samples into count lanes, of which the first size%count are one longer.
type evenCut struct{ size, count, taken int64 }

func (c evenCut) start(lane int64) int64 { return spread(c.size, c.count, lane) }

// tail maps an index in the joined unread tails to one in the lanes, and says how many follow it there.
func (c evenCut) tail(index int64) (int64, int64) {
	before := func(lane int64) int64 { return c.start(lane) - spread(c.taken, c.count, lane) }
	lane := search(c.count, func(lane int64) bool { return before(lane+1) > index })
	following := before(lane+1) - index
	return c.start(lane+1) - following, following
}

func (p *Plan) even(at Position) *even {
	e := &even{plan: p, block: at.Block}
	size := p.Samples
	for _, cut := range at.Cuts {
		e.cuts = append(e.cuts, evenCut{size: size, count: cut.Lanes, taken: cut.Taken})
		size -= cut.Taken
	}
	if p.inBlocks() {
		blocks := ceilDiv(p.Samples, e.block)
		e.blocks = NewPermutation(blocks, p.Seed, at.Epoch)
		e.shortBlock = e.blocks.find(blocks - 1)
	}
	return e
}

// epoch is read up to position end of the last cut.
func (e *even) epoch(end int64) *Epoch {
	lanes := e.cuts[len(e.cuts)-1].count
	return &Epoch{
		Lanes: int(lanes),
		turn:  func(position int64) (int, int64) { return int(position % lanes), position / lanes },
		Run: func(lane int, item int64) Run {
			position := item*lanes + int64(lane)
			index, inLane := e.index(position)
			first, inBlock := e.sample(index)
			count := min(inLane, inBlock, ceilDiv(end-position, lanes))
			return Run{Item: item, First: first, Count: count, End: first + count}
		},
	}
}

// index maps a position of the last cut to the row, and says how far its lane goes on there without a jump.
func (e *even) index(position int64) (index, following int64) {
	last := e.cuts[len(e.cuts)-1]
	lane := position % last.count
	index = last.start(lane) + position/last.count
	following = last.start(lane+1) - index
	for i := len(e.cuts) - 2; i >= 0; i-- {
		var inTail int64
		index, inTail = e.cuts[i].tail(index)
		following = min(following, inTail)
	}
	return index, following
}

// sample maps an index of the row to a sample, and says how many samples follow as they are stored.
func (e *even) sample(index int64) (first, following int64) {
	samples := e.plan.Samples
	if !e.plan.inBlocks() {
		return index, samples - index
	}
	if missing := ceilDiv(samples, e.block)*e.block - samples; index >= (e.shortBlock+1)*e.block-missing {
		index += missing
	}
	first = e.blocks.At(index/e.block)*e.block + index%e.block
	return first, min(e.block-index%e.block, samples-first)
}
