package index

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Variant is all that a scan's result depends on, beside the shard itself.
func Variant(formatName string, listing *source.Listing, options format.Options, reader format.Reader) string {
	variant := fmt.Sprintf("%q %q %q %q %q", formatName, listing.Inside, options.Name, options.Split, options.Settings)
	if described, ok := format.As[format.Described](reader); ok {
		variant += described.Description()
	}
	return variant
}

// shardKey names a scan by what survives a copy.
func shardKey(variant string, shard *format.Shard) string {
	text := appendPart(make([]byte, 0, 256), variant)
	for _, object := range shard.Objects() {
		text = appendNumber(appendPart(text, object.Name), object.Size)
	}
	return hashOf(text)
}

// RecordName names a scan of these very versions, so that a changed shard is scanned again.
func RecordName(variant string, shard *format.Shard) string {
	text := appendPart(appendNumber(make([]byte, 0, 256), Version), variant)
	for _, object := range shard.Objects() {
		text = appendPart(appendNumber(appendPart(text, object.URL()), object.Size), store.Portable(object.Version))
	}
	return "shards/" + hashOf(text)
}

func digest(parts ...any) string {
	var text []byte
	for _, part := range parts {
		text = appendPart(text, fmt.Sprint(part))
	}
	return hashOf(text)
}

func appendPart(text []byte, part string) []byte { return append(append(text, part...), 0) }
func appendNumber(text []byte, n int64) []byte   { return append(strconv.AppendInt(text, n, 10), 0) }

func hashOf(text []byte) string {
	hash := sha256.Sum256(text)
	return hex.EncodeToString(hash[:16])
}
