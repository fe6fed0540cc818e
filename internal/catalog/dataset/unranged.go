package dataset

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"headrace/internal/format"
	"headrace/internal/format/parquet"
	"headrace/internal/format/zip"
	"headrace/internal/source"
	"headrace/internal/store"
)

// On a server that ignores Range, each read downloads all of the file before it. So a format that reads by range
// costs the square of a file's size, which is bearable up to largestUnranged.
const (
	largestUnranged = 32 << 20
	unrangedRemedy  = "download it, or serve it from one that honours Range"
)

func isUnranged(object *store.Object) bool { return object != nil && store.Whole(object.Store) }

func refuseUnranged(object *store.Object, what string) error {
	if !isUnranged(object) || object.Size <= largestUnranged {
		return nil
	}
	return fmt.Errorf("the server of %s (%s) ignores Range, and %s is read by range: %s",
		object.URL(), humanize.Bytes(uint64(object.Size)), what, unrangedRemedy)
}

// checkArchives comes before a reader is opened, which may already look for the end of a zip.
func checkArchives(listing *source.Listing, name string) error {
	for _, object := range listing.Objects {
		if listing.Inside != "" || name == zip.Format.Name || name == "" && format.HasExtension(object.Name, ".zip", ".npz") {
			if err := refuseUnranged(object, "a zip"); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkShards leaves out files that are samples themselves, which are read whole anyway.
func (d *Dataset) checkShards() error {
	if d.Streamer != nil && d.Format != parquet.Format.Name {
		return nil
	}
	for _, shard := range d.Shards {
		if err := refuseUnranged(shard.Object, d.Format+" data"); err != nil {
			return err
		}
	}
	return nil
}

// readsWhole reports whether the data must be streamed, as its server ignores Range, and tells the user what follows.
func (d *Dataset) readsWhole(listing *source.Listing) bool {
	at := slices.IndexFunc(listing.Objects, isUnranged)
	if at < 0 || !slices.ContainsFunc(d.Shards, func(s *format.Shard) bool { return s.Object != nil }) {
		return false
	}
	effect := "each shard is read from its start, and the data has no len()"
	if d.Streamer == nil {
		effect = "each read downloads the file up to that place, which is slow"
	}
	d.Notify(fmt.Sprintf("the server of %s ignores Range, so %s. To lift that, %s", listing.Objects[at].URL(), effect, unrangedRemedy))
	return d.Streamer != nil
}
