package fetch

import (
	"cmp"
	"iter"
	"slices"
	"sync"

	"headrace/internal/order"
	"headrace/internal/table"
)

// MostScattered bounds the ids of a Scattered feed.
const MostScattered = 1 << (64 - indexBits)

// scattered plans samples that lie anywhere, as those of a view do. Its scout looks a stretch ahead, and makes one
// request of repeats and of neighbours. Each is started when the first of its samples is due.
type scattered struct {
	*Feed
	picks     iter.Seq[order.Pick]
	stretches chan stretch
	// measured is closed once the first batch has shown how much memory samples take.
	measured chan struct{}

	// Only the scout touches these. Kept samples stay until the feed ends.
	frequent  func(samples int64) []bool
	marked    []bool
	markedFor int64
	kept      map[int64]place
	keptBytes int64
}

// Scattered feeds any stored samples of counted data. Frequent, if set, marks the classes that are worth keeping in
// memory, given room for so many samples.
func Scattered(job Job, picks iter.Seq[order.Pick], frequent func(samples int64) []bool) *Feed {
	f := &scattered{
		Feed: newFeed(job), picks: picks, stretches: make(chan stretch), measured: make(chan struct{}),
		frequent: frequent, kept: map[int64]place{},
	}
	if !job.Dataset.Ranged() {
		f.readers = make(chan struct{}, blocksAtOnce(job.Dataset))
	}
	go f.scout()
	go f.plan(f.walk)
	return f.Feed
}

func (f *scattered) walk() error {
	measured := sync.OnceFunc(func() { close(f.measured) })
	for {
		next, err := receive(f.Context, f.stretches)
		if err = cmp.Or(err, next.err); err != nil {
			return err
		}
		for _, size := range next.sizes {
			if err := f.planBatch(next.slots[:size]); err != nil {
				f.planning = &plannedBatch{}
				return err
			}
			clear(next.slots[:size])
			next.slots = next.slots[size:]
			if err := f.hand(); err != nil {
				return err
			}
			measured()
		}
	}
}

func (f *scattered) planBatch(slots []plannedSlot) error {
	for _, planned := range slots {
		r := planned.request
		if r != nil && !r.started {
			if err := f.startRequest(r); err != nil {
				return err
			}
		}
		if f.take(f.seatOf(planned.piece), int64(planned.row)); r == nil {
			continue
		}
		if r.uses--; r.uses == 0 {
			f.spend(r.piece)
		}
	}
	return nil
}

var pickNeed = need{"one batch, with the pages that are being decoded,", "write the data in smaller pieces with `headrace pack`"}

func (f *scattered) startRequest(r *request) error {
	p, need, expansion := r.piece, pickNeed, f.Dataset.Expansion.Load()
	if r.started, p.charge = true, r.peak; f.Dataset.Ranged() {
		p.charge, need = max(r.peak, storedBytes(r.span)*expansion/1024), batchNeed
	}
	if err := f.start(p, need, func() error { return f.serve(r) }); err != nil {
		return err
	}
	if f.planning.bytes += r.held - p.asked; f.Dataset.Ranged() && expansion == 0 && storedBytes(r.span) > 0 {
		<-p.done // until one piece is decoded, nothing says how much memory the others will take
	}
	return nil
}

func (f *scattered) serve(r *request) (err error) {
	p := r.piece
	if r.kept != nil {
		defer func() { r.kept.err = err }()
	}
	if !f.Dataset.Ranged() {
		p.samples = make([]Sample, len(r.ids))
		if err = takeFromBlock(f.Context, f.Dataset, f.Schema, r.ids, p.samples); err == nil {
			f.own(p)
		}
	} else if err = f.decode(p, r.span); err == nil && r.listed {
		err = f.copyTo(p, p, r.ids)
	}
	if err == nil && r.kept != nil {
		err = f.copyTo(r.kept, p, r.keep)
	}
	return err
}

// copyTo makes a piece hold copies of these samples of another, and nothing else.
func (f *scattered) copyTo(p, from *piece, ids []int64) error {
	samples := make([]Sample, len(ids))
	for i, id := range ids {
		if samples[i] = (Sample{Ref: table.Ref{Chunk: from.chunk, Row: int(id - from.id)}, ID: id, Shard: from.shard}); from.chunk == nil {
			row, _ := slices.BinarySearchFunc(from.samples, id, func(s Sample, id int64) int { return cmp.Compare(s.ID, id) })
			samples[i] = from.samples[row]
		}
	}
	if err := Detach(f.Schema, samples); err != nil {
		return err
	}
	p.chunk, p.samples = nil, samples
	f.own(p)
	return nil
}

// own charges a piece for its samples, which were detached.
func (f *scattered) own(p *piece) {
	chunk := p.samples[0].Chunk
	chunk.Prepare()
	charge := chunk.Bytes() + sampleBytes*int64(chunk.Len)
	f.Budget.update(func() {
		f.settle(p, charge)
		f.giveBack(p)
	})
}
