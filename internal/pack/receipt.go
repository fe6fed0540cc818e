package pack

import (
	"context"
	"fmt"

	"headrace/internal/catalog/manifest"
)

// receipt is written after its shard. One whose samples were all skipped has no shard.
type receipt struct {
	Layout int    `json:"layout"`
	Job    string `json:"job"`
	manifest.Shard
	Skipped int64 `json:"skipped"`
	// Last marks the end of a writer's samples, where the plan does not know it.
	Last   bool   `json:"last"`
	Schema []byte `json:"schema"`
	// Blocks has each sample's length in a tar, in blocks, as varints.
	Blocks []byte `json:"blocks"`

	small []byte
}

// stem is a shard's name without the extension. Writer is 0 unless several write their own samples.
func (p *Plan) stem(writer, number int) string {
	if p.Writers > 1 {
		return fmt.Sprintf("%s%05d-%05d", manifest.ShardPrefix, p.First+writer, number)
	}
	return fmt.Sprintf("%s%05d", manifest.ShardPrefix, p.First+number)
}

func receiptName(stem string) string { return manifest.WorkFolder + stem + ".json" }

// receipts returns those of a writer's shards, by the last listing. Nil stands for a shard that is still to write.
// Where the plan does not cut the shards, they are the unbroken run from the first.
func (d *destination) receipts(ctx context.Context, p *Plan, writer int) ([]*receipt, error) {
	count := len(p.Starts) - 1
	if p.Starts == nil {
		for count = 0; d.sizes[receiptName(p.stem(writer, count))] > 0; {
			count++
		}
	}
	found := make([]*receipt, count)
	err := each(ctx, count, func(ctx context.Context, number int) error {
		name, r := receiptName(p.stem(writer, number)), new(receipt)
		if d.sizes[name] == 0 {
			return nil
		}
		ok, err := manifest.ReadJSON(ctx, d.Folder, name, r)
		if ok && r.Job == p.Job && (r.Samples == 0 || d.sizes[r.Name] == r.Size) {
			found[number] = r
		}
		return err
	})
	for number, r := range found {
		if p.Starts == nil && r == nil {
			return found[:number], err
		} else if p.Starts == nil && r.Last {
			return found[:number+1], err
		}
	}
	return found, err
}
