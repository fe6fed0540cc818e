// Package headrace streams training data from where it lies, as Arrow record batches: with no conversion and no
// disk, well mixed, and exactly resumable on any number of ranks.
package headrace

import (
	"context"
	"log/slog"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/pipeline"
	"headrace/internal/pipeline/description"
	"headrace/internal/read/loader"
	"headrace/internal/transform/decode"
)

// Values of Options.Index, which may also be the path or URL of an index.
const (
	// IndexAuto indexes data that has a published index, carries its own, or is at most 4 GiB.
	IndexAuto = dataset.IndexAuto
	// IndexOn builds a missing index, into the user's cache folder.
	IndexOn = dataset.IndexOn
	// IndexOff leaves the data uncounted.
	IndexOff = dataset.IndexOff
)

// Options say how to open a dataset. The zero value detects everything.
type Options struct {
	Format string
	// Name is a configuration, and Split a split, of a layout that has them.
	Name, Split string
	Columns     []string
	Index       string
	// SkipErrors fills a bad sample's slot with a masked repeat, where it would be an error.
	SkipErrors                    bool
	FormatOptions, StorageOptions map[string]string
	// CacheDir turns the disk cache on, and CacheSize caps it, as text such as "500GB".
	CacheDir, CacheSize string
	// Notify hears warnings. By default they go to log/slog.
	Notify func(message string)
}

// Dataset is opened data. It is safe for concurrent use, and holds nothing that needs closing.
type Dataset struct{ inner *description.Opened }

// Open opens files, folders, prefixes, globs or braces.
func Open(ctx context.Context, options Options, sources ...string) (*Dataset, error) {
	return open(ctx, options, description.Description{Source: sources})
}

// OpenDescription opens a source with its views, or a mix of such, from the YAML or JSON that the command line takes:
//
//	source: s3://bucket/train/
//	views:
//	  - filter: json.width >= 256
//	  - split: {test_size: 0.1, side: train}
//	  - decode: {jpg: 224}
//
// Options hold for whatever it does not say.
func OpenDescription(ctx context.Context, options Options, text []byte) (*Dataset, error) {
	described, err := description.Parse(text)
	if err != nil {
		return nil, err
	}
	return open(ctx, options, described)
}

func open(ctx context.Context, options Options, described description.Description) (*Dataset, error) {
	if options.Notify == nil {
		options.Notify = func(message string) { slog.Warn("headrace: " + message) }
	}
	inner, err := described.Open(ctx, dataset.Options{
		Format: options.Format, Name: options.Name, Split: options.Split, Columns: options.Columns,
		Index: options.Index, SkipErrors: options.SkipErrors, FormatOptions: options.FormatOptions,
		StorageOptions: options.StorageOptions, Notify: options.Notify,
		Cache: dataset.CacheOptions{Dir: options.CacheDir, Size: options.CacheSize},
	})
	if err != nil {
		return nil, err
	}
	return &Dataset{inner}, nil
}

// Len is the number of samples. It is unknown for uncounted data.
func (d *Dataset) Len() (samples int64, known bool) {
	return max(0, d.inner.Samples), d.inner.Samples >= 0
}

// Schema is that of a batch without ids or padding.
func (d *Dataset) Schema() *arrow.Schema {
	return d.inner.Output(loader.Options{BatchSize: 1, Accumulate: 1, WorldSize: 1})
}

// Take reads samples by position. Where they have names, those come as the column "__key__".
func (d *Dataset) Take(ctx context.Context, ids ...int64) (arrow.RecordBatch, error) {
	single, err := d.inner.Single()
	if err != nil {
		return nil, err
	}
	chunk, err := pipeline.Lookup(ctx, single, ids, rand.Int64(), newRoom)
	if err != nil {
		return nil, err
	}
	return chunk.Record(decode.New(single.Schema, 1).Output), nil
}

// newRoom gives each batch memory of its own, as it belongs to the caller.
func newRoom(decoded, _ int64) ([]byte, error) { return make([]byte, decoded), nil }
