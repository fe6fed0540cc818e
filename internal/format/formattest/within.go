package formattest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
)

// tilings checks that ranges which tile a shard give its samples, if the format says where they start.
func (s *suite) tilings(t *testing.T) {
	d := s.reopen(t, false)
	streamer, _ := format.As[format.Streamer](d.Reader)
	for shard, want := range s.want[:min(len(s.want), 2)] {
		probed, err := streamer.Probe(t.Context(), d.Reader.Shards()[shard])
		require.NoError(t, err)
		if !probed.Enterable {
			continue
		}
		for seed := range uint64(3) {
			require.NoError(t, d.tile(t.Context(), shard, want, rand.New(rand.NewPCG(seed, 6))), "shard %d, seed %d", shard, seed)
		}
	}
}

// Tile reads a shard in random ranges and pieces. It returns a stream's error, or else how the rows differ from a scan's.
func (d *Dataset) Tile(ctx context.Context, shard int, random *rand.Rand) error {
	want, err := d.lines(ctx, shard, d.Schema, 0, d.Layouts[shard].Count)
	if err != nil {
		return err
	}
	return d.tile(ctx, shard, want, random)
}

func (d *Dataset) tile(ctx context.Context, shard int, want []line, random *rand.Rand) error {
	size, offsets := d.Reader.Shards()[shard].Object.Size, d.Layouts[shard].Offsets
	if len(d.Reader.Shards()[shard].Parts) > 0 {
		offsets = nil // another program's index may put what lies between samples on either side
	}
	cuts := []int64{0, size}
	for range 1 + random.IntN(12) {
		cut := random.Int64N(size)
		if len(offsets) > 0 && random.IntN(2) == 0 {
			cut = offsets[random.IntN(len(offsets))] + random.Int64N(3) - 1
		}
		cuts = append(cuts, min(max(0, cut), size), min(max(0, cut)+1<<random.IntN(12), size))
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	var got []line
	var starts []int64
	for i, to := range cuts[1:] {
		lines, more, err := d.within(ctx, shard, format.Range{From: cuts[i], To: to}, 1+random.IntN(1+len(want)), 1<<(8+random.IntN(14)))
		if err != nil {
			return err
		}
		got, starts = append(got, lines...), append(starts, more...)
	}
	if err := sameLines(want, got); err != nil {
		return breach("cut at %v: %v", cuts, err)
	} else if len(starts) != len(got) || offsets != nil && !slices.Equal(starts, offsets[:len(got)]) {
		return breach("cut at %v, Starts are not the offsets of a scan", cuts)
	}
	return nil
}

// within spoils each lent buffer once its chunk is spent, as the engine uses it again.
func (d *Dataset) within(ctx context.Context, shard int, within format.Range, rows int, size int64) (lines []line, starts []int64, err error) {
	var lent [][]byte
	ctx = format.WithBuffers(ctx, func(size int64) []byte {
		lent = append(lent, make([]byte, size))
		return lent[len(lent)-1]
	})
	streamer, _ := format.As[format.Streamer](d.Reader)
	stream, err := streamer.Stream(ctx, d.Reader.Shards()[shard], d.Schema, format.Cursor{Within: within}, -1)
	if err != nil {
		return nil, nil, err
	}
	defer stream.Close()
	for {
		chunk, err := stream.Next(rows, size)
		if errors.Is(err, io.EOF) {
			return lines, starts, nil
		} else if err != nil {
			return nil, nil, fmt.Errorf("bytes %d to %d: %w", within.From, within.To, err)
		} else if chunk.Len < 1 || chunk.Len > rows {
			return nil, nil, breach("Next gave %d rows, when asked for 1 to %d", chunk.Len, rows)
		}
		more, err := render(d.Schema, chunk)
		if err != nil {
			return nil, nil, err
		}
		lines, starts = append(lines, more...), append(starts, chunk.Starts...)
		for _, buffer := range lent {
			clear(buffer)
		}
		lent = lent[:0]
	}
}
