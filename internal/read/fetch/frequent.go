package fetch

import (
	"slices"
	"time"

	"headrace/internal/order"
)

const (
	// keptBytes is what keeping a sample takes beside its values.
	keptBytes = 96
	// A request costs as much CPU as reading requestBytes does.
	requestBytes = 256 << 10
	// Frequent samples are read all at once when those that were read singly have cost one part in soonerBy of that,
	// unless the trainer takes under leastHaste of them a second, and so does not wait for them.
	soonerBy, leastHaste = 16, 500
	// preloadedAtOnce bounds the requests whose offsets are held.
	preloadedAtOnce = 256
)

// frequent keeps the samples that a draw repeats most until the feed ends. Only the scout touches it.
type frequent struct {
	// Classes are marked whose samples come over so many times an epoch. With zero, none is.
	times  float64
	marked []bool
	// The marks were made for room for so many samples. Their classes have members, which may take reserved bytes.
	markedFor, members, reserved int64

	kept       map[int64]place
	keptPieces []*piece
	keptBytes  int64
	began      time.Time
	preloaded  bool
}

// mark chooses the classes, and again if the samples turn out to be of another size. They get half of the memory,
// unless reading one batch takes much of it.
func (f *scattered) mark(limit, sample int64) {
	room := limit / 2
	if 2*int64(f.BatchSize)*sample+largestHold(f.Dataset) > limit/3 {
		room = limit / 4
	}
	samples := room / (sample + keptBytes)
	if f.times == 0 || f.marked != nil && f.markedFor*7/8 <= samples && samples <= f.markedFor*9/8 {
		return
	}
	f.marked, f.members = f.Dataset.Draw.Frequent(f.times, samples)
	f.markedFor, f.reserved = samples, max(f.keptBytes, min(room, f.members*(sample+keptBytes)*5/4))
}

func (f *frequent) isMarked(pick order.Pick) bool {
	return pick.Class != order.Pooled && f.marked != nil && f.marked[pick.Class]
}

// hold returns the source of a piece's places.
func (f *frequent) hold(p *piece) int32 {
	f.keptPieces = append(f.keptPieces, p)
	return -int32(len(f.keptPieces))
}

// keep has a stretch's frequent samples copied, while there is room.
func (f *scattered) keep(picks []order.Pick, slots []place, requests []*request) {
	for i, pick := range picks {
		if slots[i].source < 0 || !f.isMarked(pick) {
			continue
		}
		r := requests[slots[i].source]
		bytes := r.held/int64(len(r.ids)) + keptBytes
		if _, kept := f.kept[pick.ID]; kept || f.keptBytes+bytes > f.reserved {
			continue
		}
		if r.kept == nil {
			r.kept = &piece{done: r.piece.done}
			r.keptAs = f.hold(r.kept)
		}
		f.kept[pick.ID], f.keptBytes = place{r.keptAs, int32(len(r.keep))}, f.keptBytes+bytes
		r.keep = append(r.keep, pick.ID)
	}
}

// worthPreloading reports whether one pass over the data should read all frequent samples, before so many more picks.
func (f *scattered) worthPreloading(picks int) bool {
	if f.preloaded || f.members == 0 || !f.Dataset.Ranged() {
		return !f.preloaded && f.members > 0 && picks > f.BatchSize // every long stretch would decode all blocks for them
	}
	pass, singly := f.Dataset.Root().Bytes/requestBytes, int64(len(f.kept))
	return 2*pass < f.members-singly && singly > 0 && soonerBy*(singly+int64(picks)/2) > pass &&
		float64(singly) > leastHaste*time.Since(f.began).Seconds()
}

// preload offers the reads of the frequent samples that are not kept yet.
func (f *scattered) preload(merger merger) (offered bool) {
	f.preloaded = true
	ids := slices.DeleteFunc(f.Dataset.Draw.Members(f.marked), func(id int64) bool { _, kept := f.kept[id]; return kept })
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for len(ids) > 0 {
		var requests []*request
		for ; len(ids) > 0 && len(requests) < preloadedAtOnce; ids = ids[len(requests[len(requests)-1].ids):] {
			requests = append(requests, &request{ids: ids[:merger.together(ids)], piece: newPiece(ids[0], 0), listed: true})
		}
		if err := f.measure(requests); err != nil {
			Send(f.Context, f.stretches, stretch{err: err})
			return false
		}
		for n, r := range requests {
			bytes := r.held + keptBytes*int64(len(r.ids))
			if f.keptBytes+bytes > f.reserved {
				requests, ids = requests[:n], nil
				break
			}
			source := f.hold(r.piece)
			for row, id := range r.ids {
				f.kept[id] = place{source, int32(row)}
			}
			f.keptBytes += bytes
		}
		if !Send(f.Context, f.stretches, stretch{preloads: requests}) {
			return false
		}
	}
	return true
}
