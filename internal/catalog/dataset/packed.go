package dataset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/index"
	"headrace/internal/catalog/manifest"
	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// versionSetting is the format option that opens an earlier version of packed data.
const versionSetting = "version"

// packed maps each shard that `headrace pack` wrote to the columns of its version.
type packed map[*store.Object]*arrow.Schema

// packedFolder is the listed shards of one folder that are named as packed ones are.
type packedFolder struct {
	source.Folder
	// name leads from the listing's root to the folder.
	name     string
	objects  []*store.Object
	manifest *manifest.Manifest
}

// settlePacked holds a listing of packed data to one whole version, and refuses a pack that is unfinished.
// That is the latest version, the one that the options name, or else the one with so many samples, if there is one.
// Other data costs no request.
func settlePacked(ctx context.Context, listing *source.Listing, options *Options, samples int64) (*source.Listing, packed, error) {
	folders, err := packedFolders(ctx, listing)
	if err != nil || len(folders) == 0 {
		return listing, nil, err
	}
	named := options.FormatOptions[versionSetting]
	options.FormatOptions = maps.Clone(options.FormatOptions)
	delete(options.FormatOptions, versionSetting)
	settled := &source.Listing{Objects: slices.Clone(listing.Objects), Folder: listing.Folder, Label: listing.Label,
		Sibling: listing.Sibling, Inside: listing.Inside, Home: listing.Home}
	schemas := packed{}
	for _, folder := range folders {
		versions := folder.manifest.Versions
		number := 1 + slices.IndexFunc(versions, func(v manifest.Version) bool { return v.Samples == samples })
		if named != "" {
			if number, err = strconv.Atoi(named); err != nil || number < 1 || number > len(versions) {
				return nil, nil, fmt.Errorf("%s has the versions 1 to %d, and not %q", folder.URL(""), len(versions), named)
			}
		}
		if err := folder.settle(ctx, settled, versions[cmp.Or(number, len(versions))-1], schemas); err != nil {
			return nil, nil, err
		}
	}
	return settled, schemas, nil
}

