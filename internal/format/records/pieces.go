package records

import (
	"bytes"
	"context"
	"io"

	"headrace/internal/format"
)

const (
	leastSlack, mostSlack = 1 << 10, 8 << 10
	// mostCarried is what an idle stream keeps of bytes that it could fetch again.
	mostCarried = 12 << 10
	// mostUnfinished is the most of a sample that a range carries to its next piece.
	mostUnfinished = 160 << 10
	// mostAhead bounds a read whose bytes nothing has asked for yet.
	mostAhead = 16 << 20
)

// pieces is how a stream's Input reads: a piece for each chunk, into a buffer that the chunk then owns.
type pieces struct {
	// goal is where the piece should end, and sample the usual size of one.
	goal, sample int64
	// slack is read beyond what is needed, as a small member or the next header is likely to follow.
	slack    int64
	lookback int
	// room, unless zero, is the least size of the next buffer. Pieces that ask for one size find their buffers in a pool.
	room int64
	// ranged means that any offset can be fetched. Otherwise the bytes come from Input.plain.
	ranged bool
	// A range that is long keeps one request open, which is at flowing and ends at flowEnd.
	flowing, flowEnd int64
	// own means that buffers come from the heap, and given that samples point into the present one.
	own, given bool
}

func rangedInput(ctx context.Context, shard *format.Shard, p *pieces) *Input {
	p.ranged = true
	return &Input{ctx: ctx, shard: shard, keep: -1, body: &trackedBody{}, pieces: p}
}

// Behind returns the n bytes before Offset, or all that there are. Only a Search may call it, within its Lookback.
func (in *Input) Behind(n int) []byte { return in.buffer[max(0, in.next-n):in.next] }

// move puts a ranged Input at any offset. A failed read shows at the next Peek.
func (in *Input) move(offset int64) {
	from := max(0, offset-int64(in.pieces.lookback))
	if in.body.err != nil {
		return
	} else if from < in.start || offset > in.start+int64(len(in.buffer)) {
		in.buffer, in.start, in.next, in.keep, in.err = in.buffer[:0], from, 0, -1, nil
		if in.pieces.given {
			in.buffer = nil
		}
		_, _ = in.Peek(int(offset - from))
	}
	if in.next = min(int(offset-in.start), len(in.buffer)); in.keep > in.next {
		in.keep = in.next
	}
}

// expect tells the requests of an Input that is not ranged where the piece should end.
func (in *Input) expect() {
	// A decompressor has read up to a block more than it has given. The guess errs low, so that the request gets finished.
	const block = 128 << 10
	stored, made := in.paced.position(), in.Offset()+block
	if in.paced.until = in.pieces.goal; in.codec != nil {
		in.paced.until = stored + int64(float64(in.pieces.goal-made)*float64(stored)/float64(made))
	}
}

// fillPiece reads the missing bytes and the rest of the piece.
func (in *Input) fillPiece(missing int64) {
	p, end := in.pieces, in.start+int64(len(in.buffer))
	if in.codec != nil {
		missing = min(missing, max(mostAhead, int64(len(in.buffer)))) // no size confirms the claim
	}
	size, spare := missing+p.slack, p.slack
	if ahead := min(p.goal-end, mostAhead); ahead > missing {
		if size = ahead + p.slack; !p.ranged || p.flowEnd > 0 || p.sample > mostUnfinished {
			spare += min(p.sample, ahead) // room to finish the last sample where it lies
		}
	}
	if in.codec == nil {
		left := in.shard.Object.Size - end
		if size, spare = min(size, left), min(spare, max(0, left-size)); size == 0 {
			in.err = io.EOF
			return
		}
	}
	if step := missing + readStep; !p.ranged && size > step {
		size, spare = step, spare+size-step
	}
	if int64(cap(in.buffer)-len(in.buffer)) < size {
		in.makeRoom(size, spare)
	}
	target, n := in.buffer[len(in.buffer):][:size], 0
	if p.ranged {
		if in.body.err = in.fetch(target, end); in.body.err == nil {
			n = len(target)
		}
		in.err = in.body.err
	}
	for !p.ranged && n < len(target) && in.err == nil {
		n += in.read(target[n:])
	}
	in.buffer = in.buffer[:len(in.buffer)+n]
}

func (in *Input) fetch(target []byte, offset int64) error {
	p, object := in.pieces, in.shard.Object
	if flows := in.body.ReadCloser != nil; offset >= p.flowEnd || flows && offset < p.flowing {
		return object.ReadAt(in.ctx, target, offset)
	} else if !flows || offset > p.flowing {
		in.close()
		var err error
		if in.body.ReadCloser, err = object.Open(in.ctx, offset, p.flowEnd); err != nil {
			return err
		}
	}
	n, err := io.ReadFull(in.body, target[:min(int64(len(target)), p.flowEnd-offset)])
	if p.flowing = offset + int64(n); err != nil {
		return err
	}
	return object.ReadAt(in.ctx, target[n:], p.flowing)
}

// makeRoom moves what is still needed to a buffer with room for size more bytes.
func (in *Input) makeRoom(size, spare int64) {
	p, live := in.pieces, in.drop()
	target := in.buffer[:0]
	if need := int64(len(live)) + size; p.given || int64(cap(target)) < need {
		// A sample that comes in many steps must not be copied at each.
		if need, p.room = max(p.room, need+max(spare, int64(len(live))/2)), 0; p.own {
			target = make([]byte, 0, need)
		} else {
			target = format.Buffer(in.ctx, need)[:0:need]
		}
	}
	in.buffer, p.given = append(target, live...), false
}

// drop returns the bytes that are still needed, and counts positions from their start.
func (in *Input) drop() []byte {
	from := in.next
	if in.keep >= 0 {
		from = in.keep
	}
	if in.pieces != nil {
		from = max(0, from-in.pieces.lookback)
	}
	if in.start, in.next = in.start+int64(from), in.next-from; in.keep >= 0 {
		in.keep -= from
	}
	return in.buffer[from:]
}

// rest lets go of the piece's buffers. A ranged Input carries no more than most bytes to the next piece.
func (in *Input) rest(most int64) {
	if in.keep = -1; in.paced != nil {
		in.paced.rest()
	}
	live := in.drop()
	if most += int64(in.next); in.pieces.ranged && in.pieces.flowEnd == 0 && int64(len(live)) > most {
		if live = live[:most]; in.body.err == nil {
			in.err = nil
		}
	}
	in.buffer, in.pieces.given = bytes.Clone(live), true
	in.buffer = in.buffer[:len(live):len(live)]
}
