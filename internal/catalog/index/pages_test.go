package index

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/source"
)

func TestRowsOnSeveralPagesCostOneRequest(t *testing.T) {
	offsets := make([]int64, 5*pageSamples+1)
	for i := range offsets {
		offsets[i] = int64(i) * 100
	}
	r, err := newRecord(&format.Layout{Count: 5 * pageSamples, Schema: arrow.NewSchema(nil, nil), Offsets: offsets}, 0, nil)
	require.NoError(t, err)
	memory := formattest.NewMemory(nil)
	require.NoError(t, r.save(t.Context(), &source.Folder{Store: memory}, "record"))
	x, shard := New(partReader{}, ""), &format.Shard{}
	require.NoError(t, x.adopt(shard, r.record, &r.summary))
	x.pagesSize += hugeIndex
	for _, c := range []struct{ from, to, requests int64 }{{2040, 2050, 1}, {2049, 2060, 0}, {9000, 9001, 1}, {0, 5 * pageSamples, 1}, {0, 9000, 0}} {
		memory.Requests.Store(0)
		got, err := x.Locate(t.Context(), shard, c.from, c.to)
		require.NoError(t, err)
		require.Equal(t, offsets[c.from:c.to+1], got)
		require.Equal(t, c.requests, memory.Requests.Load(), "%+v", c)
	}
}

func TestOffsetsComeBackAtEveryWidthHoweverPagesAreRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for width, largest := range map[int64]int64{2: 1 << 16, 4: 1 << 32, 8: 1 << 33} {
		count := int64(pagesTogether*pageSamples) + random.Int64N(2*pageSamples)
		offsets := []int64{512}
		for i := range count {
			offsets = append(offsets, offsets[i]+random.Int64N(largest))
		}
		for _, place := range []string{"memory", "small index", "large index"} {
			r, err := newRecord(&format.Layout{Count: count, Schema: arrow.NewSchema(nil, nil), Offsets: offsets}, 0, nil)
			require.NoError(t, err)
			require.Equal(t, width, r.Width)
			if place != "memory" {
				folder := &source.Folder{Store: formattest.NewMemory(map[string][]byte{})}
				require.NoError(t, r.save(t.Context(), folder, "record"))
				r, err = readRecord(t.Context(), folder, "record")
				require.NoError(t, err)
			}
			x, shard := New(partReader{}, ""), &format.Shard{}
			require.NoError(t, x.adopt(shard, r.record, &r.summary))
			if place == "large index" {
				x.pagesSize += smallIndex
			}
			for range 30 {
				from := random.Int64N(count)
				for _, to := range []int64{from + 1, min(count, from+3000), count} {
					got, err := x.Locate(t.Context(), shard, from, to)
					require.NoError(t, err)
					require.True(t, slices.Equal(offsets[from:to+1], got), "%s: rows %d to %d", place, from, to)
				}
			}
		}
	}
}
