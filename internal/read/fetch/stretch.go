package fetch

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/order"
)

const (
	longestStretch, manyStretches = 1 << 19, 4
	// indexBits holds a place in a stretch, beside an id in one word. A batch has at most 2^24 samples.
	indexBits = 24
	// plannedBytes is what planning takes for each sample.
	plannedBytes = 64
)

// stretch is whole batches, whose reads are planned together.
type stretch struct {
	slots    []place
	requests []*request
	kept     []*piece
	sizes    []int
	// preloads are read for later stretches.
	preloads []*request
	err      error
}

// place is a row of one of a stretch's requests or, by the complement of its number, of a piece that is kept.
// It has no pointer for the garbage collector to follow.
type place struct{ source, row int32 }

// request is a read that serves these distinct, sorted ids.
type request struct {
	ids   []int64
	span  format.Span
	piece *piece
	// Reading takes peak bytes, of which held stay until the last sample was delivered.
	peak, held int64
	// listed means that the piece holds just these samples. Uses counts the slots that are left to plan.
	listed, started bool
	uses            int
	// keep lists the ids that are copied to kept, which has the source keptAs in later stretches.
	keep   []int64
	kept   *piece
	keptAs int32
}

// scout cuts the picks into stretches. The first is short, so that training starts soon, and they grow to a third
// of the memory.
func (f *scattered) scout() {
	defer close(f.stretches)
	var picks []order.Pick
	var sizes []int
	batches := int64(1)
	// Of streamed data, each stretch may have to decode every block. One batch needs few, if there are many.
	if !f.Dataset.Ranged() && f.Dataset.Stored() < manyStretches*int64(f.stretchLength(longestStretch)) {
		batches = longestStretch
	}
	length, listed, size := f.stretchLength(batches), f.Sizes, 0
	for pick := range f.picks {
		picks, size = append(picks, pick), size+1
		if len(listed) > 0 && size == listed[0] {
			listed = listed[1:]
		} else if size < f.BatchSize {
			continue
		}
		if sizes, size = append(sizes, size), 0; len(picks)+f.BatchSize <= length {
			continue
		}
		if !f.offer(picks, sizes) {
			return
		}
		select {
		case <-f.measured:
		case <-f.Context.Done():
			return
		}
		if batches = min(longestStretch, 4*batches); f.preloaded || !f.Dataset.Ranged() {
			batches = longestStretch
		}
		picks, sizes, length = picks[:0], nil, f.stretchLength(batches)
	}
	if size > 0 {
		sizes = append(sizes, size)
	}
	if len(picks) > 0 {
		f.offer(picks, sizes)
	}
}

func (f *scattered) stretchLength(batches int64) int {
	limit := f.Budget.dataLimit()
	samples := min(longestStretch, limit/3/(newMerger(f.Dataset, f.largest).sample+plannedBytes))
	return int(max(1, min(batches, samples/int64(f.BatchSize)))) * f.BatchSize
}

// offer plans a stretch and hands it on, in halves if its samples turn out to be too large.
func (f *scattered) offer(picks []order.Pick, sizes []int) bool {
	limit := f.Budget.dataLimit()
	// While it is read, a request holds its gaps too.
	merger := newMerger(f.Dataset, min(f.largest, limit/16))
	if f.mark(limit, merger.sample); f.worthPreloading(len(picks)) && !f.preload(merger) {
		return false
	}
	slots, requests := f.merge(picks, merger)
	if err := f.measure(requests); err != nil {
		Send(f.Context, f.stretches, stretch{err: err})
		return false
	}
	var held, passing int64
	for _, r := range requests {
		held, passing = held+r.held, max(passing, r.peak-r.held)
	}
	// Halving does not shrink what one block needs while it is decoded, so it stops once the samples are few.
	if half := len(sizes) / 2; held+passing > min(limit*2/3, limit*11/12-f.reserved) && held > limit/16 && half > 0 {
		first := 0
		for _, size := range sizes[:half] {
			first += size
		}
		return f.offer(picks[:first], sizes[:half]) && f.offer(picks[first:], sizes[half:])
	}
	f.keep(picks, slots, requests)
	return Send(f.Context, f.stretches, stretch{slots: slots, requests: requests, kept: f.keptPieces, sizes: sizes})
}

// merge finds the requests that serve a stretch, and each pick's row in them.
func (f *scattered) merge(picks []order.Pick, merger merger) (slots []place, requests []*request) {
	slots = make([]place, len(picks))
	keys := make([]uint64, 0, len(picks))
	for i, pick := range picks {
		if f.isMarked(pick) {
			slots[i] = f.kept[pick.ID]
		}
		if slots[i].source >= 0 {
			keys = append(keys, uint64(pick.ID)<<indexBits|uint64(i))
		}
	}
	slices.Sort(keys)
	ids := make([]int64, len(keys))
	for i, key := range keys {
		ids[i] = int64(key >> indexBits)
	}
	for ids = slices.Compact(ids); len(ids) > 0; {
		r := &request{ids: ids[:merger.together(ids)], piece: newPiece(ids[0], 0)}
		r.listed = !f.Dataset.Ranged() || sparse(r.ids)
		for row, id := range r.ids {
			if !r.listed {
				row = int(id - r.ids[0])
			}
			for ; len(keys) > 0 && int64(keys[0]>>indexBits) == id; keys = keys[1:] {
				slots[keys[0]&(1<<indexBits-1)] = place{int32(len(requests)), int32(row)}
				r.uses++
			}
		}
		requests, ids = append(requests, r), ids[len(r.ids):]
	}
	return slots, requests
}

// measure locates the requests, and works out their memory.
func (f *scattered) measure(requests []*request) error {
	d := f.Dataset
	group, ctx := errgroup.WithContext(f.Context)
	group.SetLimit(concurrency(d))
	expansion := max(1024, d.Expansion.Load())
	for _, r := range requests {
		if !d.Ranged() {
			block := d.BlockOf(r.ids[0])
			r.piece.shard, _, _ = d.Find(r.ids[0])
			r.held = (block.Bytes/block.Count + 8) * int64(len(r.ids))
			r.peak = 2*r.held + block.Hold + pickBytes
			continue
		}
		group.Go(func() (err error) {
			if r.piece.shard, r.span, err = locate(ctx, d, f.Schema, r.ids); err != nil {
				return err
			}
			stored := storedBytes(r.span)
			r.peak = max(capacityFor(stored), stored*expansion/1024)
			if r.held = r.peak; r.listed {
				r.held = 0
				for _, id := range r.ids {
					r.held += (r.span.Offsets[id-r.ids[0]+1] - r.span.Offsets[id-r.ids[0]]) * expansion / 1024
				}
			}
			return nil
		})
	}
	return group.Wait()
}
