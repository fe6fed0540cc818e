package parquet

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

var (
	errFewValues = errors.New("a page has fewer values than it claims")
	errRange     = errors.New("a page has a level or an index out of range")
)

// hybrid decodes Parquet's mix of repeated and bit-packed runs.
type hybrid struct {
	data  []byte
	width int
	// left counts the rest of the current run: copies of value, or numbers in packed from bit on.
	left   int
	value  uint32
	packed []byte
	bit    int
}

func (h *hybrid) nextRun() error {
	head, n := binary.Uvarint(h.data)
	if n <= 0 || head>>1 > math.MaxInt32 {
		return errFewValues
	}
	h.data, h.left, h.value, h.packed, h.bit = h.data[n:], int(head>>1), 0, nil, 0
	switch size := (h.width + 7) / 8; {
	case head&1 == 1 && h.width == 0:
		h.left *= 8
	case head&1 == 1:
		// Some writers leave out the padding of the last run.
		size = min(h.left*h.width, len(h.data))
		h.packed, h.data, h.left = h.data, h.data[size:], size*8/h.width
	case size > len(h.data):
		return errFewValues
	default:
		for i, part := range h.data[:size] {
			h.value |= uint32(part) << (8 * i)
		}
		h.data = h.data[size:]
	}
	return nil
}

// appendRuns appends the next n numbers, which must be below limit.
func appendRuns[T uint8 | uint32](out []T, h *hybrid, n int, limit uint32) ([]T, error) {
	out = slices.Grow(out, n)[:len(out)+n]
	for rest := out[len(out)-n:]; len(rest) > 0; {
		if h.left == 0 {
			if err := h.nextRun(); err != nil {
				return out, err
			}
			continue
		}
		part := rest[:min(len(rest), h.left)]
		rest, h.left = rest[len(part):], h.left-len(part)
		largest := h.value
		if h.packed == nil {
			part[0] = T(largest)
			for filled := 1; filled < len(part); filled *= 2 {
				copy(part[filled:], part[:filled])
			}
		} else {
			largest = unpack(part, h.packed, h.bit, h.width)
			h.bit += len(part) * h.width
		}
		if largest >= limit {
			return out, errRange
		}
	}
	return out, nil
}

func unpack[T uint8 | uint32](out []T, packed []byte, bit, width int) (largest uint32) {
	mask := uint64(1)<<width - 1
	// One load holds four narrow numbers.
	for shift := width & 15; width <= 14 && len(out) >= 4 && bit>>3+8 <= len(packed); out, bit = out[4:], bit+4*width {
		a := binary.LittleEndian.Uint64(packed[bit>>3:]) >> (bit & 7)
		b := a >> shift
		c := b >> shift
		a, b, c, d := a&mask, b&mask, c&mask, c>>shift&mask
		out[0], out[1], out[2], out[3], largest = T(a), T(b), T(c), T(d), max(largest, uint32(max(a, b, c, d)))
	}
	for i := range out {
		word := packed[bit>>3:]
		if len(word) < 8 {
			var padded [8]byte
			copy(padded[:], word)
			word = padded[:]
		}
		value := uint32(binary.LittleEndian.Uint64(word) >> (bit & 7) & mask)
		out[i], largest, bit = T(value), max(largest, value), bit+width
	}
	return largest
}

// packedRun reads data as one bit-packed run with no header.
func packedRun(data []byte, width int) *hybrid {
	return &hybrid{width: width, packed: data, left: len(data) * 8 / width}
}

// fromHighBits converts levels in the old BIT_PACKED encoding, which starts at each byte's highest bit.
func fromHighBits(data []byte, width int) *hybrid {
	flipped := make([]byte, len(data))
	for bit := range len(data) * 8 / width * width {
		target := bit/width*width + width - 1 - bit%width
		flipped[target>>3] |= data[bit>>3] >> (7 - bit&7) & 1 << (target & 7)
	}
	return packedRun(flipped, width)
}
