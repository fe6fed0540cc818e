package parquet

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// fragment is what Snappy's reference compressor and its ports compress apart, and so as far as they refer back.
	fragment = 64 << 10
	// A window makes at least windowStep bytes at a time, in buffers of at least windowBuffer.
	windowStep    = 8 << 10
	windowBuffer  = 512 << 10
	maxZstdWindow = 128 << 20
)

// window decompresses a page as its bytes are taken. Libraries do that only for Snappy's framed format.
type window struct {
	in    *input
	codec int64
	// The page's stored bytes end before end, and make size bytes. So far, made of them have been.
	end, size, made int64
	// data[given:] has been made and not yet taken.
	data  []byte
	given int
	// retire takes a buffer that values may still point into.
	retire func([]byte)
	// literal is what remains of a run of Snappy's bytes to take as they are.
	literal int64
	// starts are those of Snappy's latest even and odd fragment.
	starts [2]mark
	zstd   *zstd.Decoder
	// err was met after the bytes in data. It counts once those run out.
	err error
}

// newWindow starts at the input's position, which is that of the page's compressed part.
func newWindow(in *input, h header, codec int64, retire func([]byte)) (w *window, err error) {
	w = &window{in: in, codec: codec, end: h.end, size: h.size - h.repSize - h.defSize, retire: retire}
	switch {
	case h.uncompressed || codec == codecNone:
		w.codec, w.size = codecNone, h.end-in.pos
	case codec == codecZstd:
		w.zstd, err = zstd.NewReader(io.LimitReader(in, h.end-in.pos),
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		head, err := in.peek(binary.MaxVarintLen32)
		claimed, n := binary.Uvarint(head)
		if err != nil {
			return nil, err
		} else if n <= 0 || int64(n) > h.end-in.pos || claimed != uint64(w.size) {
			return nil, undecodable(errPageSize)
		}
		in.consume(n)
	}
	return w, err
}

// undecodable does not wrap the cause: an io.EOF must not pass for the end of the rows.
func undecodable(cause error) error {
	return fmt.Errorf("a page cannot be decompressed (%s)", cause.Error())
}

// position counts the decompressed bytes that have been taken.
func (w *window) position() int64 { return w.made - int64(len(w.data)-w.given) }

// enter goes on from a place that needs no earlier bytes.
func (w *window) enter(stored, made int64) error {
	w.retire(w.data)
	w.data, w.given, w.made, w.literal, w.err = nil, 0, made, 0, nil
	return w.in.skipTo(stored)
}

// expect tells the input about n bytes that will be taken.
func (w *window) expect(n int64) error {
	if n > w.size-w.position() {
		return errFewValues
	}
	if n -= int64(len(w.data) - w.given); n > 0 {
		w.in.expect(int64(float64(n) * float64(w.end-w.in.pos) / float64(w.size-w.made)))
	}
	return nil
}

// take returns the next n bytes, which are valid until their buffer is retired and recycled.
func (w *window) take(n int) ([]byte, error) {
	if len(w.data)-w.given < n {
		if err := w.fill(n); err != nil {
			return nil, err
		}
	}
	w.given += n
	return w.data[w.given-n : w.given : w.given], nil
}

// pass moves on by n bytes, and copies them to out unless that is nil.
func (w *window) pass(n int, out []byte) error {
	if err := w.expect(int64(n)); err != nil {
		return err
	}
	for n > 0 {
		step := min(n, len(w.data)-w.given)
		if step == 0 && out != nil && w.codec == codecNone {
			w.made += int64(n)
			_, err := io.ReadFull(w.in, out)
			return err
		} else if step == 0 {
			step = min(n, fragment)
		}
		part, err := w.take(step)
		if err != nil {
			return err
		}
		n, out = n-step, out[copy(out, part):]
	}
	return nil
}

func (w *window) fill(n int) error {
	if err := w.expect(int64(n)); err != nil {
		return err
	}
	if needed := max(n, windowStep) + 2*snappyCopy; cap(w.data)-w.given < needed {
		kept := w.kept()
		data := append(borrow(max(windowBuffer, len(kept)+needed))[:0], kept...)
		w.retire(w.data)
		w.data, w.given = data, w.given-(len(w.data)-len(kept))
	}
	for len(w.data)-w.given < n {
		if w.err != nil {
			return undecodable(w.err)
		}
		before := len(w.data)
		last := before + int(min(w.size-w.made, int64(cap(w.data)-before)))
		goal := min(last, w.given+max(n, windowStep))
		switch {
		case w.zstd != nil:
			w.err = w.readFrom(w.zstd, goal)
		case w.codec == codecNone:
			w.err = w.readFrom(w.in, goal)
		case w.in.pos >= w.end:
			w.err = errPageSize
		case w.literal > 0:
			w.err = w.readFrom(w.in, before+int(min(int64(goal-before), w.literal, w.end-w.in.pos)))
			w.literal -= int64(len(w.data) - before)
		default:
			w.err = w.decodeTags(goal, last)
		}
		w.made += int64(len(w.data) - before)
	}
	return nil
}

func (w *window) readFrom(reader io.Reader, goal int) error {
	n, err := reader.Read(w.data[len(w.data):goal])
	w.data = w.data[:len(w.data)+n]
	return err
}

// decodeTags goes on until data reaches goal, or the fragment or the input that has arrived runs out. It never passes last.
func (w *window) decodeTags(goal, last int) (err error) {
	stored, err := w.in.more(snappyTag)
	if err != nil {
		return err
	}
	stored = stored[:min(int64(len(stored)), w.end-w.in.pos)]
	if w.made%fragment == 0 {
		w.starts[w.made/fragment%2] = mark{stored: w.in.pos, made: w.made}
	}
	border := len(w.data) + int(fragment-w.made%fragment)
	goal = min(goal, border)
	out, made, at := w.data[:min(last, goal+snappyCopy)], len(w.data), 0
	for made < goal && err == nil && w.literal == 0 {
		if made, at = decodeUsualTags(out[:min(len(out), border)], stored, made, at); made >= goal {
			break
		}
		switch t := readTag(stored[at:]); {
		case t.size == 0 && at > 0:
			goal = made
		case t.size == 0, int64(made-len(w.data)+t.length) > w.size-w.made, !t.literal && (t.offset > fragment || !t.repeat(out, made)):
			err = errSnappy
		case !t.literal:
			made, at = made+t.length, at+t.size
		case t.length > min(len(stored)-at-t.size, len(out)-made):
			w.literal, at = int64(t.length), at+t.size
		default:
			made, at = made+copy(out[made:], stored[at+t.size:][:t.length]), at+t.size+t.length
		}
	}
	w.data = out[:made]
	w.in.consume(at)
	return err
}

// kept returns what has not been taken, and what Snappy may refer back to.
func (w *window) kept() []byte {
	if w.codec == codecSnappy {
		return w.data[max(0, min(w.given, len(w.data)-fragment)):]
	}
	return w.data[w.given:]
}

// rest shrinks the window to what it needs. No value may point into it.
func (w *window) rest() {
	kept := w.kept()
	w.given -= len(w.data) - len(kept)
	w.data = shrink(kept, w.data)
}

func (w *window) close() {
	if w.zstd != nil {
		w.zstd.Close()
	}
	w.retire(w.data)
	w.data, w.given = nil, 0
}
