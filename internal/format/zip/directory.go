package zip

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

const (
	localMagic   = "PK\x03\x04"
	centralMagic = "PK\x01\x02"
	endMagic     = "PK\x05\x06"
	end64Magic   = "PK\x06\x06"
	locatorMagic = "PK\x06\x07"

	localSize   = 30
	centralSize = 46
	endSize     = 22
	end64Size   = 56
	locatorSize = 20

	// tailSize holds the end records behind the longest comment, and often the whole directory.
	tailSize = 66 << 10
)

var (
	le = binary.LittleEndian

	errDirectory = errors.New("the zip's directory is corrupt: copy the file again")
	errVolumes   = errors.New("this is one part of a split zip: join the parts with `zip -s 0 parts.zip --out whole.zip`")
)

// location is where the central directory lies.
type location struct {
	start, size, count int64
	// shift is the length of what was put before the archive, such as a program that extracts it.
	shift int64
}

// readDirectory returns all entries in stored order, in two requests at most.
func readDirectory(ctx context.Context, object *store.Object) ([]entry, error) {
	tailStart := max(0, object.Size-tailSize)
	tail, err := object.Bytes(ctx, tailStart, tailSize)
	if err != nil {
		return nil, err
	}
	place, err := locate(tail, tailStart)
	if errors.Is(err, errNoDirectory) && format.HasExtension(object.Name, ".tar", ".tgz") {
		return nil, fmt.Errorf("%s is no zip, and a path after \"::\" cannot lead into a tar: %s", object.URL(), source.WholeTar)
	} else if err != nil {
		return nil, format.At(object, max(0, object.Size-endSize), err)
	}
	body, err := object.Open(ctx, min(place.start, tailStart), tailStart)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	rest := bytes.NewReader(tail[max(0, place.start-tailStart):])
	in := bufio.NewReaderSize(io.LimitReader(io.MultiReader(body, rest), place.size), int(min(place.size, 256<<10)))

	entries := make([]entry, 0, min(place.count, place.size/centralSize))
	for at := place.start; at < place.start+place.size; {
		record, err := nextRecord(in)
		if err != nil {
			return nil, err
		}
		e, err := parseEntry(record)
		if e.offset += place.shift; err != nil {
			return nil, format.At(object, at, err)
		}
		entries, at = append(entries, e), at+int64(len(record))
	}
	// Writers without zip64 let the count wrap.
	if uint16(len(entries)) != uint16(place.count) && place.count != 0xffff {
		return nil, format.At(object, place.start, errDirectory)
	}
	return entries, bound(object, entries, place.start)
}

// nextRecord consumes one record. It returns nil where none fits.
func nextRecord(in *bufio.Reader) ([]byte, error) {
	record, err := in.Peek(centralSize)
	if err == nil {
		record, err = in.Peek(centralSize + int(le.Uint16(record[28:])) + int(le.Uint16(record[30:])) + int(le.Uint16(record[32:])))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_, err = in.Discard(len(record))
	return record, err
}

var errNoDirectory = errors.New("the zip has no directory at its end: it is truncated or no zip, so copy it again")

func locate(tail []byte, tailStart int64) (place location, err error) {
	at := findEnd(tail)
	if at < 0 {
		if format.IsPointer(tail) {
			return place, format.ErrPointer
		}
		return place, errNoDirectory
	}
	end := tail[at:]
	disk, offset := uint32(le.Uint16(end[4:])), int64(le.Uint32(end[16:]))
	place.count, place.size = int64(le.Uint16(end[10:])), int64(le.Uint32(end[12:]))
	if at >= locatorSize && bytes.HasPrefix(tail[at-locatorSize:], []byte(locatorMagic)) {
		if at -= locatorSize + end64Size; at < 0 || !bytes.HasPrefix(tail[at:], []byte(end64Magic)) {
			return place, errDirectory
		}
		end = tail[at:]
		disk, offset = le.Uint32(end[16:]), int64(le.Uint64(end[48:]))
		place.count, place.size = int64(le.Uint64(end[32:])), int64(le.Uint64(end[40:]))
	}
	if disk != 0 {
		return place, errVolumes
	}
	if err := format.CheckSize("the zip's directory", place.size, format.MaxMetadata); err != nil {
		return place, err
	}
	place.start = tailStart + int64(at) - place.size
	if place.shift = place.start - offset; offset < 0 || place.shift < 0 || place.count < 0 {
		return place, errDirectory
	}
	return place, nil
}

// findEnd prefers a record whose comment ends with the file, as a comment may hold the magic too.
func findEnd(tail []byte) int {
	fallback := -1
	for rest := tail[:max(0, len(tail)-endSize+len(endMagic))]; ; {
		at := bytes.LastIndex(rest, []byte(endMagic))
		if at < 0 {
			return fallback
		}
		switch after := tail[min(len(tail), at+endSize+int(le.Uint16(tail[at+20:]))):]; {
		case at+endSize+int(le.Uint16(tail[at+20:])) == len(tail):
			return at
		// Anything but padding after it means that it ends a stored zip inside a truncated one.
		case fallback < 0 && len(after) > 0 && len(bytes.Trim(after, "\x00\r\n")) == 0:
			fallback = at
		}
		rest = rest[:at]
	}
}

// bound sorts the entries and sets their ends. Entries that share bytes are refused: that is how zip bombs are made.
func bound(object *store.Object, entries []entry, limit int64) error {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
	for i := len(entries) - 1; i >= 0; i-- {
		e := &entries[i]
		if e.offset < 0 || e.offset > limit-localSize || e.packed > limit-localSize-e.offset {
			return format.At(object, e.offset, fmt.Errorf("member %q overlaps what follows it: %w", e.name, errDirectory))
		}
		const longestHeader = localSize + 2*0xffff
		e.end, limit = min(limit, e.offset+longestHeader+e.packed), e.offset
	}
	return nil
}
