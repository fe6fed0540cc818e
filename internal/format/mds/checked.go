package mds

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/offsettable"
	"headrace/internal/store"
	"headrace/internal/table"
)

const hashSetting = "check_hashes"

// checkedFirst is the most data that every process hashes before it uses it.
var checkedFirst int64 = 256 << 20

// checked is a Reader of shards that have hashes. A hash covers a whole shard, and ranks read parts. So in larger data
// a raw shard is hashed by whoever reads its first sample or half of them, and a compressed one as it streams.
type checked struct {
	*offsettable.Reader
	sums  sums
	small bool
}

func newChecked(reader *offsettable.Reader, sums sums) *checked {
	var total int64
	for _, sum := range sums {
		total += sum.size
	}
	c := &checked{Reader: reader, sums: sums, small: total <= checkedFirst}
	for _, shard := range reader.Shards() {
		if entry, sum := reader.Entry(shard), sums[shard.Object]; entry.Codec != nil && sum != nil && !c.small {
			codec := entry.Codec
			entry.Codec = &format.Codec{Hold: codec.Hold, Open: func(r io.Reader) (io.ReadCloser, error) { return codec.Open(sum.watch(r)) }}
		}
	}
	return c
}

func (c *checked) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	if err := c.check(ctx, span.Shard, span.First, int64(span.Len())); err != nil {
		return nil, err
	}
	return c.Reader.Read(ctx, span)
}

func (c *checked) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	if err := c.check(ctx, shard, from.Row, 0); err != nil {
		return nil, err
	}
	return c.Reader.Stream(ctx, shard, schema, from, to)
}

func (c *checked) check(ctx context.Context, shard *format.Shard, first, rows int64) error {
	sum, entry := c.sums[shard.Object], c.Entry(shard)
	if sum == nil || !c.small && (entry.Codec != nil || first > 0 && 2*sum.rows.Add(rows) < entry.Count) {
		return nil
	}
	sum.mutex.Lock()
	defer sum.mutex.Unlock()
	if sum.settled {
		return sum.verdict
	}
	body, err := shard.Object.Open(ctx, 0, shard.Object.Size)
	if err != nil {
		return err
	}
	defer body.Close()
	// Discard's own ReadFrom would read 8 KiB at a time.
	if _, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, sum.watch(body), make([]byte, 256<<10)); store.Failed(err) {
		return err
	} else if err != nil {
		sum.verdict = format.At(shard.Object, 0, fmt.Errorf("%w: copy the shard again", err))
	}
	sum.settled = true
	return sum.verdict
}
