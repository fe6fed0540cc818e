package format

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// Data returns the listed objects that are not clutter. One object that the user named is always data.
func Data(listing *source.Listing) []*store.Object {
	if len(listing.Objects) == 1 && !listing.Folder {
		return listing.Objects
	}
	return slices.DeleteFunc(slices.Clone(listing.Objects), func(o *store.Object) bool { return IsClutter(o.Name) })
}

// Pick returns the Data that has one of the extensions, or all Data if none has: names need not tell the format.
func Pick(listing *source.Listing, extensions ...string) []*store.Object {
	data := Data(listing)
	named := slices.DeleteFunc(slices.Clone(data), func(o *store.Object) bool { return !HasExtension(o.Name, extensions...) })
	if len(named) == 0 {
		return data
	}
	return named
}

// IsDescription reports whether a file among others tells of the data, or made it: a note, a script, a manifest.
func IsDescription(listing *source.Listing, object *store.Object) bool {
	return IsScript(object.Name) ||
		listing.Folder && slices.Contains(descriptionNames, strings.ToLower(path.Base(object.Name)))
}

// IsScript reports whether a file is named as a program, its settings, its log or its manual.
func IsScript(name string) bool { return HasExtension(name, scriptExtensions...) }

// CompanionStem is the same for a shard and the files that are named after it, such as 00000.parquet and 00000_stats.json.
func CompanionStem(name string) string {
	folder, base := path.Split(name)
	base, _, _ = strings.Cut(base, ".")
	return folder + strings.TrimSuffix(base, "_stats")
}

// IsFolderMarker reports whether the object is a bucket's stand-in for a folder.
func IsFolderMarker(o *store.Object) bool {
	return o.Size == 0 && (strings.HasSuffix(o.Name, "/") || strings.HasSuffix(o.Name, "_$folder$"))
}

// Outweighed reports whether a format's files are strays, such as a table of labels among images: the other data has more
// bytes, in no fewer files. Files that are named after a shard describe it,
// as a table describes the folder of media that it is named after.
func Outweighed(listing *source.Listing, shards []*store.Object) bool {
	data := Data(listing)
	if len(shards) == len(data) {
		return false
	}
	stems := make(map[string]bool, len(shards))
	for _, shard := range shards {
		stems[CompanionStem(shard.Name)] = true
	}
	if slices.ContainsFunc(data, func(o *store.Object) bool { return stems[path.Dir(o.Name)] && MediaKind(o.Name) != "" }) {
		return true
	}
	others := slices.DeleteFunc(data, func(o *store.Object) bool { return stems[CompanionStem(o.Name)] || IsDescription(listing, o) })
	if len(others) == 1 && HasExtension(others[0].Name, ".txt", ".json", ".csv", ".html", ".pdf") { // a note, or a list of labels
		return false
	}
	return len(others) >= len(shards) && TotalSize(others) > TotalSize(shards)
}

// TotalSize adds up the objects' bytes.
func TotalSize(objects []*store.Object) (size int64) {
	for _, object := range objects {
		size += object.Size
	}
	return size
}

// ErrPointer is the fault of a file for which IsPointer holds.
var ErrPointer = errors.New("this is a Git LFS pointer, not the data: run `git lfs pull` in its repository")

// IsPointer recognises what a checkout without Git LFS has in place of a file.
func IsPointer(head []byte) bool { return bytes.HasPrefix(head, []byte("version https://git-lfs")) }

// ShardsOf makes one shard of each object.
func ShardsOf(objects []*store.Object, counted bool) []*Shard {
	shards := make([]*Shard, len(objects))
	for i, object := range objects {
		shards[i] = &Shard{Object: object, Counted: counted}
	}
	return shards
}

// ReadMetadata reads a whole description file, such as index.json.
func ReadMetadata(ctx context.Context, object *store.Object) ([]byte, error) {
	if err := CheckSize("the file", object.Size, MaxMetadata); err != nil {
		return nil, fmt.Errorf("%s: %w", object.URL(), err)
	}
	return object.Bytes(ctx, 0, object.Size)
}

// ReadOptional is ReadMetadata for a file that a folder need not have.
func ReadOptional(ctx context.Context, folder source.Folder, name string) (text []byte, found bool, err error) {
	key := folder.Key(name)
	info, err := folder.Store.Stat(ctx, key)
	// S3 denies a missing key to those who may not list.
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	text, err = ReadMetadata(ctx, &store.Object{Store: folder.Store, Key: key, Size: info.Size, Version: info.Version})
	return text, err == nil, err
}

// CheckSeen refuses a column of an unscanned shard that the probed shards lacked, as it would be lost unnoticed.
func CheckSeen(shard *Shard, own, asked *arrow.Schema) error {
	if shard.Layout != nil || table.IsSelection(asked) {
		return nil
	}
	for _, name := range table.Names(own) {
		if !asked.HasField(name) {
			return fmt.Errorf("%s has a column %q: %w", shard.URL(), name, table.ErrUnseen)
		}
	}
	return nil
}
