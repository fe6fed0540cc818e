package parquet

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/store"
	"headrace/internal/table"
)

// meter counts the bytes that are asked for, as a server sends them whether or not they are read.
type meter struct {
	store.Store
	latency               time.Duration
	requests, bytes, open atomic.Int64
}

type meteredBody struct {
	io.ReadCloser
	meter *meter
}

func (m *meter) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	time.Sleep(m.latency)
	m.requests.Add(1)
	m.bytes.Add(r.Length)
	m.open.Add(1)
	body, info, err := m.Store.Read(ctx, key, r)
	return meteredBody{body, m}, info, err
}

func (b meteredBody) Close() error {
	b.meter.open.Add(-1)
	return b.ReadCloser.Close()
}

func openMetered(t *testing.T, data []byte) (opened, *meter) {
	o := openBytes(t, data)
	object := o.Reader.Shards()[0].Object
	m := &meter{Store: object.Store}
	object.Store = m
	return o, m
}

// blocksAmong returns the file's blocks in a dataset of so many copies of it.
func (o opened) blocksAmong(t *testing.T, copies int) []format.Unit {
	shard := o.Reader.Shards()[0]
	shard.Layout = o.Layouts[0]
	blocks, err := o.Reader.(format.Blocker).Blocks(t.Context(), slices.Repeat([]*format.Shard{shard}, copies))
	require.NoError(t, err)
	return blocks[0]
}

// readLanes reads all blocks at once, a few rows of each in turn. It calls rested between the turns.
func (o opened) readLanes(t *testing.T, want *table.Chunk, blocks []format.Unit, rested func(turn int)) {
	random := rand.New(rand.NewPCG(4, 4))
	streams, ends := make([]format.Stream, len(blocks)), make([]int64, len(blocks))
	row := int64(0)
	for i, block := range blocks {
		stream, err := o.Reader.(format.Streamer).Stream(t.Context(), o.Reader.Shards()[0], o.Schema, format.Cursor{Row: row}, row+block.Count)
		require.NoError(t, err)
		defer stream.Close()
		row += block.Count
		streams[i], ends[i] = stream, row
	}
	require.EqualValues(t, want.Len, row)
	for turn := 0; row > 0; turn++ {
		for i, stream := range streams {
			if first := stream.Cursor().Row; first < ends[i] {
				rows := 1 + random.Int64N((256<<10)*blocks[i].Count/blocks[i].Bytes)
				chunk, err := stream.Next(int(rows), 1<<20)
				require.NoError(t, err)
				o.requireChunk(t, want, int(first), chunk)
				row -= int64(chunk.Len)
			}
		}
		rested(turn)
	}
}

// forget empties the caches that streams share, as on another rank.
func forget() {
	sharedBytes.Put(piece{}, nil, sharedCacheBytes)
}

func TestLanes(t *testing.T) {
	folder := t.TempDir()
	generate(t, "layouts", folder)
	for _, kind := range []string{"media", "text", "tokens"} {
		for _, layout := range []string{"hub", "old", "default"} {
			data := readFile(t, filepath.Join(folder, kind+"-"+layout+".parquet"))
			want := openBytes(t, data).reference(t, filepath.Join(folder, kind+".arrows"))
			for _, copies := range []int{1, 8, 100} {
				t.Run(fmt.Sprintf("%s-%s-%d", kind, layout, copies), func(t *testing.T) {
					o, m := openMetered(t, data)
					blocks := o.blocksAmong(t, copies)
					forget()
					before, held := liveBytes(), int64(0)
					o.readLanes(t, want, blocks, func(turn int) {
						require.Zero(t, m.open.Load(), "an idle lane holds no request")
						if turn == 1 || turn == 4 {
							forget()
							held = max(held, (liveBytes()-before)/int64(len(blocks)))
						}
					})
					t.Logf("%d blocks, hold %d, held %d, fetched %.3f in %d", len(blocks), blocks[0].Hold, held, float64(m.bytes.Load())/float64(len(data)), m.requests.Load())
					require.LessOrEqual(t, held, blocks[0].Hold)
				})
			}
			t.Run(kind+"-"+layout+"-in-order", func(t *testing.T) {
				o, m := openMetered(t, data)
				stream, err := o.Reader.(format.Streamer).Stream(t.Context(), o.Reader.Shards()[0], o.Schema, format.Cursor{}, -1)
				require.NoError(t, err)
				defer stream.Close()
				for row := 0; row < want.Len; {
					chunk, err := stream.Next(want.Len, maxChunkBytes)
					require.NoError(t, err)
					o.requireChunk(t, want, row, chunk)
					row += chunk.Len
				}
				require.Less(t, float64(m.bytes.Load()), 1.01*float64(len(data)))
			})
			runtime.KeepAlive(want)
		}
	}
}
