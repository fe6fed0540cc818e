package records

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
)

const (
	streamState = 2 << 10
	// sampledShards are looked at for what their decompressors take.
	sampledShards = 8
)

// carried is the most that a range keeps between pieces, beside the start of an unfinished sample.
func carried(unsized bool, sample int64) int64 {
	if unsized {
		return mostCarried + sample
	}
	return mostCarried
}

// streamHold is what a stream from a shard's start holds between pieces.
func streamHold(decompressor, sample int64) int64 {
	return streamState + decompressor + mostDrained + readStep + mostSlack + sample
}

// unitHold is the Hold of a compressed shard's Unit. Saved states hash it, so it must not change.
func unitHold(codec *format.Codec, largestSample int64) int64 {
	return 128<<10 + codec.Hold + largestSample
}

// Blocks implements format.Blocker. A compressed shard stays one block, with what its stream really holds.
func (r *Reader) Blocks(ctx context.Context, shards []*format.Shard) ([][]format.Unit, error) {
	compressed := slices.DeleteFunc(slices.Clone(shards), func(s *format.Shard) bool { return len(s.Layout.Units) == 0 })
	needs := make([]int64, sampledShards)
	group, ctx := errgroup.WithContext(ctx)
	sampled := min(sampledShards, len(compressed))
	for i := range sampled {
		shard := compressed[i*len(compressed)/sampled]
		group.Go(func() error {
			head, err := shard.Object.Bytes(ctx, 0, min(sniffSize, shard.Object.Size))
			if codec := r.codec(shard, head); err == nil && codec != nil {
				needs[i] = codec.Memory(head, shard.Object.Size)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	blocks := make([][]format.Unit, len(shards))
	for i, shard := range shards {
		for _, unit := range shard.Layout.Units {
			unit.Hold = streamHold(slices.Max(needs), unit.Bytes/max(1, unit.Count))
			blocks[i] = append(blocks[i], unit)
		}
	}
	return blocks, nil
}
