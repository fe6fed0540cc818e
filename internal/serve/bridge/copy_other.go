//go:build !amd64

package bridge

func prefetch([]byte) {}

func appendValue(out, value []byte) []byte { return append(out, value...) }
