package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/table"
)

func TestLargeFiles(t *testing.T) {
	folder := t.TempDir()
	generate(t, "large", folder)
	for _, c := range []struct {
		name     string
		minUnits int
		maxHold  int64
	}{
		{"text", 1, 3 << 20},
		{"text-indexed", 2, 4 << 20},
		{"repeated", 1, 64 << 10},
		{"images", 1, 1 << 20},
		{"images-zstd", 1, 2 << 20},
		{"images-plain", 3, 1 << 20},
		{"images-checked", 1, 14 << 20},
	} {
		t.Run(c.name, func(t *testing.T) {
			data := readFile(t, filepath.Join(folder, c.name+".parquet"))
			o := openBytes(t, data)
			content, _, _ := strings.Cut(c.name, "-")
			want := o.reference(t, filepath.Join(folder, content+".arrows"))
			units, from := o.Layouts[0].Units, int64(0)
			t.Log(units)
			require.GreaterOrEqual(t, len(units), c.minUnits)
			for _, unit := range units {
				size := int64(0)
				o.each(t, o.Schema, from, from+unit.Count, func(_ int64, chunk *table.Chunk) {
					size += chunk.Bytes()
					require.Less(t, chunk.Bytes(), int64(2<<20+100<<10))
				})
				require.InEpsilon(t, size, unit.Bytes, 0.05)
				require.LessOrEqual(t, unit.Hold, c.maxHold)
				from += unit.Count
			}
			require.LessOrEqual(t, o.store.Bytes.Load(), int64(len(data))*11/10+32<<10)

			for _, cut := range [][2]int64{{0, from}, {from / 3, from / 2}, {from - 10, from}} {
				o.requireRows(t, want, cut[0], cut[1])
			}
			requireHonestHold(t, o)
			runtime.KeepAlive(want)
			if len(data) > 4*smallExtent {
				requireStoreErrorIsNoFault(t, o)
			}
		})
	}
	t.Run("one column", func(t *testing.T) {
		o := openBytes(t, readFile(t, filepath.Join(folder, "images.parquet")))
		o.store.Bytes.Store(0)
		rows, _, err := o.Rows(t.Context(), "id")
		require.NoError(t, err)
		require.EqualValues(t, 2699, rows[2699]["id"])
		require.Less(t, o.store.Bytes.Load(), int64(30<<10))
	})
	t.Run("skipped pages are not read", func(t *testing.T) {
		data := readFile(t, filepath.Join(folder, "images.parquet"))
		o := openBytes(t, data)
		o.each(t, o.Schema, 2690, 2700, func(int64, *table.Chunk) {})
		require.Less(t, o.store.Bytes.Load(), int64(len(data)/3))
	})
}

func requireHonestHold(t *testing.T, o opened) {
	unit, before := o.Layouts[0].Units[0], formattest.LiveBytes()
	stream, err := o.Reader.(format.Streamer).Stream(t.Context(), o.Reader.Shards()[0], o.Schema, format.Cursor{}, unit.Count)
	require.NoError(t, err)
	defer stream.Close()
	for part := range int64(3) {
		for end := unit.Count * (part + 1) / 4; stream.Cursor().Row < end; {
			_, err := stream.Next(int(end-stream.Cursor().Row), 2<<20)
			require.NoError(t, err)
		}
		held := formattest.LiveBytes() - before
		t.Log(held)
		require.Less(t, held, unit.Hold*5/4+128<<10)
	}
}

func TestSnappyReader(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var want []byte
	for len(want) < 1<<20 {
		piece := make([]byte, 1+random.IntN(1<<random.IntN(17)))
		for i := range piece {
			piece[i] = byte(random.Uint32())
		}
		want = append(want, bytes.Repeat(piece, 1+random.IntN(4))...)
	}
	got, _, err := readSnappy(t, inFragments(s2.EncodeSnappy, want))
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
}

// readSnappy takes a whole page through a window, and counts the stored bytes that follow it.
func readSnappy(t *testing.T, stored []byte) (page []byte, unread int64, err error) {
	object := formattest.NewMemory(map[string][]byte{"a": stored}).Listing().Objects[0]
	size, _ := binary.Uvarint(stored)
	in := newInput(t.Context(), object, extent{0, object.Size})
	w, err := newWindow(in, header{end: object.Size, size: int64(size)}, codecSnappy, func([]byte) {})
	if err != nil || size > 32*uint64(len(stored)) {
		return nil, 0, errors.Join(err, errPageSize)
	}
	page = make([]byte, size)
	err = w.pass(len(page), page)
	return page, object.Size - in.pos, err
}

func FuzzSnappy(f *testing.F) {
	f.Add(s2.EncodeSnappy(nil, []byte(strings.Repeat("water over the wheel, ", 20)+"aaaaaaaaaaaaaaaaaaaaaaaa")))
	f.Fuzz(func(t *testing.T, stored []byte) {
		got, _, err := readSnappy(t, stored)
		if size, _ := binary.Uvarint(stored); err == nil && size == uint64(len(got)) {
			if want, err := s2.Decode(nil, stored); err == nil {
				require.Equal(t, string(want), string(got))
			}
		}
	})
}

func BenchmarkStream(b *testing.B) {
	folder := b.TempDir()
	generate(b, "large", folder)
	for _, name := range []string{"text", "images"} {
		b.Run(name, func(b *testing.B) {
			o := openBytes(b, readFile(b, filepath.Join(folder, name+".parquet")))
			b.SetBytes(o.Layouts[0].Units[0].Bytes)
			b.ReportAllocs()
			for b.Loop() {
				o.each(b, o.Schema, 0, o.Layouts[0].Count, func(int64, *table.Chunk) {})
			}
			b.ReportMetric(float64(b.N)*float64(o.Layouts[0].Count)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
