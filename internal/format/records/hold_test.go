package records_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/format/jsonl"
)

// documents differ much in length, and compress about as text does.
func documents(count int) (lines []byte) {
	random := rand.New(rand.NewPCG(1, 8))
	words := rand.NewZipf(random, 1.1, 1, 20_000)
	for i := range count {
		lines = fmt.Appendf(lines, `{"id":%d,"text":"`, i)
		for range int(200 * random.ExpFloat64() * random.ExpFloat64()) {
			lines = fmt.Appendf(lines, "%x ", uint32(words.Uint64()*2654435761)>>8)
		}
		lines = append(lines, "\"}\n"...)
	}
	return lines
}

func zstdWith(window int) func(io.Writer) (io.WriteCloser, error) {
	return func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithWindowSize(window)) }
}

func TestCompressedStreamsHoldWhatTheySay(t *testing.T) {
	const count = 2000
	lines := documents(count)
	for _, c := range []struct {
		name          string
		compress      func(io.Writer) (io.WriteCloser, error)
		streams, most int64
	}{
		{"a.jsonl.gz", func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil }, 48, 192 << 10},
		{"fast.jsonl.zst", zstdWith(512 << 10), 48, 1400 << 10},
		{"usual.jsonl.zst", zstdWith(2 << 20), 4, 3 << 20},
		{"long.jsonl.zst", zstdWith(32 << 20), 2, 33 << 20},
		{"a.jsonl.xz", func(w io.Writer) (io.WriteCloser, error) { return xz.WriterConfig{DictCap: 16 << 20}.NewWriter(w) }, 1, 17 << 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stored bytes.Buffer
			writer, err := c.compress(&stored)
			require.NoError(t, err)
			_, err = writer.Write(lines)
			require.NoError(t, errors.Join(err, writer.Close()))
			d, memory := open(t, jsonl.Format, c.name, stored.Bytes())
			shard := d.Reader.Shards()[0]
			probed, err := streamer(d).Probe(t.Context(), shard)
			require.NoError(t, err)
			blocks, err := d.Reader.(format.Blocker).Blocks(t.Context(), d.Reader.Shards())
			require.NoError(t, err)
			require.InDelta(t, probed.Units[0].Hold, blocks[0][0].Hold, 1<<10)

			memory.Asked.Store(0)
			memory.Requests.Store(0)
			before, held, pieces := formattest.LiveBytes(), int64(0), int64(0)
			streams := make([]format.Stream, c.streams)
			for i := range streams {
				streams[i], err = streamer(d).Stream(t.Context(), shard, d.Schema, format.Cursor{}, -1)
				require.NoError(t, err)
				defer streams[i].Close()
			}
			for row := 0; row < count; {
				first := row
				for _, stream := range streams {
					chunk, err := stream.Next(count, 512<<10)
					require.NoError(t, err)
					row, pieces = first+chunk.Len, pieces+1
				}
				held = max(held, (formattest.LiveBytes()-before)/c.streams)
				require.LessOrEqual(t, memory.Open.Load(), int64(16), "most idle streams hold no request")
			}
			t.Log(held, blocks[0][0].Hold, memory.Requests.Load(), pieces)
			require.LessOrEqual(t, held, blocks[0][0].Hold)
			require.Less(t, blocks[0][0].Hold, c.most)
			require.LessOrEqual(t, memory.Asked.Load(), c.streams*shard.Object.Size)
			require.Less(t, memory.Requests.Load(), 3*pieces)
		})
	}
}
