package index

import (
	"context"
	"fmt"
	"slices"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/store/local"
)

// witnesses is how many files are asked whether a local folder has kept its times.
const witnesses = 16

// originOf names the folder, and placeOf a local one itself, as a copy on another machine may have its path.
func originOf(from *source.Source, home source.Home) string {
	return digest(from.Endpoint, home.Folder.URL(""))
}

func placeOf(from *source.Source, home source.Home) string {
	if !from.Local {
		return ""
	}
	return digest(home.Folder.Prefix, local.Place(home.Folder.Prefix))
}

// kinship tells the data that was indexed from a copy, in which another version is no sign of other content.
func (m *Manifest) kinship(ctx context.Context, from *source.Source, home *source.Home) store.Kinship {
	switch {
	case home == nil:
		return store.Copy
	case !from.Local && m.Origin == originOf(from, *home), from.Local && m.Place == placeOf(from, *home):
		return store.Original
	}
	for i := 0; from.Local && i < len(m.Objects); i += 1 + len(m.Objects)/witnesses {
		entry := m.Objects[i]
		if now, err := home.Folder.Store.Stat(ctx, home.Folder.Key(entry.Name)); err == nil && store.Portable(now.Version) == store.Portable(entry.Version) {
			return store.CopyWithTimes
		}
	}
	return store.Copy
}

// Compare holds a listing from a manifest against the store's own. Objects that are gone or replaced fail from then on,
// also where a cache still has them. It returns the names that the manifest lacks.
func Compare(from *source.Source, recorded, now *source.Listing) (added map[string]bool) {
	for _, object := range recorded.Objects {
		if current := now.Find(object.Name); current == nil {
			object.Outdate(fmt.Errorf("%s: %w (it was removed after indexing: restore it, or %s)", object.URL(), store.ErrNotFound, store.IndexAgain))
		} else {
			noteVersion(from, object, store.Info{Size: current.Size, Version: current.Version})
		}
	}
	added = map[string]bool{}
	for _, object := range now.Objects {
		if recorded.Find(object.Name) == nil {
			added[object.Name] = true
		}
	}
	return added
}

func noteVersion(from *source.Source, object *store.Object, now store.Info) {
	same := now.Size == object.Size
	switch kinship := object.Recorded.Kinship; {
	case !same, kinship == store.Copy, now.Version == "", object.Version == "":
	case kinship == store.CopyWithTimes:
		same = store.Portable(now.Version) == store.Portable(object.Version)
	case from.Local:
		same = local.SameContent(object.Key, object.Version, now.Version)
	default:
		same = now.Version == object.Version
	}
	if !same {
		object.Outdate(object.Changed(now.Size))
	}
}

// outdated returns the error of an object that is known to differ from the index.
func (x *Index) outdated() error {
	for _, shard := range x.reader.Shards() {
		objects := shard.Objects()
		if i := slices.IndexFunc(objects, func(o *store.Object) bool { return o.Outdated() != nil }); i >= 0 {
			return objects[i].Outdated()
		}
	}
	return nil
}

// wholeVersions is nil unless a version has more than its portable part.
func wholeVersions(shard *format.Shard) (versions []string) {
	objects := shard.Objects()
	if slices.ContainsFunc(objects, func(o *store.Object) bool { return o.Version != store.Portable(o.Version) }) {
		for _, object := range objects {
			versions = append(versions, object.Version)
		}
	}
	return versions
}

// rewritten reports that a file was written after a scan saw these versions, and had its time set back.
func rewritten(shard *format.Shard, scanned []string) bool {
	return scanned != nil && !slices.EqualFunc(shard.Objects(), scanned, func(o *store.Object, then string) bool {
		return local.SameContent(o.Key, then, o.Version)
	})
}
