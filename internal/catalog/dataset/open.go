package dataset

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"headrace/internal/catalog/index"
	"headrace/internal/format"
	"headrace/internal/format/registry"
	"headrace/internal/source"
	"headrace/internal/store/cache"
	"headrace/internal/table"
)

// Values of Options.Index, which may also be the path or URL of an index.
const (
	IndexAuto = ""
	IndexOn   = "true"
	IndexOff  = "false"
)

// autoIndexBytes is the most data that is scanned unasked.
const autoIndexBytes = 4 << 30

// Options are the arguments of hr.open.
type Options struct {
	Sources        []string          `json:"sources"`
	Format         string            `json:"format"`
	Name           string            `json:"name"`
	Split          string            `json:"split"`
	Columns        []string          `json:"columns"`
	Index          string            `json:"index"`
	SkipErrors     bool              `json:"skip_errors"`
	FormatOptions  map[string]string `json:"format_options"`
	StorageOptions map[string]string `json:"storage_options"`
	Cache          CacheOptions      `json:"cache"`
	// Allow has folders and URLs, beside those of Sources, in which a list or a table's log may name files.
	Allow []string `json:"allow"`
	// Samples, if set, are those of an earlier open, whose version of packed data is then opened again.
	Samples int64 `json:"samples"`
	// Shards, if set, opens only the first so many, as if the others had not been added yet.
	Shards int `json:"shards"`
	// Again is set for data that was open before. Files that its published index lacks are then passed over.
	Again bool `json:"again"`

	// Notify hears what the user should know. Progress hears how many bytes a scan has done.
	Notify   func(message string)    `json:"-"`
	Progress func(done, total int64) `json:"-"`
	// Damaged, if set, hears in Notify's place of each shard whose rest SkipErrors leaves out.
	Damaged func(damage error) `json:"-"`
	// EachFile is as in format.Options, for a caller that groups or labels the files itself.
	EachFile bool `json:"-"`
	// Others are further locations that StorageOptions serve, as in source.Access.
	Others []string `json:"-"`

	cache *cache.Cache
	// opened, if set, is closed when Open returns.
	opened chan struct{}
	// sharesIndex is set where an index is to be written for others.
	sharesIndex bool
}

// Open opens a dataset, and scans it if its kind calls for that.
func Open(ctx context.Context, options Options) (*Dataset, error) {
	options.opened = make(chan struct{})
	defer close(options.opened)
	d, err := parse(ctx, &options)
	if err != nil {
		return nil, err
	}
	listing, manifest, err := d.find(ctx, options)
	if err != nil {
		return nil, err
	}
	listing, packed, err := settlePacked(ctx, listing, &options, options.Samples)
	if err != nil {
		return nil, err
	}
	d.startCache(listing, options)
	reader, err := d.openReader(ctx, listing, options)
	if err == nil && options.Shards > 0 && options.Shards < len(d.Shards) && d.Table == nil && len(packed) == 0 {
		d.Bytes, listing = 0, before(listing, d.Shards, options.Shards)
		reader, err = d.openReader(ctx, listing, options)
	}
	if err != nil {
		return nil, err
	}
	if manifest != nil {
		if err := d.index.Use(manifest); err != nil {
			return nil, err
		}
	}
	if missing := d.index.Missing(); len(missing) > 0 && isLocation(options.Index) {
		return nil, fmt.Errorf("the index that you named does not cover %s as it is now, read as %s: run `headrace index --output` again",
			missing[0].URL(), d.Format)
	}
	if d.readsWhole(listing) || d.staysUncounted(options.Index) {
		d.Kind, d.Samples = Sequential, -1
		err = d.probe(ctx, reader)
	} else {
		err = d.scan(ctx, reader, d.build(options))
	}
	if err == nil {
		err = packed.retype(d, options)
	}
	if err != nil {
		return nil, err
	}
	d.AllColumns, d.asked, d.ShowKey = d.Schema, options, slices.Contains(options.Columns, table.Key)
	if d.Schema, err = table.Select(d.Schema, options.Columns); err != nil {
		return nil, fmt.Errorf("%s: %w", d.Source.Label, err)
	}
	if len(options.Columns) > 0 {
		d.Spare(ctx)
	}
	return d, nil
}

func parse(ctx context.Context, options *Options) (*Dataset, error) {
	if options.Notify == nil {
		options.Notify = func(string) {}
	}
	if options.Progress == nil {
		options.Progress = func(int64, int64) {}
	}
	d := &Dataset{SkipErrors: options.SkipErrors, Notify: options.Notify, onDamage: options.Damaged, allow: options.Allow}
	// Whoever opened the dataset may listen in another way later.
	access, err := options.access(func(message string) { d.Notify(message) })
	if err == nil {
		d.Source, err = access.Parse(ctx, options.Sources)
	}
	return d, err
}

func (d *Dataset) openReader(ctx context.Context, listing *source.Listing, options Options) (format.Reader, error) {
	if err := checkArchives(listing, strings.ToLower(options.Format)); err != nil {
		return nil, err
	}
	reading := format.Options{Name: options.Name, Split: options.Split, Settings: options.FormatOptions, EachFile: options.EachFile}
	opened, err := d.openTable(ctx, listing, options)
	if opened == nil && err == nil {
		opened, err = registry.Open(ctx, listing, options.Format, reading)
	}
	if err != nil {
		return nil, err
	}
	name, reader := opened.Format, opened.Reader
	d.Format, d.Shards = name, reader.Shards()
	if n := len(opened.Unread); n > 0 {
		d.Notify(fmt.Sprintf("%s is read as %s, which leaves out %d other files, such as %s: name files with a glob to choose", d.Source.Label, name, n, opened.Unread[0]))
	}
	if len(d.Shards) == 0 {
		return nil, fmt.Errorf("%s holds no %s data", d.Source.Label, name)
	}
	for _, shard := range d.Shards {
		d.Bytes += index.Size(shard)
	}
	d.Ranger, _ = format.As[format.Ranger](reader)
	d.Streamer, _ = format.As[format.Streamer](reader)
	d.Files, _ = format.As[format.Sourcer](reader)
	d.locator, _ = format.As[format.Locator](reader)
	d.index = index.New(reader, index.Variant(name, listing, reading, reader))
	return reader, cmp.Or(d.checkShards(), d.checkEmpty(listing))
}

// staysUncounted decides from the data alone, never from this machine's cache, so that all ranks agree.
func (d *Dataset) staysUncounted(mode string) bool {
	if d.Streamer == nil || mode != IndexAuto {
		return d.Streamer != nil && mode == IndexOff
	}
	return d.Bytes > autoIndexBytes && slices.ContainsFunc(d.index.Missing(), func(s *format.Shard) bool { return !s.Counted })
}

func (d *Dataset) build(options Options) index.Build {
	build := index.Build{Progress: options.Progress, Notify: options.Notify}
	if options.SkipErrors {
		build.Damaged = d.SkipShard
	}
	return build
}

func (d *Dataset) scan(ctx context.Context, reader format.Reader, build index.Build) error {
	if err := d.index.Scan(ctx, build); err != nil {
		return err
	}
	if err := d.count(ctx); err != nil {
		return err
	}
	if d.Samples == 0 {
		d.Notify(fmt.Sprintf("%s holds no samples, read as %s", d.Source.Label, d.Format))
	}
	layouts := make([]*format.Layout, len(d.Shards))
	for i, shard := range d.Shards {
		layouts[i] = shard.Layout
	}
	return d.unify(reader, d.Shards, layouts)
}
