package mds

import (
	"encoding/binary"
	"math/bits"
)

const (
	prime1, prime2, prime3, prime4, prime5 uint32 = 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1

	stripe = 16
)

// xxh32 is XXH32 with the seed 0. The libraries in use have only the wider hashes.
type xxh32 struct {
	lanes   [4]uint32
	pending []byte
	length  uint64
}

func newXXH32() *xxh32 {
	first := prime1 // as a variable, it may wrap around
	return &xxh32{lanes: [4]uint32{first + prime2, prime2, 0, -first}}
}

func (h *xxh32) Write(p []byte) (int, error) {
	h.length, h.pending = h.length+uint64(len(p)), append(h.pending, p...)
	rest := h.pending
	for ; len(rest) >= stripe; rest = rest[stripe:] {
		for i := range h.lanes {
			h.lanes[i] = bits.RotateLeft32(h.lanes[i]+binary.LittleEndian.Uint32(rest[4*i:])*prime2, 13) * prime1
		}
	}
	h.pending = append(h.pending[:0], rest...)
	return len(p), nil
}

func (h *xxh32) Sum(b []byte) []byte {
	sum, rest := prime5, h.pending
	if h.length >= stripe {
		sum = 0
		for i, turn := range []int{1, 7, 12, 18} {
			sum += bits.RotateLeft32(h.lanes[i], turn)
		}
	}
	for sum += uint32(h.length); len(rest) >= 4; rest = rest[4:] {
		sum = bits.RotateLeft32(sum+binary.LittleEndian.Uint32(rest)*prime3, 17) * prime4
	}
	for _, last := range rest {
		sum = bits.RotateLeft32(sum+uint32(last)*prime5, 11) * prime1
	}
	sum = (sum ^ sum>>15) * prime2
	sum = (sum ^ sum>>13) * prime3
	return binary.BigEndian.AppendUint32(b, sum^sum>>16)
}
