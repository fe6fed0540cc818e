package bridge

import (
	"cmp"
	"context"
	"slices"

	"headrace/internal/read/fetch"
)

const (
	// So many batches may wait for the trainer. Small ones queue for longer, up to queueBytes, so that neither side
	// has to be woken for each.
	usualWaiting, mostWaiting, queueBytes = 3, 16, 4 << 20
	// mostHeld is how many segments the trainer may keep as its tensors. python/headrace/_segments.py has it too.
	mostHeld = 2
	// mostLent is that for a trainer that lends them to its workers. With mostWaiting, it stays under heldMark.
	mostLent = 110
	// heldMark on a segment's number says that the trainer has read it, and will give it back later.
	heldMark = 0x80
)

type custody int

const (
	withEngine custody = iota
	waiting
	held
)

// handover lends segments to the trainer. It copies a batch out, or holds the segment while it uses the tensors in it.
type handover struct {
	ctx      context.Context
	receipts <-chan byte
	budget   *fetch.Budget
	// lends means that workers read the segments. Those that they have count against the workers' memory.
	lends    bool
	segments []segment
	custody  []custody
	// queue is how many may wait, and spare how many more may be held.
	queue, spare int
	// dropped are the segments that the trainer has yet to hear were freed.
	dropped  []int
	reserved int64
}

func newHandover(ctx context.Context, receipts <-chan byte, lends bool) *handover {
	count := mostWaiting + mostHeld
	if lends {
		count = mostWaiting + mostLent
	}
	return &handover{ctx: ctx, receipts: receipts, lends: lends, segments: make([]segment, count), custody: make([]custody, count)}
}

// queueFor trades overlap for memory as batches grow.
func (h *handover) queueFor(size int64) int {
	fitting := h.budget.Memory() / max(1, size)
	if fitting < 6 {
		return 1
	}
	return int(min(max(usualWaiting, min(mostWaiting, queueBytes/max(1, size))), max(2, fitting/8)))
}

// prepare sets room aside from the start, or read-ahead would have taken it by the first batch.
func (h *handover) prepare(budget *fetch.Budget, batchBytes int64) error {
	h.budget = budget
	expected := min(budget.Memory()/3, batchBytes)
	return budget.SetHandover(expected*int64(h.queueFor(expected)), 0)
}

// begin decides by the first batch whether holding is worth its memory: tensors must be large, and most of the batch.
func (h *handover) begin(decoded, rest int64) {
	h.queue = h.queueFor(decoded + rest)
	if decoded >= 1<<19 && decoded > rest && (decoded+rest)*int64(h.queue+mostHeld) <= h.budget.Memory()/3 {
		h.spare = mostHeld
	}
}

// reserve waits for a free segment, and accounts for a batch in it. The rest is also held on the heap.
func (h *handover) reserve(decoded, rest int64) (int, error) {
	size := decoded + rest
	if h.queue == 0 {
		h.begin(decoded, rest)
	} else if h.queue = min(h.queue, h.queueFor(size)); h.queue == 1 {
		h.spare = 0
	}
	for len(h.receipts) > 0 || h.count(waiting) >= h.queue {
		select {
		case receipt := <-h.receipts:
			h.note(receipt)
		case <-h.ctx.Done():
			return 0, h.ctx.Err()
		}
	}
	// The trainer never has all that are not waiting. The first is the likeliest to be in the cache.
	chosen, total := slices.Index(h.custody, withEngine), size*int64(h.queue)
	if !h.lends {
		total = h.trim(chosen, size)
	}
	if total > h.reserved {
		h.reserved = total
		return chosen, cmp.Or(h.ctx.Err(), h.budget.SetHandover(total, rest))
	}
	return chosen, h.ctx.Err()
}

// trim frees the segments that are no longer needed, and returns what the others take with batches of this size.
func (h *handover) trim(chosen int, size int64) (total int64) {
	for n := range h.segments {
		s := &h.segments[n]
		switch {
		case n == chosen || n < h.queue+h.spare:
		case h.custody[n] != withEngine:
			total += s.touched
			continue
		default:
			if s.mapped {
				h.dropped = append(h.dropped, n)
			}
			s.free()
			continue
		}
		total += max(s.touched, size)
	}
	return total
}

func (h *handover) note(receipt byte) {
	if n := int(receipt &^ heldMark); n < len(h.custody) {
		if h.custody[n] = withEngine; receipt&heldMark != 0 {
			h.custody[n] = held
		}
	}
}

func (h *handover) count(of custody) (n int) {
	for _, c := range h.custody {
		if c == of {
			n++
		}
	}
	return n
}

func (h *handover) close() {
	for i := range h.segments {
		h.segments[i].free()
	}
}
