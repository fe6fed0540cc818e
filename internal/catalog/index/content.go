package index

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Reader is what the index was made for.
func (x *Index) Reader() format.Reader { return x.reader }

// Folder is where the manifest in use lies, or nil.
func (x *Index) Folder() *source.Folder { return x.folder }

// ContentKey names this reading of these versions. A copy that is opened by the same manifest has the same key.
func (x *Index) ContentKey() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q\n", x.variant)
	if _, extended := format.As[format.Extender](x.reader); extended {
		fmt.Fprintln(hash, "extended")
	}
	for _, shard := range x.reader.Shards() {
		fmt.Fprintln(hash, shard.Layout.Count)
		for _, object := range shard.Objects() {
			fmt.Fprintf(hash, "%q %d %q\n", object.Name, object.Size, object.Version)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// CacheKeys names each shard as it is now and where it lies, for what this machine derives from it.
func (x *Index) CacheKeys(ctx context.Context, from *source.Source) ([]string, error) {
	if err := x.outdated(); err != nil {
		return nil, err
	}
	shards := x.reader.Shards()
	keys := make([]string, len(shards))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i, shard := range shards {
		group.Go(func() (err error) {
			var fingerprint uint64
			var now store.Info
			switch object := shard.Object; {
			case weaklyVersioned(shard):
				fingerprint, err = object.Fingerprint(ctx)
			case object != nil && from.Local: // a manifest's version says nothing of a local file
				if now, err = object.Store.Stat(ctx, object.Key); wholeVersions(shard) == nil {
					now.Version = store.Portable(now.Version)
				}
			}
			keys[i] = digest(from.Endpoint, RecordName(x.variant, shard), shard.Layout.Count, fingerprint, now.Version)
			return err
		})
	}
	return keys, group.Wait()
}
