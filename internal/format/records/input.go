package records

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"headrace/internal/format"
)

const (
	readSize  = 64 << 10
	sniffSize = 512
	// readStep is how far a stream reads ahead if it cannot fetch those bytes again, and so must keep them while idle.
	readStep = 16 << 10
	// seekGap is the least that a Skip must pass over for a new request to beat reading on.
	seekGap = 4 << 20
	// emptyArchive is the size of a tar with no members, which is all zeros.
	emptyArchive = 10 << 10
)

// ErrTruncated is a shard that ends inside a sample.
var ErrTruncated = errors.New("the file ends in the middle of a sample: it is truncated, so copy it again")

var errLimit = errors.New("the piece ends here")

// Input is a shard's bytes, decompressed, with lookahead. Slices that it returns are valid until the next call.
type Input struct {
	ctx   context.Context
	shard *format.Shard
	codec *format.Codec
	body  *trackedBody
	plain io.Reader
	// decoder is the codec's reader, if any, and decompressor the memory that it takes.
	decoder      io.Closer
	decompressor int64
	// pieces is set for a stream, and paced for one that is not ranged.
	pieces *pieces
	paced  *paced

	buffer []byte
	start  int64 // the offset of buffer[0]
	next   int   // the first byte of buffer that is not consumed
	keep   int   // the first byte that must stay in buffer, or -1
	err    error
	// garbled means that the codec failed in a way that casts doubt on the bytes it gave before.
	garbled bool
	// limit, unless zero, is an offset that no Peek passes. One that would sets stopped.
	limit   int64
	stopped bool
}

// NewInput reads from memory, so that a Decoder or a test can walk bytes with the code that frames them.
func NewInput(data []byte) *Input { return &Input{buffer: data, keep: -1, err: io.EOF} }

func openInput(ctx context.Context, shard *format.Shard, pace *paced, sniff func([]byte) *format.Codec) (*Input, error) {
	in := &Input{ctx: ctx, shard: shard, paced: pace, keep: -1}
	if err := in.seek(0); err != nil {
		return nil, err
	}
	head, err := in.Peek(sniffSize)
	if err != nil && !errors.Is(err, io.EOF) {
		in.close()
		return nil, err
	}
	if object := shard.Object; len(head) > 0 && format.LeadingZeros(head) >= min(len(head), sniffSize) &&
		(object.Size > emptyArchive || object.Size%sniffSize != 0 || format.HasCompressedName(object.Name)) {
		in.close()
		return nil, in.blame(0, format.ErrZeros)
	}
	if in.codec = sniff(head); in.codec == nil {
		return in, nil
	}
	in.decompressor = in.codec.Memory(head[:min(len(head), sniffSize)], shard.Object.Size)
	decoder, err := in.codec.Reader(io.MultiReader(bytes.NewReader(bytes.Clone(in.buffer)), in.body))
	if err != nil {
		in.close()
		return nil, in.blame(0, fmt.Errorf("cannot decompress it: %w", err))
	}
	in.plain, in.decoder, in.buffer, in.err = decoder, decoder, nil, nil
	return in, nil
}

// Shard is the shard being read. It is nil for NewInput.
func (in *Input) Shard() *format.Shard { return in.shard }

// Offset is the position of the next byte.
func (in *Input) Offset() int64 { return in.start + int64(in.next) }

// Peek returns all bytes at hand without consuming them: at least n, or fewer with io.EOF or a read's error.
// Memory grows only as bytes arrive, so a corrupt n is harmless.
func (in *Input) Peek(n int) ([]byte, error) {
	if in.limit == 0 {
		return in.peek(n)
	}
	room := int(in.limit - in.Offset())
	data, err := in.peek(min(n, room))
	if err == nil && n > room {
		in.stopped, err = true, errLimit
	}
	return data[:min(len(data), room)], err
}

func (in *Input) peek(n int) ([]byte, error) {
	for len(in.buffer)-in.next < n {
		if in.err != nil {
			return in.buffer[in.next:], in.err
		}
		in.fill(n - (len(in.buffer) - in.next))
	}
	return in.buffer[in.next:], nil
}

// Take consumes n bytes and returns them. If fewer are left, it fails with ErrTruncated.
func (in *Input) Take(n int) ([]byte, error) {
	if err := in.checkRoom(int64(n)); err != nil {
		return nil, err
	}
	data, err := in.Peek(n)
	if errors.Is(err, io.EOF) {
		return nil, ErrTruncated
	} else if err != nil {
		return nil, err
	}
	in.next += n
	return data[:n:n], nil
}

