package parquet

import (
	"context"
	"io"
	"time"

	"headrace/internal/store"
)

const (
	inputBuffer = 128 << 10
	// leastSlack and mostSlack bound what a request takes beyond its plan: about a row.
	leastSlack, mostSlack = 24 << 10, 96 << 10
	// headerSlack is enough for most page headers.
	headerSlack = 2 << 10
)

// input reads one extent front to back. Its requests are sized to be read to their end before the stream lies idle.
type input struct {
	ctx      context.Context
	object   *store.Object
	pos, end int64
	// A request is planned to reach until, and takes slack bytes more.
	until, slack int64
	// pause, if it lies ahead, ends the next request early, as what follows may be read by another input.
	pause int64
	// ahead holds the bytes from pos that have arrived: all of them, if the input is loaded.
	ahead  []byte
	loaded bool
	space  []byte

	body     io.ReadCloser
	bodyLeft int64
	// quickest is the shortest wait for an answer so far.
	quickest time.Duration
	// failed is an error of the store, which says nothing about the data.
	failed error
}

func newInput(ctx context.Context, object *store.Object, e extent) *input {
	return &input{ctx: ctx, object: object, pos: e.from, end: e.to, until: e.from, slack: headerSlack}
}

// other returns an input for more of the same object.
func (in *input) other(from, to int64) *input { return newInput(in.ctx, in.object, extent{from, to}) }

// expect says that the next n bytes will be read.
func (in *input) expect(n int64) { in.until = max(in.until, in.pos+n) }

// received is the position of the first byte that has not arrived.
func (in *input) received() int64 { return in.pos + int64(len(in.ahead)) }

func (in *input) open() error {
	from := in.received()
	if in.body != nil || from >= in.end {
		return nil
	}
	// Requests double while they fall short. A server that ignores Range is asked once.
	to := min(in.end, max(from, in.until)+max(in.slack, min(from-in.until, maxChunkBytes)))
	if store.Whole(in.object.Store) {
		to = in.end
	}
	if from < in.pause {
		to = min(to, in.pause)
	}
	asked := time.Now()
	body, err := in.object.Open(in.ctx, from, to)
	if err != nil {
		in.failed = err
		return err
	}
	if waited := time.Since(asked); in.quickest == 0 || waited < in.quickest {
		in.quickest = waited
	}
	in.body, in.bodyLeft = body, to-from
	return nil
}

// receive reads at least one of the bytes that follow ahead. There must be some.
func (in *input) receive(p []byte) (int, error) {
	if err := in.open(); err != nil {
		return 0, err
	}
	n, err := io.ReadAtLeast(in.body, p[:min(int64(len(p)), in.bodyLeft)], 1)
	if in.bodyLeft -= int64(n); in.bodyLeft == 0 {
		in.disconnect()
	}
	if err != nil {
		in.failed = err
	}
	return n, err
}

// peek returns at least the next n bytes, or all that remain.
func (in *input) peek(n int) ([]byte, error) {
	if n = int(min(int64(n), in.end-in.pos)); len(in.ahead) >= n {
		return in.ahead, nil
	}
	space := in.space
	if size := max(n, inputBuffer); len(space) < size {
		space = borrow(size)
		defer giveBack(in.space)
	}
	in.space, in.ahead = space, space[:copy(space, in.ahead)]
	for len(in.ahead) < n {
		// Little more than was asked for, as what follows may be read straight into its place.
		got, err := in.receive(space[len(in.ahead):min(len(space), max(n, leastSlack))])
		if err != nil {
			return nil, err
		}
		in.ahead = space[:len(in.ahead)+got]
	}
	return in.ahead, nil
}

// more is peek for a reader that wants much. It makes a request only if it has fewer than n bytes.
func (in *input) more(n int) ([]byte, error) {
	if len(in.ahead) >= n {
		return in.ahead, nil
	}
	if err := in.open(); err != nil {
		return nil, err
	}
	return in.peek(max(n, int(min(int64(len(in.ahead))+in.bodyLeft, inputBuffer))))
}

func (in *input) consume(n int) { in.ahead, in.pos = in.ahead[n:], in.pos+int64(n) }

func (in *input) Read(p []byte) (int, error) {
	if in.pos >= in.end {
		return 0, io.EOF
	}
	if p = p[:min(int64(len(p)), in.end-in.pos)]; len(in.ahead) == 0 && len(p) >= leastSlack/2 {
		n, err := in.receive(p)
		in.pos += int64(n)
		return n, err
	}
	ahead, err := in.peek(1)
	n := copy(p, ahead)
	in.consume(n)
	return n, err
}

// skipTo moves to any place within the extent. A loaded input moves only forward.
func (in *input) skipTo(pos int64) error {
	if !in.loaded && (pos < in.pos || pos > in.received()+in.bodyLeft) {
		in.finishRequest()
		in.ahead, in.pos, in.until = nil, pos, pos
	}
	for in.pos < pos {
		ahead, err := in.more(1)
		if err != nil {
			return err
		}
		in.consume(int(min(int64(len(ahead)), pos-in.pos)))
	}
	return nil
}

// rest ends the request, and keeps up to keep of the bytes that were asked for and not yet read.
func (in *input) rest(keep int64) {
	if in == nil || in.loaded || store.Whole(in.object.Store) {
		return
	}
	if in.failed == nil {
		// If this fails, the bytes are asked for again when they are needed.
		_, in.failed = in.peek(int(min(int64(len(in.ahead))+in.bodyLeft, keep)))
		if in.failed != nil {
			in.disconnect()
			in.failed = nil
		}
	}
	in.finishRequest()
	in.space = shrink(in.ahead[:min(int64(len(in.ahead)), keep)], in.space)
	in.ahead = in.space
}

// finishRequest reads a short remainder away, so that the connection can be used again.
func (in *input) finishRequest() {
	if in.body != nil && in.failed == nil && in.bodyLeft <= inputBuffer {
		_, _ = io.CopyN(io.Discard, in.body, in.bodyLeft)
	}
	in.disconnect()
}

func (in *input) disconnect() {
	if in.body != nil {
		_ = in.body.Close()
		in.body, in.bodyLeft = nil, 0
	}
}

func (in *input) close() {
	if in != nil && !in.loaded {
		in.finishRequest()
		giveBack(in.space)
		in.space, in.ahead = nil, nil
	}
}
