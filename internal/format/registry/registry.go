// Package registry lists the formats, and picks the one that reads a listing.
package registry

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"headrace/internal/format"
	"headrace/internal/format/folder"
	"headrace/internal/format/hive"
	"headrace/internal/format/huggingface"
	"headrace/internal/format/zip"
	"headrace/internal/source"
)

// Opened is a reader, and how it was chosen.
type Opened struct {
	format.Reader
	// Format names the format of the shards themselves.
	Format string
	// Unread lists data files that the format passed over.
	Unread []string
}

func openAs(ctx context.Context, listing *source.Listing, name string, options format.Options) (*Opened, error) {
	opened := &Opened{}
	files := slices.Concat(records, containers)
	// With a split or a configuration, a named format is that of the files inside the layout. A zip's lie inside it.
	inner := ""
	if name = strings.ToLower(name); name != "" {
		name = cmp.Or(lookUp(name).Name, name)
	}
	options.EachFile = options.EachFile || name == folder.Format.Name
	if options.Split+options.Name != "" && name != zip.Format.Name && slices.ContainsFunc(files, func(f entry) bool { return f.Name == name }) {
		name, inner = layouts.Name, name
	}
	layouts := layouts
	layouts.Format = huggingface.New(func(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
		return opened.open(ctx, files, listing, inner, options)
	})
	for _, f := range files {
		layouts.Settings = append(layouts.Settings, f.Settings...)
	}
	var err error
	opened.Reader, err = opened.open(ctx, slices.Concat(described, trees, []entry{layouts}, files), listing, name, options)
	if err != nil {
		return nil, err
	}
	if huggingface.DescribesMedia(opened.Reader) { // the last format to be opened was that of the metadata
		opened.Format = layouts.Name
	}
	if TraitsOf(opened.Format).Table {
		opened.Reader = hive.Wrap(opened.Reader)
	}
	if _, splits := format.As[format.Splitter](opened.Reader); !splits && options.Split+options.Name != "" {
		return nil, fmt.Errorf("%s, read as %s, has no splits or configurations: leave out split= and name=, and name the files or the folder that you want",
			listing.Label, opened.Format)
	}
	return opened, nil
}

func (o *Opened) open(ctx context.Context, formats []entry, listing *source.Listing, name string, options format.Options) (format.Reader, error) {
	if err := refusePointers(ctx, listing); err != nil {
		return nil, err
	}
	chosen, err := choose(ctx, formats, listing, name)
	if err != nil {
		return nil, err
	}
	if isTree := slices.ContainsFunc(trees, func(f entry) bool { return f.Name == chosen.Name }); listing.Inside != "" && !isTree || chosen.Name == zip.Format.Name && name == "" && zipsATable(listing) {
		if chosen, listing, err = lookInside(ctx, chosen, listing); err != nil {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(options.Settings)) {
		if !slices.Contains(chosen.Settings, key) {
			return nil, fmt.Errorf("%s is read as %s, which has no option %q: its options are [%s]",
				listing.Label, chosen.Name, key, strings.Join(chosen.Settings, ", "))
		}
	}
	o.Format = chosen.Name
	reader, err := chosen.Open(ctx, listing, options)
	if err == nil && options.Split+options.Name == "" && (chosen.Name == zip.Format.Name ||
		slices.ContainsFunc(records, func(f entry) bool { return f.Name == chosen.Name })) {
		o.Unread = append(o.Unread, unread(listing, reader)...)
	}
	return reader, err
}

func choose(ctx context.Context, formats []entry, listing *source.Listing, name string) (format.Format, error) {
	if name == "" && listing.Inside != "" {
		return zip.Format, nil
	}
	var names []string
	for _, f := range formats {
		found, err := f.Name == name, error(nil)
		if names = append(names, f.Name); name == "" {
			found, err = f.Detect(ctx, listing)
		}
		if found && name == "" && f.Name == folder.Format.Name {
			return behindHollow(ctx, listing)
		} else if found || err != nil {
			return f.Format, err
		}
	}
	if name == "" {
		return format.Format{}, fmt.Errorf("%s holds no data files: check the path", listing.Label)
	}
	return format.Format{}, fmt.Errorf("there is no format %q: the formats are %s", name, strings.Join(slices.Sorted(slices.Values(names)), ", "))
}

// zipsATable recognises names such as train.csv.zip.
func zipsATable(listing *source.Listing) bool {
	return format.HasExtension(format.Pick(listing, ".zip")[0].Name, ".csv.zip", ".tsv.zip", ".jsonl.zip", ".json.zip", ".parquet.zip", ".zarr.zip")
}

// lookInside gives the rows of a zip's members if they are tables or shards, and else leaves them as files.
func lookInside(ctx context.Context, chosen format.Format, listing *source.Listing) (format.Format, *source.Listing, error) {
	if chosen.Name == folder.Format.Name {
		return zip.Format, listing, nil
	}
	members, err := zip.Members(ctx, listing)
	if err != nil || chosen.Name != zip.Format.Name {
		return chosen, members, err
	}
	for _, f := range slices.Concat(described, records) {
		if found, err := f.Detect(ctx, members); found || err != nil {
			return f.Format, members, err
		}
	}
	return chosen, listing, nil
}

// refusePointers names Git LFS pointers, which any format would otherwise call corrupt or read as text.
// It looks at a few files of a pointer's size, as a checkout without LFS has nothing else.
func refusePointers(ctx context.Context, listing *source.Listing) error {
	const shortest, longest, mostReads = 120, 160, 3
	reads := 0
	for _, object := range listing.Objects {
		if object.Size < shortest || object.Size > longest || format.IsClutter(object.Name) {
			continue
		}
		head, err := listing.Head(ctx, object)
		if err == nil && format.IsPointer(head) {
			return fmt.Errorf("%s: %w", object.URL(), format.ErrPointer)
		}
		if reads++; err != nil || reads == mostReads {
			return err
		}
	}
	return nil
}

// unread lists data files that are no part of any shard, leaving out indexes and small descriptions.
func unread(listing *source.Listing, reader format.Reader) (names []string) {
	used := map[string]bool{}
	for _, shard := range reader.Shards() {
		for _, object := range shard.Objects() {
			used[object.Name] = true
		}
	}
	for _, object := range format.Data(listing) {
		if !used[object.Name] && object.Size > 0 && !format.HasExtension(object.Name, ".idx", ".lst", ".json", ".yaml", ".yml", ".py", ".md") {
			names = append(names, object.Name)
		}
	}
	return names
}
