package lakehouse

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/index"
	"headrace/internal/format"
	"headrace/internal/format/parquet"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// Table is the format.Reader of one snapshot. Its shards count only live rows, and have the table's columns.
type Table struct {
	*snapshot
	stored *parquet.Evolved
	shards []*format.Shard
	files  map[*format.Shard]*file
	// constants has the low of each column that has statistics, as it is delivered.
	constants map[string]table.Column
	positions map[string]int
}

// file is a shard as it is stored.
type file struct {
	*format.Shard
	number  int
	deleted deletions
}

// Options say which snapshot to open, and how.
type Options struct {
	// Version is empty for the latest.
	Version string
	Build   index.Build
	// Allow has the places outside the table's folder in which its log may name files, and OpenFolder reaches them.
	Allow      []string
	OpenFolder func(url string) (source.Folder, error)
}

// Open takes a listing that Detect gave this kind for. It reads the footer of each live file that the cache folder lacks.
func (k *Kind) Open(ctx context.Context, listing *source.Listing, options Options) (*Table, error) {
	f, err := openFolder(ctx, k, listing, options.Version)
	if err != nil {
		return nil, err
	}
	f.bucket, f.allow = remembered(options.OpenFolder), options.Allow
	t := &Table{files: map[*format.Shard]*file{}, constants: map[string]table.Column{}}
	if t.snapshot, err = f.snapshot(ctx, options.Version); err != nil {
		return nil, err
	} else if t.names.Len() == 0 {
		return nil, fmt.Errorf("%s has no rows at version %s", listing.Label, t.Version)
	}
	objects := make([]*store.Object, t.names.Len())
	group, finding := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i := range objects {
		group.Go(func() (err error) {
			objects[i], err = f.find(finding, t.names.Value(i))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	t.stored = parquet.NewEvolved(objects, t.Fields)
	if err := index.New(t.stored, "parquet with field ids").Scan(ctx, options.Build); err != nil {
		return nil, err
	}
	if err := t.convertConstants(); err != nil {
		return nil, fmt.Errorf("%s: %w", listing.Label, err)
	}
	return t, t.makeShards(options.Build.Damaged != nil)
}

func remembered(open func(string) (source.Folder, error)) func(string) (source.Folder, error) {
	var folders sync.Map
	return func(url string) (source.Folder, error) {
		once, _ := folders.LoadOrStore(url, sync.OnceValues(func() (source.Folder, error) { return open(url) }))
		return once.(func() (source.Folder, error))()
	}
}

func (t *Table) convertConstants() error {
	t.positions = table.Positions(t.schema)
	for name, bounds := range t.statistics {
		given := arrow.NewSchema([]arrow.Field{table.Field(name, bounds.low.DataType())}, nil)
		wanted := arrow.NewSchema([]arrow.Field{t.schema.Field(t.positions[name])}, nil)
		chunk, err := table.Conform(array.NewRecordBatch(given, []arrow.Array{bounds.low}, int64(bounds.low.Len())), wanted)
		if err != nil {
			return err
		}
		t.constants[name] = chunk.Columns[0]
	}
	return nil
}

func (t *Table) makeShards(skipsDamage bool) error {
	for i, stored := range t.stored.Shards() {
		f, count := &file{stored, i, newDeletions(t.deleted.Value(i))}, stored.Layout.Count
		if (t.rows.IsValid(i) && count != t.rows.Value(i) || f.deleted.before(count) != f.deleted.count()) && (count > 0 || !skipsDamage) {
			return fmt.Errorf("%s has %d rows, which is not what the table's log says: restore the file", stored.URL(), count)
		} else if err := t.stored.CheckShard(stored); err != nil {
			return err
		}
		shard := &format.Shard{Object: stored.Object, Counted: true}
		shard.Layout = &format.Layout{Count: f.deleted.live(count), Units: f.deleted.without(stored.Layout.Units)}
		t.shards, t.files[shard] = append(t.shards, shard), f
	}
	t.schema = table.MarkNulls(t.schema, func(i int, _ arrow.Field) bool { return t.hasNulls(i) })
	for _, shard := range t.shards {
		shard.Layout.Schema = t.schema
	}
	return nil
}

func (t *Table) hasNulls(position int) bool {
	field, seen := t.Fields[position], map[*arrow.Schema]bool{}
	return slices.ContainsFunc(t.shards, func(shard *format.Shard) bool {
		f := t.files[shard]
		if shard.Layout.Count == 0 {
			return false
		} else if t.isConstant(field.Name, f) {
			return t.statistics[field.Name].low.IsNull(f.number)
		} else if seen[f.Layout.Schema] {
			return false
		}
		seen[f.Layout.Schema] = true
		column, isStored := field.In(f.Layout.Schema)
		fallback := t.defaults.Columns[position].Array
		return isStored && table.HasNulls(column) || !isStored && fallback != nil && fallback.IsNull(0)
	})
}

func (t *Table) isConstant(name string, f *file) bool {
	bounds, known := t.statistics[name]
	return known && bounds.constant.Value(f.number)
}

// Shards implements format.Reader.
func (t *Table) Shards() []*format.Shard { return t.shards }

// Scan implements format.Reader.
func (*Table) Scan(_ context.Context, shard *format.Shard) (*format.Layout, error) {
	return shard.Layout, nil
}

// Probe implements format.Streamer.
func (t *Table) Probe(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	return t.Scan(ctx, shard)
}

// Description implements format.Described: the same files give other rows in another snapshot.
func (t *Table) Description() string { return t.digest }

// Blocks implements format.Blocker.
func (t *Table) Blocks(ctx context.Context, shards []*format.Shard) ([][]format.Unit, error) {
	stored := make([]*format.Shard, len(shards))
	for i, shard := range shards {
		stored[i] = t.files[shard].Shard
	}
	blocks, err := t.stored.Blocks(ctx, stored)
	for i := range blocks {
		blocks[i] = t.files[shards[i]].deleted.without(blocks[i])
	}
	return blocks, err
}