// Skip consumes n bytes, without reading them where that is faster. If fewer are left, it fails with ErrTruncated.
func (in *Input) Skip(n int64) error {
	if err := in.checkRoom(n); err != nil {
		return err
	}
	if in.keep >= 0 {
		_, err := in.Take(int(n))
		return err
	}
	if in.pieces != nil && in.pieces.ranged {
		in.move(in.Offset() + n)
		return in.body.err
	}
	if in.body != nil && in.codec == nil && n-int64(len(in.buffer)-in.next) > seekGap {
		return in.seek(in.Offset() + n)
	}
	for n > 0 {
		step := min(n, max(readSize, int64(len(in.buffer)-in.next)))
		if _, err := in.Take(int(step)); err != nil {
			return err
		}
		n -= step
	}
	return nil
}

func (in *Input) checkRoom(n int64) error {
	if err := format.CheckSize("a sample", n, format.MaxSample); err != nil {
		return err
	}
	if in.body != nil && in.codec == nil && in.Offset()+n > in.shard.Object.Size {
		return ErrTruncated
	}
	return nil
}

// fill reads more, with room for the missing bytes if they can be trusted to come.
func (in *Input) fill(missing int) {
	if in.pieces != nil {
		in.fillPiece(int64(missing))
		return
	}
	if len(in.buffer) == cap(in.buffer) {
		live, target := in.drop(), in.buffer[:0]
		room := max(readSize, len(live))
		if in.codec == nil {
			if missing > room {
				room = missing + readSize
			}
			room = int(min(int64(room), in.shard.Object.Size-in.start-int64(len(live))+1))
		}
		if cap(target) < len(live)+room {
			target = make([]byte, 0, len(live)+room)
		}
		in.buffer = append(target, live...)
	}
	target := in.buffer[len(in.buffer):cap(in.buffer)]
	if in.paced != nil {
		target = target[:min(len(target), missing+readStep)]
	}
	in.buffer = in.buffer[:len(in.buffer)+in.read(target)]
}

func (in *Input) read(target []byte) int {
	n, err := in.plain.Read(target)
	if in.err = err; err != nil && err != io.EOF && in.codec != nil && in.body.err == nil {
		in.err = fmt.Errorf("cannot decompress it (%v): the file is truncated or corrupt, so copy it again", err)
		// Zeros in the place of a stream's end are decoded to bytes that nobody wrote.
		if in.body.endsInZeros() {
			in.err = fmt.Errorf("cannot decompress it (%v): %w", err, format.ErrZeros)
		}
		in.garbled = !format.EndsCleanly(err) || in.body.endsInZeros() && errors.Is(err, io.ErrUnexpectedEOF)
	}
	return n
}

// proveGarbled is for after a fault. It reads a compressed shard on to its checksum, and reports whether the samples
// before the fault may be wrong too.
func (in *Input) proveGarbled() bool {
	for scratch := make([]byte, readSize); in.codec != nil && in.err == nil; {
		in.read(scratch)
	}
	return in.garbled
}

func (in *Input) seek(offset int64) error {
	in.close()
	in.body = new(trackedBody)
	if in.paced != nil && offset <= in.shard.Object.Size {
		*in.paced = paced{ctx: in.ctx, object: in.shard.Object, next: offset, until: offset}
		in.body.ReadCloser = in.paced
	} else if in.body.ReadCloser, in.body.err = in.shard.Object.Open(in.ctx, offset, in.shard.Object.Size); in.body.err != nil {
		return in.body.err
	}
	in.plain, in.buffer, in.start, in.next, in.err = in.body, in.buffer[:0], offset, 0, nil
	return nil
}

func (in *Input) close() {
	if in.decoder != nil {
		in.decoder.Close()
		in.decoder, in.plain = nil, nil
	}
	if in.body != nil && in.body.ReadCloser != nil {
		in.body.Close()
		in.body.ReadCloser = nil
	}
}

// blame names the place of a fault in the data. A store's error already names its object.
func (in *Input) blame(offset int64, err error) error {
	if in.body.err != nil {
		return in.body.err
	}
	return in.place(offset, err)
}

func (in *Input) place(offset int64, err error) error {
	if in.codec != nil {
		return format.AtInflated(in.shard.Object, offset, err)
	}
	return format.At(in.shard.Object, offset, err)
}

// trackedBody remembers a store's error, which a codec would pass off as its own.
type trackedBody struct {
	io.ReadCloser
	err error
	// zeros counts those that the bytes read so far end with.
	zeros int
}

// endsInZeros holds for more than any codec's trailer has.
func (b *trackedBody) endsInZeros() bool { return b.zeros >= 16 }

func (b *trackedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	rest := len(bytes.TrimRight(p[:n], "\x00"))
	if rest > 0 {
		b.zeros = 0
	}
	b.zeros += n - rest
	if err != nil && err != io.EOF {
		b.err = err
	}
	return n, err
}
