package format

import "context"

type buffersKey struct{}

// WithBuffers returns a context whose streams take their read buffers from lend.
func WithBuffers(ctx context.Context, lend func(size int64) []byte) context.Context {
	return context.WithValue(ctx, buffersKey{}, lend)
}

// Buffer returns uncleared memory during a call of Stream.Next. Only blobs of the chunk that the call returns
// may point into it afterwards, as it is used again once that chunk is spent.
func Buffer(ctx context.Context, size int64) []byte {
	if lend, ok := ctx.Value(buffersKey{}).(func(int64) []byte); ok {
		return lend(size)
	}
	return make([]byte, size)
}
