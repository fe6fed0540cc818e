package fetch

import (
	"context"
	"sync/atomic"
)

// Slab is memory that Take reads into, for a caller that is soon done with the samples and then takes more.
// Fresh pages cost several times the read that fills them.
type Slab struct {
	memory []byte
	used   atomic.Int64
}

type slabKey struct{}

// NewSlab holds so many bytes. What does not fit is allocated.
func NewSlab(size int) *Slab { return &Slab{memory: make([]byte, size)} }

// Lend empties the slab, and returns a context in which Take uses it.
func (s *Slab) Lend(ctx context.Context) context.Context {
	s.used.Store(0)
	return context.WithValue(ctx, slabKey{}, s)
}

func readBuffer(ctx context.Context, size int64) []byte {
	if s, ok := ctx.Value(slabKey{}).(*Slab); ok {
		// Readers may view a buffer as numbers, so each starts at a multiple of 64.
		taken := (size + 63) &^ 63
		if end := s.used.Add(taken); end <= int64(len(s.memory)) {
			return s.memory[end-taken:][:size:size]
		}
	}
	return make([]byte, size)
}
