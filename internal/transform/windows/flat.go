package windows

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/npyfile"
	"headrace/internal/store"
)

// flatReader is a format whose shards are bare runs of tokens.
type flatReader interface {
	Flat(shard *format.Shard) (start int64, dtype npyfile.DType, err error)
}

// flatFiles are files that hold the stream as windows are packed, so that it is read straight into place.
type flatFiles struct {
	objects []*store.Object
	// ends are where the files' bytes end in the stream.
	ends     []int64
	unsigned bool
}

// findFlat returns nil unless all files are of the packed type.
func (c *cutter) findFlat() *flatFiles {
	reader, ok := c.parent.Root().Ranger.(flatReader)
	if !ok {
		return nil
	}
	files, end := &flatFiles{}, int64(0)
	for _, shard := range c.parent.Shards {
		start, dtype, err := reader.Flat(shard)
		if err != nil || !slices.Contains(map[int64][]string{2: {"<u2"}, 4: {"<i4", "<u4"}, 8: {"<i8"}}[c.width], dtype.String()) {
			return nil
		}
		end += shard.Object.Size - start
		files.objects, files.ends = append(files.objects, shard.Object), append(files.ends, end)
		files.unsigned = files.unsigned || dtype.String() == "<u4"
	}
	return files
}

// read fills a run's buffer.
func (f *flatFiles) read(ctx context.Context, r *run, buffer []byte) error {
	for at, rest := r.first*r.width, buffer; len(rest) > 0; {
		file, _ := slices.BinarySearch(f.ends, at+1)
		object, left := f.objects[file], f.ends[file]-at
		n := min(int64(len(rest)), left)
		if err := object.ReadAt(ctx, rest[:n], object.Size-left); err != nil {
			return err
		}
		at, rest = at+n, rest[n:]
	}
	if !f.unsigned {
		return nil
	}
	for i, token := range arrow.GetData[int32](buffer) {
		if token < 0 {
			r.fault(int64(i), int64(i)+1, fmt.Errorf("%s: %w", r.parent.Source.Label, errRange))
		}
	}
	return nil
}
