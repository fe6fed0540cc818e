package index

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store/local"
	"headrace/internal/table"
)

// Publish writes the manifest of a Scan whose Output was this folder. It keeps what an earlier manifest there
// says of other sources in the same folder, unless their objects have changed.
func (x *Index) Publish(ctx context.Context, folder source.Folder, from *source.Source, listing *source.Listing) error {
	earlier, err := ReadManifest(ctx, folder)
	if errors.Is(err, ErrNoManifest) || errors.Is(err, errCorrupt) {
		earlier = &Manifest{}
	} else if err != nil {
		return err
	}
	w := manifestWriter{
		Manifest: Manifest{Selections: map[string]selection{}, Shards: map[string]*shardEntry{}},
		objects:  map[string]int{}, schemas: map[string]int{},
	}
	if err := w.addListing(ctx, from, listing, x.reader.Shards()); err != nil {
		return err
	}
	if err := w.addShards(x); err != nil {
		return err
	}
	if earlier.Origin == w.Origin {
		w.keep(earlier, listing)
	}
	frame, err := encodeFrame(manifestMagic, &w.Manifest)
	if err != nil {
		return err
	}
	if err := folder.Store.Put(ctx, folder.Key(manifestName), frame); err != nil {
		return err
	}
	return folder.Flush(ctx)
}

type manifestWriter struct {
	Manifest
	objects, schemas map[string]int
}

func (w *manifestWriter) addListing(ctx context.Context, from *source.Source, listing *source.Listing, shards []*format.Shard) error {
	listed := selection{Folder: listing.Folder}
	for _, object := range listing.Objects {
		listed.Objects = append(listed.Objects, w.object(objectEntry{Name: object.Name, Size: object.Size, Version: object.Version}))
	}
	if listing.Home != nil {
		w.Origin, w.Selections[listing.Home.Selection] = originOf(from, *listing.Home), listed
		w.Place = placeOf(from, *listing.Home)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(128)
	done := map[int]bool{}
	for _, shard := range shards {
		if shard.Object == nil {
			continue
		}
		if n, ok := w.objects[shard.Object.Name]; ok && !done[n] {
			done[n] = true
			group.Go(func() (err error) {
				w.Objects[n].Fingerprint, err = shard.Object.Fingerprint(ctx)
				return err
			})
		}
	}
	return group.Wait()
}

func (w *manifestWriter) addShards(x *Index) error {
	encoded := map[*arrow.Schema]int{}
	for _, shard := range x.reader.Shards() {
		r := x.records[shard]
		if r == nil || r.folder == nil {
			continue // its layout comes with the data, or it is damaged, which every open must meet
		}
		if _, ok := encoded[shard.Layout.Schema]; !ok {
			schema, err := table.EncodeSchema(shard.Layout.Schema)
			if err != nil {
				return fmt.Errorf("%s: %w", shard.URL(), err)
			}
			encoded[shard.Layout.Schema] = w.schema(schema)
		}
		head := summary{Count: shard.Layout.Count, Units: encodeUnits(shard.Layout.Units), Extra: shard.Layout.Extra, Width: r.width}
		entry := &shardEntry{summary: head, SchemaNumber: encoded[shard.Layout.Schema], Record: r.name, RecordSize: r.size}
		for _, object := range shard.Objects() {
			entry.Objects = append(entry.Objects, object.Name)
		}
		w.Shards[shardKey(x.variant, shard)] = entry
	}
	return nil
}

func (w *manifestWriter) keep(earlier *Manifest, listing *source.Listing) {
	changed := map[string]bool{}
	for _, old := range earlier.Objects {
		if n, ok := w.objects[old.Name]; ok {
			now := w.Objects[n]
			changed[old.Name] = now.Size != old.Size || !local.SameContent(listing.Find(old.Name).Key, old.Version, now.Version)
		}
	}
	for text, old := range earlier.Selections {
		_, replaced := w.Selections[text]
		if replaced || slices.ContainsFunc(old.Objects, func(n int) bool { return changed[earlier.Objects[n].Name] }) {
			continue
		}
		kept := selection{Folder: old.Folder}
		for _, n := range old.Objects {
			kept.Objects = append(kept.Objects, w.object(earlier.Objects[n]))
		}
		w.Selections[text] = kept
	}
	for _, old := range earlier.Objects {
		if old.Fingerprint != 0 && !changed[old.Name] {
			w.Objects[w.object(old)].Fingerprint = old.Fingerprint
		}
	}
	for key, entry := range earlier.Shards {
		if _, replaced := w.Shards[key]; !replaced && !slices.ContainsFunc(entry.Objects, func(name string) bool { return changed[name] }) {
			entry.SchemaNumber = w.schema(earlier.Schemas[entry.SchemaNumber])
			w.Shards[key] = entry
		}
	}
}

func (w *manifestWriter) object(entry objectEntry) int {
	return intern(w.objects, &w.Objects, entry.Name, entry)
}

func (w *manifestWriter) schema(encoded []byte) int {
	return intern(w.schemas, &w.Schemas, string(encoded), encoded)
}

// intern returns the number of the value with that key, and appends it if there is none.
func intern[T any](numbers map[string]int, values *[]T, key string, value T) int {
	if _, ok := numbers[key]; !ok {
		numbers[key], *values = len(*values), append(*values, value)
	}
	return numbers[key]
}