func packedFolders(ctx context.Context, listing *source.Listing) (folders []*packedFolder, err error) {
	byURL := map[string]*packedFolder{}
	for _, object := range listing.Objects {
		prefix, name := path.Split(object.Key)
		if !strings.HasPrefix(name, manifest.ShardPrefix) || !manifest.IsShard(name) {
			continue
		}
		url := object.Store.URL(prefix)
		if byURL[url] == nil {
			byURL[url] = &packedFolder{Folder: source.Folder{Store: object.Store, Prefix: prefix}, name: strings.TrimSuffix(object.Name, name)}
			folders = append(folders, byURL[url])
		}
		byURL[url].objects = append(byURL[url].objects, object)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for _, folder := range folders {
		group.Go(func() error { return folder.read(ctx) })
	}
	err = group.Wait()
	return slices.DeleteFunc(folders, func(f *packedFolder) bool { return f.manifest == nil }), err
}

func (f *packedFolder) read(ctx context.Context) (err error) {
	if f.manifest, err = manifest.Read(ctx, f.Folder); f.manifest != nil || err != nil {
		return err
	}
	if begun, err := manifest.ReadJSON(ctx, f.Folder, manifest.PlanName, &struct{}{}); !begun {
		return err
	}
	return fmt.Errorf("%s is only partly packed: let the pack finish, or run it again, and it goes on where it stopped", f.URL(""))
}

// settle takes out the shards that the version lacks. A listing of the whole folder must have all the others.
func (f *packedFolder) settle(ctx context.Context, listing *source.Listing, version manifest.Version, schemas packed) error {
	schema, err := manifest.DecodeSchema(version.Schema)
	if err != nil {
		return err
	}
	listed, before := map[string]*store.Object{}, len(schemas)
	for _, object := range f.objects {
		listed[path.Base(object.Key)] = object
	}
	for _, shard := range f.manifest.Shards[:version.Shards] {
		object := listed[shard.Name]
		if delete(listed, shard.Name); object == nil && listing.Folder {
			info, err := f.Store.Stat(ctx, f.Key(shard.Name)) // an append may have ended since the listing
			if err != nil {
				return fmt.Errorf("%w (it is a shard of the packed data: copy it again, or name the other shards with a glob)", err)
			}
			object = &store.Object{Store: f.Store, Key: info.Key, Name: f.name + shard.Name, Size: info.Size, Version: info.Version}
			listing.Objects = append(listing.Objects, object)
			slices.SortFunc(listing.Objects, func(a, b *store.Object) int { return strings.Compare(a.Name, b.Name) })
		}
		if object != nil {
			schemas[object] = schema
		}
	}
	if len(schemas) == before {
		return fmt.Errorf("%s is no part of the packed data, or of this version: let an unfinished append finish", f.objects[0].URL())
	}
	listing.Objects = slices.DeleteFunc(listing.Objects, func(o *store.Object) bool { return listed[path.Base(o.Key)] == o })
	return nil
}

// retype gives packed tars the types that were written, of which a scan sees only the WebDataset ones.
func (p packed) retype(d *Dataset, options Options) (err error) {
	if len(p) == 0 || d.Format != "webdataset" || options.FormatOptions["sample"] == "file" ||
		slices.ContainsFunc(d.Shards, func(shard *format.Shard) bool { return p[shard.Object] == nil }) {
		return nil
	}
	d.Schema = nil
	for _, shard := range d.Shards {
		if shard.Layout != nil {
			shard.Layout.Schema = p[shard.Object]
		}
		if d.Schema, err = table.Unify(d.Schema, p[shard.Object], table.Widen); err != nil {
			return fmt.Errorf("%s does not fit the shards before it: %w", shard.URL(), err)
		}
	}
	return nil
}

// AsOf returns the earlier version of packed data that has this identity, with the same decoding and names.
// It returns d itself if there is none.
func (d *Dataset) AsOf(ctx context.Context, identity string) (*Dataset, error) {
	current, err := d.Identity(ctx)
	if err != nil || current == identity || len(d.Shards) == 0 || d.Shards[0].Object == nil {
		return d, err
	}
	root := d.Root()
	first := root.Shards[0].Object
	if first == nil || !manifest.IsShard(first.Name) {
		return d, nil
	}
	m, err := manifest.Read(ctx, source.Folder{Store: first.Store, Prefix: strings.TrimSuffix(first.Key, first.Name)})
	for number := 0; err == nil && m != nil && number < len(m.Versions) && m.Versions[number].Shards < len(root.Shards); number++ {
		var earlier *Dataset
		if earlier, err = root.firstShards(ctx, m.Versions[number].Shards); err != nil {
			break
		}
		var own string
		if own, err = earlier.Identity(ctx); own == identity && !strings.Contains(current, "+") {
			view := earlier.Derive("")
			view.Schema, view.ShowKey, view.Ranger, view.Streamer, view.locator = d.Schema, d.ShowKey, d.Ranger, d.Streamer, d.locator
			return view, nil
		} else if err == nil && strings.HasPrefix(identity, own) {
			err = fmt.Errorf("the state is for a view of version %d of %s, which has been appended to since: "+
				`make the view from hr.open(..., format_options={"version": %[1]d}) until the epoch ends`, number+1, d.Source.Label)
		}
	}
	return d, err
}

// firstShards returns the dataset as it would have been opened with only so many shards.
func (d *Dataset) firstShards(ctx context.Context, count int) (*Dataset, error) {
	earlier := d.Derive("")
	earlier.parent, earlier.Shards, earlier.Bytes = nil, d.Shards[:count], 0
	for _, shard := range earlier.Shards {
		earlier.Bytes += index.Size(shard)
	}
	if d.Counted() {
		return earlier, earlier.count(ctx)
	}
	uncounted := *d.Uncounted
	uncounted.Sizes, earlier.Uncounted = uncounted.Sizes[:count], &uncounted
	return earlier, nil
}

// PublishPacked writes the index of a manifest's shards, from the offsets that their writers know, from the index
// before an append, or else from a scan. Beside runs on the dataset before the index's manifest is written.
func PublishPacked(ctx context.Context, options Options, folder source.Folder, m *manifest.Manifest, offsets map[string][]int64, beside func(*Dataset) error) error {
	options.Format = m.Format
	d, err := parse(ctx, &options)
	if err != nil {
		return err
	}
	schema, err := manifest.DecodeSchema(m.Latest().Schema)
	if err != nil {
		return err
	}
	stored := map[string]store.Info{}
	err = folder.Store.List(ctx, folder.Key(manifest.ShardPrefix), false, func(info store.Info) error {
		stored[info.Key] = info
		return nil
	})
	if err != nil {
		return err
	}
	objects, schemas := make([]*store.Object, len(m.Shards)), packed{}
	for i, shard := range m.Shards {
		info := stored[folder.Key(shard.Name)]
		if info.Size != shard.Size {
			return fmt.Errorf("%s has %d bytes, and was written with %d: run `headrace verify`", folder.URL(shard.Name), info.Size, shard.Size)
		}
		objects[i] = &store.Object{Name: shard.Name, Size: info.Size, Version: info.Version}
		schemas[objects[i]] = schema
	}
	listing, output := d.Source.Restore(source.Home{Folder: folder}, objects, true), folder.Sub(index.PublishedFolder)
	reader, err := d.openReader(ctx, listing, options)
	if err != nil {
		return err
	}
	layouts := map[*format.Shard]*format.Layout{}
	for _, shard := range d.Shards {
		if own := offsets[shard.Object.Name]; own != nil {
			layouts[shard] = &format.Layout{Count: int64(len(own) - 1), Schema: schema, Offsets: own}
		}
	}
	if err := d.index.Written(ctx, output, layouts); err != nil {
		return err
	}
	if earlier, err := index.ReadManifest(ctx, output); err == nil && len(m.Versions) > 1 {
		if err := d.index.Use(earlier); err != nil {
			return err
		}
	}
	build := d.build(options)
	build.Output = &output
	if err := d.scan(ctx, reader, build); err != nil {
		return err
	}
	if err := schemas.retype(d, options); err != nil {
		return err
	}
	if err := beside(d); err != nil {
		return err
	}
	return d.index.Publish(ctx, output, d.Source, listing)
}
