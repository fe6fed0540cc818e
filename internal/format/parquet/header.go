package parquet

import (
	"errors"
	"fmt"
	"math"
)

// Kinds of page.
const (
	dataPage       = 0
	dictionaryPage = 2
	dataPageV2     = 3
)

// Encodings that are decoded here. arrow-go decodes the others.
const (
	plain           = 0
	plainDictionary = 2
	runLength       = 3
	bitPacked       = 4
	runDictionary   = 8
)

const maxHeader = 16 << 20

func isIndexed(encoding int64) bool { return encoding == plainDictionary || encoding == runDictionary }

// header describes a page.
type header struct {
	kind, encoding, values int64
	// rows is told only by a second-version page.
	rows int64
	// The page's body takes stored bytes before end, and size bytes once decompressed.
	stored, size, end int64
	crc               uint32
	hasCRC            bool
	// A first-version page has its levels in the compressed body. A second-version page has them before it.
	defEncoding, repEncoding int64
	defSize, repSize         int64
	uncompressed             bool
}

// readHeader leaves the input at the page's body.
func readHeader(in *input) (header, error) {
	if in.pos >= in.end {
		return header{}, errors.New("the pages end before the rows do")
	}
	for want := 64; ; {
		data, err := in.peek(want)
		if err != nil {
			return header{}, err
		}
		h, length, err := parseHeader(data)
		if errors.Is(err, errShort) && len(data) < maxHeader && int64(len(data)) < in.end-in.pos {
			want = 4 * len(data)
			continue
		}
		if err != nil {
			return h, fmt.Errorf("a page's header cannot be read, as %w", err)
		}
		in.consume(length)
		if h.end = in.pos + h.stored; h.end > in.end {
			return h, fmt.Errorf("a page claims %d bytes, where %d remain", h.stored, in.end-in.pos)
		}
		return h, nil
	}
}

func parseHeader(data []byte) (header, int, error) {
	h := header{kind: -1, stored: -1, size: -1}
	t := &thrift{data: data, kind: kindStruct}
	numbers := func(targets ...*int64) {
		t.fields(func(id int64) {
			if id >= 1 && id <= int64(len(targets)) {
				*targets[id-1] = t.int()
			} else if id == 7 {
				h.uncompressed = t.kind == kindFalse
			}
		})
	}
	var unused int64
	t.fields(func(id int64) {
		switch id {
		case 1:
			h.kind = t.int()
		case 2:
			h.size = t.int()
		case 3:
			h.stored = t.int()
		case 4:
			h.crc, h.hasCRC = uint32(t.int()), true
		case 5:
			numbers(&h.values, &h.encoding, &h.defEncoding, &h.repEncoding)
		case 7:
			numbers(&h.values, &h.encoding)
		case 8:
			numbers(&h.values, &unused, &h.rows, &h.encoding, &h.defSize, &h.repSize)
		}
	})
	if min(h.kind, h.size, h.stored, h.values, h.defSize, h.repSize) < 0 || h.kind > dataPageV2 ||
		max(h.size, h.stored, h.values, h.defSize, h.repSize) > math.MaxInt32 || h.defSize+h.repSize > min(h.size, h.stored) {
		t.fail(errMalformed)
	}
	return h, t.pos, t.err
}
