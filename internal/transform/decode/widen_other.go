//go:build !amd64

package decode

func widen16(tokens []uint16, out []int64) { widen(tokens, out) }

func widen32(tokens []int32, out []int64) { widen(tokens, out) }

func publish() {}
