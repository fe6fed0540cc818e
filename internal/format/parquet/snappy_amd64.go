package parquet

// Only windows use this: whole pages go to the library, which cannot decode part of one. Text in pyarrow's pages reads
// 3.7x as fast as with readTag alone (make bench ARGS=text).

// usualTag is what a tag's first byte says. A literal has the offset 64, so that it passes for a copy that does not overlap.
type usualTag struct {
	// The tag's offset is its next two bytes under mask, and offset.
	mask, offset uint16
	// length is more than any offset for a tag that is left to readTag.
	length uint32
}

var usualTags = func() (all [256]usualTag) {
	for first := range all {
		switch t := readTag([]byte{byte(first), 0, 0}); {
		case t.size == 0 || t.literal && t.size > 1:
			all[first] = usualTag{length: 1 << 17}
		case t.literal:
			all[first] = usualTag{offset: snappyCopy, length: uint32(t.length)}
		default:
			all[first] = usualTag{mask: uint16(1<<(8*(t.size-1)) - 1), offset: uint16(t.offset), length: uint32(t.length)}
		}
	}
	return all
}()

// decodeUsualTags goes on from out[made] and data[at], with no branch on a tag's kind. It stops before a long literal,
// a far, overlapping or faulty copy, and near either end. It may write up to 64 bytes past what it has made.
func decodeUsualTags(out, data []byte, made, at int) (int, int) {
	return decodeByTable(out, data, made, at, &usualTags)
}

//go:noescape
func decodeByTable(out, data []byte, made, at int, tags *[256]usualTag) (madeNow, atNow int)
