package lakehouse

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"headrace/internal/source"
	"headrace/internal/store"
)

// folder is a table's files, as one listing saw them.
type folder struct {
	source.Folder
	kind *Kind
	// objects are sorted by their names from the table's root.
	objects []*store.Object
	// metadata names the file that describes an Iceberg table.
	metadata string
	// bucket opens another bucket of the same service, or an allowed place.
	bucket func(url string) (source.Folder, error)
	// allow has the places, beside this folder, in which the log may name files.
	allow []string
}

func openFolder(ctx context.Context, kind *Kind, listing *source.Listing, version string) (f *folder, err error) {
	f = &folder{Folder: listing.Home.Folder, kind: kind, objects: listing.Objects}
	if !listing.Folder {
		key := listing.Objects[0].Key
		f.Prefix, _ = kind.rootOf(key)
		f.objects, f.metadata = nil, key[len(f.Prefix):]
		err = f.Store.List(ctx, f.Prefix, true, func(info store.Info) error {
			f.objects = append(f.objects, f.object(f.Store, info.Key[len(f.Prefix):], info))
			return nil
		})
		slices.SortFunc(f.objects, func(a, b *store.Object) int { return strings.Compare(a.Name, b.Name) })
	} else if kind == iceberg {
		f.metadata, err = f.committedMetadata(ctx, version)
	} else if kind == hudi && len(f.under(hudi.log+".schema/")) > 0 { // hudi-rs would give nulls for a renamed column
		err = fmt.Errorf("%s has hoodie.schema.on.read.enable=true, which is not supported", f.URL(""))
	}
	return f, err
}

func (*folder) object(in store.Store, name string, info store.Info) *store.Object {
	return &store.Object{Store: in, Key: info.Key, Name: name, Size: info.Size, Version: info.Version}
}

// under returns the objects whose names start with prefix.
func (f *folder) under(prefix string) []*store.Object {
	from, _ := slices.BinarySearchFunc(f.objects, prefix, func(o *store.Object, prefix string) int { return strings.Compare(o.Name, prefix) })
	to := from
	for to < len(f.objects) && strings.HasPrefix(f.objects[to].Name, prefix) {
		to++
	}
	return f.objects[from:to]
}

// committedMetadata chooses for a table that was opened by its folder. Where files are named vN, making one is the
// commit. Otherwise a catalog commits after the file is written, and one that failed leaves a file like any other.
func (f *folder) committedMetadata(ctx context.Context, version string) (string, error) {
	byNumber, last, hasCatalog := map[int][]string{}, 0, false
	for _, object := range f.under(iceberg.log) {
		if name := object.Name[len(iceberg.log):]; metadataName.MatchString(name) {
			number, _ := strconv.Atoi(strings.TrimPrefix(name[:strings.IndexAny(name, ".-")], "v")) // the pattern has checked it
			byNumber[number], last, hasCatalog = append(byNumber[number], name), max(last, number), hasCatalog || name[0] != 'v'
		}
	}
	const remedy = "open what catalog.load_table(name) returns, or its metadata_location"
	// Two last files are rival commits, and two first ones are two tables.
	for _, names := range [][]string{byNumber[0], byNumber[last]} {
		if len(names) > 1 {
			return "", fmt.Errorf("%s has both %s and %s, and only its catalog knows which counts: %s", f.URL(iceberg.log), names[0], names[1], remedy)
		}
	}
	newest := byNumber[last][0]
	if !hasCatalog || snapshotID.MatchString(version) {
		return iceberg.log + newest, nil
	}
	for _, hint := range f.under(iceberg.log + "version-hint.text") { // which some writers renew after each commit
		text, err := hint.Bytes(ctx, 0, 1<<10)
		if stem, _, _ := strings.Cut(strings.TrimSpace(string(text)), "."); err != nil || strings.HasPrefix(newest, stem+".") {
			return iceberg.log + newest, err
		}
	}
	return "", fmt.Errorf("%s is an Iceberg table of a catalog, and only its catalog knows whether the newest metadata was committed: %s. "+
		"If you know that it was, open %s", f.URL(""), remedy, f.URL(iceberg.log+newest))
}

// snapshotID matches a version whose rows are the same in every metadata file that has it.
var snapshotID = regexp.MustCompile(`^-?\d+(:\d+)?$`)

// find takes a name from the table's root, or the whole address of a file outside it.
func (f *folder) find(ctx context.Context, name string) (*store.Object, error) {
	if i, found := slices.BinarySearchFunc(f.objects, name, func(o *store.Object, name string) int { return strings.Compare(o.Name, name) }); found {
		return f.objects[i], nil
	}
	in, key, err := f.locate(name)
	if err != nil {
		return nil, err
	}
	info, err := in.Stat(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%w (the table's log names it: if it was vacuumed or has expired, open a later version)", err)
	}
	return f.object(in, name, info), err
}

// locate keeps a table from leading its reader, and the reader's credentials, to what the user neither opened nor allowed.
func (f *folder) locate(name string) (store.Store, string, error) {
	scheme, bucket, key := splitAddress(name)
	ownScheme, ownBucket, _ := splitAddress(f.URL(""))
	switch {
	case slices.Contains(strings.Split(key, "/"), ".."):
	case scheme == "":
		return f.Store, f.Key(name), nil
	case scheme != ownScheme || bucket != ownBucket && scheme != "s3" && scheme != "gs":
	case !f.reaches(name):
		return nil, "", fmt.Errorf("%s names the file %s, which lies outside its folder. If you trust the table, name the folder that holds its files: "+
			"headrace.open(..., allow=[...])", f.URL(""), name)
	case bucket == ownBucket:
		return f.Store, key, nil
	default:
		other, err := f.bucket(scheme + "://" + bucket + "/")
		return other.Store, key, err
	}
	return nil, "", fmt.Errorf("%s names the file %s, which lies outside its store: open the table where it was written", f.URL(""), name)
}

func (f *folder) reaches(address string) bool {
	scheme, bucket, key := splitAddress(address)
	holds := func(place source.Folder) bool {
		ownScheme, ownBucket, prefix := splitAddress(place.URL(""))
		prefix = strings.TrimSuffix(prefix, "/")
		return scheme == ownScheme && bucket == ownBucket && (prefix == "" || strings.HasPrefix(key+"/", prefix+"/"))
	}
	return holds(f.Folder) || slices.ContainsFunc(f.allow, func(url string) bool {
		place, err := f.bucket(url)
		return err == nil && holds(place)
	})
}

// splitAddress gives no scheme for a relative name.
func splitAddress(address string) (scheme, bucket, key string) {
	if local, isFile := strings.CutPrefix(address, "file:"); isFile || strings.HasPrefix(address, "/") {
		return "file", "", "/" + strings.TrimLeft(local, "/")
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		return "", "", address
	} else if scheme == "s3a" || scheme == "s3n" {
		scheme = "s3"
	}
	bucket, key, _ = strings.Cut(rest, "/")
	return scheme, bucket, key
}
