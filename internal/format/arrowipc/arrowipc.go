// Package arrowipc reads Arrow IPC files (Feather version 2) and streams.
package arrowipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Format is Arrow IPC.
var Format = format.Format{Name: "arrow", Detect: detect, Open: open}

var extensions = []string{".arrow", ".arrows", ".feather", ".ipc", ".arrow_file", ".stream"}

type reader struct {
	format.SplitName
	shards []*format.Shard
	caches *caches
}

// first returns the shards' objects, and the head of the first.
func first(ctx context.Context, listing *source.Listing) ([]*store.Object, []byte, error) {
	objects := format.Pick(listing, extensions...)
	if len(objects) == 0 {
		return nil, nil, nil
	}
	head, err := listing.Head(ctx, objects[0])
	return objects, head, err
}

func detect(ctx context.Context, listing *source.Listing) (bool, error) {
	objects, head, err := first(ctx, listing)
	if err != nil || format.Outweighed(listing, objects) {
		return false, err
	}
	// What is Arrow but cannot be read is claimed too, so that Open can say why.
	plain := format.PlainHead(head)
	return isFile(plain) || isStream(plain) || bytes.HasPrefix(head, []byte(featherV1)), nil
}

func open(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	objects, head, err := first(ctx, listing)
	switch {
	case err != nil:
		return nil, err
	case len(objects) == 0:
		return nil, fmt.Errorf("%s has no Arrow files", listing.Label)
	case !isFile(head) && !isStream(head):
		return nil, format.At(objects[0], 0, whyNot(head))
	}
	for _, object := range format.Data(listing) {
		if format.HasExtension(object.Name, ".parquet", ".tar", ".tfrecord") && !slices.Contains(objects, object) {
			return nil, fmt.Errorf("%s lies among Arrow files: choose one kind with a glob, such as *.arrow", object.URL())
		}
	}
	if objects, err = format.ChooseFiles(listing, objects, options); err != nil {
		return nil, err
	}
	return &reader{SplitName: format.SplitName(options.Split), shards: format.ShardsOf(objects, isFile(head)), caches: newCaches()}, nil
}

// Shards implements format.Reader.
func (r *reader) Shards() []*format.Shard { return r.shards }

const featherV1 = "FEA1"

func isFile(head []byte) bool { return bytes.HasPrefix(head, []byte(magic+"\x00\x00")) }

// isStream looks for a schema message, of which the head may hold only the start.
func isStream(head []byte) bool {
	prefix, size, ok := framing(head)
	if !ok || size < 16 || size > format.MaxMetadata || (prefix+size)%4 != 0 {
		return false
	}
	root := rootTable(head[prefix:min(int64(len(head)), prefix+size)])
	if root.at >= int64(len(root.data)) && root.at < size { // the root of a long schema may come last
		return prefix == 8 && int64(len(head)) >= leastAhead
	}
	version := root.number(messageVersion, 2)
	return root.number(messageKind, 1) == messageSchema && version >= 1 && version <= versionV5+2 &&
		root.field(messageHeader) != 0 && root.number(messageBodySize, 8) == 0 && !root.broken
}

func whyNot(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte(featherV1)):
		return errors.New("it is Feather version 1: write it again with pyarrow.feather.write_feather")
	case len(head) == 0:
		return format.ErrEmpty
	case format.LeadingZeros(head) == len(head):
		return format.ErrZeros
	case format.IsPointer(head):
		return format.ErrPointer
	case format.SniffCodec(head) != nil:
		return errors.New("the whole file is compressed: decompress it, or write it with Arrow's own lz4 or zstd compression")
	}
	return errors.New("it does not start as an Arrow file or stream does: it is truncated, corrupt, or in another format")
}
