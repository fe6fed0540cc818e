package parquet

import (
	"context"
	"encoding/binary"
	"slices"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
)

// Saved states count in blocks, so a change to these figures, or to the rules that use them, needs a new version of the order.
const (
	// A dataset whose units are too few is cut into about wantedBlocks.
	wantedBlocks = 512
	// sampledShards are looked at for what a stream holds.
	sampledShards = 8
	// Once the footers outgrow their cache, each block may read its own again. So units are joined until they take
	// footerShare times as much, or until only joinedBlocks remain.
	footerShare, joinedBlocks = 32, 2048
)

// Blocks implements format.Blocker.
func (*reader) Blocks(ctx context.Context, shards []*format.Shard) ([][]format.Unit, error) {
	var total int64
	var filled []int
	for i, shard := range shards {
		if total += sumOf(shard.Layout.Units); shard.Layout.Count > 0 {
			filled = append(filled, i)
		}
	}
	blocks, holds := make([][]format.Unit, len(shards)), make([]sample, len(shards))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4 * maxRequests)
	for place, i := range filled {
		shard, sampled := shards[i], place*sampledShards%len(filled) < sampledShards
		group.Go(func() (err error) {
			if blocks[i], err = cutUnits(ctx, shard, total); err != nil {
				return err
			}
			expansion := float64(sumOf(blocks[i])) / float64(shard.Object.Size)
			if blocks[i] = join(blocks[i], min(int64(footerShare*expansion*float64(tailOf(shard))), total/joinedBlocks)); sampled {
				holds[i], err = sampleHolds(ctx, shard, blocks[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	setHolds(blocks, holds)
	return blocks, nil
}

// tailOf returns the bytes that the shard's footer and offset indexes take, or zero.
func tailOf(shard *format.Shard) int64 {
	if shard.Layout != nil {
		if known, n := binary.Uvarint(shard.Layout.Extra); n > 0 && known <= format.MaxMetadata {
			return int64(known)
		}
	}
	return 0
}

func sumOf(units []format.Unit) (bytes int64) {
	for _, unit := range units {
		bytes += unit.Bytes
	}
	return bytes
}

func join(units []format.Unit, least int64) (joined []format.Unit) {
	for _, unit := range units {
		if last := len(joined) - 1; last >= 0 && joined[last].Bytes < least {
			joined[last] = format.Unit{Count: joined[last].Count + unit.Count, Bytes: joined[last].Bytes + unit.Bytes, Hold: max(joined[last].Hold, unit.Hold)}
		} else {
			joined = append(joined, unit)
		}
	}
	return joined
}

// sample sums what the streams of some blocks hold. Its largest is the most that their units claimed.
type sample struct{ blocks, holds, largest int64 }

func sampleHolds(ctx context.Context, shard *format.Shard, blocks []format.Unit) (s sample, err error) {
	f, err := checkedFile(ctx, shard)
	if err != nil {
		return s, err
	}
	h, err := newHolder(ctx, f)
	if err != nil {
		return s, err
	}
	row := int64(0)
	for _, block := range blocks {
		s = sample{s.blocks + 1, s.holds + h.between(row, row+block.Count), max(s.largest, block.Hold)}
		row += block.Count
	}
	return s, nil
}

// setHolds gives every block the sample's mean, since lanes add up. A block unlike any in the sample gets more.
func setHolds(blocks [][]format.Unit, samples []sample) {
	var all sample
	for _, s := range samples {
		all = sample{all.blocks + s.blocks, all.holds + s.holds, max(all.largest, s.largest)}
	}
	for _, units := range blocks {
		for i, unit := range units {
			units[i].Hold = all.holds/all.blocks + max(0, unit.Hold-2*all.largest)
		}
	}
}

// cutUnits cuts those of a shard's units that take more than two blocks' share of a dataset of total bytes.
func cutUnits(ctx context.Context, shard *format.Shard, total int64) (blocks []format.Unit, err error) {
	units := shard.Layout.Units
	isLong := func(unit format.Unit) bool { return unit.Count > 1 && unit.Bytes > 2*total/wantedBlocks }
	if !slices.ContainsFunc(units, isLong) {
		return slices.Clone(units), nil
	}
	f, err := checkedFile(ctx, shard)
	if err != nil {
		return nil, err
	}
	parts, first := make([][]format.Unit, len(units)), int64(0)
	var group errgroup.Group
	group.SetLimit(maxRequests)
	for i, unit := range units {
		if parts[i] = units[i : i+1]; isLong(unit) {
			from := first
			group.Go(func() (err error) {
				parts[i], err = f.cut(ctx, from, unit, total)
				return err
			})
		}
		first += unit.Count
	}
	err = group.Wait()
	return slices.Concat(parts...), err
}
