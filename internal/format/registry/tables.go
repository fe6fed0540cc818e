package registry

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"headrace/internal/source"
	"headrace/internal/store"
)

// A versioned table keeps deleted and replaced rows in its files, and its log says which count.
var versionedTables = []struct {
	name, log string
	// entry is part of the name of a file in the log's folder.
	entry string
}{
	{"a Delta Lake", "_delta_log/", ""},
	{"an Iceberg", "metadata/", ".metadata.json"},
	{"a Hudi", ".hoodie/", ""},
}

var (
	// The writers of all three put a UUID in the name of each file.
	uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// belowTable matches the folders between a table's root and its files.
	belowTable = regexp.MustCompile(`(/data)?(/[^/=]+=[^/]*)*/$`)
	errFound   = errors.New("found")
)

// refuseVersionedTables refuses the folder of such a table, one that holds it, and one inside it.
func refuseVersionedTables(ctx context.Context, listing *source.Listing) error {
	if !listing.Folder {
		return nil
	}
	refuse := func(relation, name string) error {
		return fmt.Errorf("%s %s %s table, whose files may hold deleted rows: export its rows to Parquet, or pass the list of its current files if it has no row-level deletes",
			listing.Label, relation, name)
	}
	for _, object := range listing.Objects {
		for _, kind := range versionedTables {
			above, entry, found := strings.Cut(object.Name, kind.log)
			switch {
			case !found || !isEntry(entry, kind.entry):
			case above == "":
				return refuse("is", kind.name)
			case strings.HasSuffix(above, "/"):
				return refuse("holds, in "+above+",", kind.name)
			}
		}
	}
	if listing.Home == nil || len(listing.Objects) == 0 || !uuid.MatchString(path.Base(listing.Objects[len(listing.Objects)-1].Name)) {
		return nil
	}
	home := listing.Home.Folder
	root := belowTable.ReplaceAllString("/"+home.Prefix, "/")[1:]
	// A table may be called data itself.
	for _, root := range []string{root, root + "data/"} {
		for _, kind := range versionedTables {
			if root == home.Prefix || !strings.HasPrefix(home.Prefix, root) {
				continue
			}
			// Any other error is that of a folder which the user did not name, and may not be allowed to see.
			if errors.Is(home.Store.List(ctx, root+kind.log, false, func(info store.Info) error {
				if isEntry(path.Base(info.Key), kind.entry) {
					return errFound
				}
				return nil
			}), errFound) {
				return refuse("lies in", kind.name)
			}
		}
	}
	return nil
}

var numberedVersion = regexp.MustCompile(`^(v\d+|\d{5}-[0-9a-f-]{36})\.`)

func isEntry(name, part string) bool {
	return part == "" || strings.Contains(name, part) && numberedVersion.MatchString(name)
}
