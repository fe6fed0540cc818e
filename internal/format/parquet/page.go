package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"

	pq "github.com/apache/arrow-go/v18/parquet"
)

// page is the data page that a leaf is in.
type page struct {
	// end is the byte before which it ends. So is endRow the row, or -1 where lists may run on into the next page.
	end, endRow int64
	// left counts the levels still to decode.
	left       int
	defs, reps *hybrid
	values     valueReader
	buffer     []byte
	// stream is set if the page, or its dictionary, is decompressed as its rows are read.
	stream *pageStream
}

// load reads, checks and decompresses a page's body. The second result is the buffer to give back, if any.
func (l *leaf) load(in *input, h header) (body, buffer []byte, err error) {
	raw := l.chunk.codec == codecNone || h.uncompressed
	if h.size > max(h.stored, l.chunk.largestPage(h.stored)) {
		return nil, nil, fmt.Errorf("a page of %d bytes claims to hold %d", h.stored, h.size)
	}
	var stored []byte
	if in.loaded {
		stored = in.ahead[:h.stored:h.stored]
		in.consume(len(stored))
	} else {
		in.expect(h.stored)
		if raw {
			stored, buffer = l.allocate(h.stored)
		} else {
			stored = borrow(int(h.stored))
			defer giveBack(stored)
		}
		if _, err := io.ReadFull(in, stored); err != nil {
			return nil, nil, err
		}
	}
	if h.hasCRC && crc32.ChecksumIEEE(stored) != h.crc {
		return nil, nil, errors.New("a page does not match its checksum")
	}
	if raw {
		return stored, buffer, nil
	}
	body, buffer = l.allocate(h.size)
	levels := copy(body, stored[:h.repSize+h.defSize])
	if err = decompress(l.chunk.codec, body[levels:], stored[levels:]); err != nil {
		return nil, nil, fmt.Errorf("a page cannot be decompressed (%w)", err)
	}
	return body, buffer, nil
}

func (l *leaf) allocate(size int64) (body, buffer []byte) {
	if l.shared {
		return make([]byte, size), nil
	}
	body = borrow(int(size))
	return body, body
}

// decode sets up the readers of the page's levels and values.
func (l *leaf) decode(h header) error {
	p := &l.page
	if h.encoding == plain && l.canStream(l.in, h) {
		return l.streamPage(h)
	}
	data, buffer, err := l.load(l.in, h)
	if err != nil {
		return err
	}
	p.buffer = buffer
	if p.reps, data, err = splitLevels(data, h, l.rep, h.repEncoding, h.repSize); err != nil {
		return err
	}
	if p.defs, data, err = splitLevels(data, h, l.def, h.defEncoding, h.defSize); err != nil {
		return err
	}
	switch {
	case isIndexed(h.encoding):
		p.values, err = l.indexedValues(h, data)
	case h.encoding == plain:
		p.values = plainValues(l.node, data)
	case h.encoding == runLength && l.physical == pq.Types.Boolean:
		runs, _ := prefixed(data)
		p.values = booleans(&hybrid{width: 1, data: runs})
	default:
		p.values, err = libraryValues(l.node, h, data)
	}
	return err
}

// splitLevels takes one kind of level off the start of a page.
func splitLevels(data []byte, h header, highest uint8, encoding, size int64) (*hybrid, []byte, error) {
	width := bits.Len8(highest)
	switch packedSize := (h.values*int64(width) + 7) / 8; {
	case h.kind == dataPageV2:
		return &hybrid{width: width, data: data[:size]}, data[size:], nil
	case highest == 0:
		return nil, data, nil
	case encoding == bitPacked && packedSize <= int64(len(data)):
		return fromHighBits(data[:packedSize], width), data[packedSize:], nil
	case encoding == runLength:
		if runs, ok := prefixed(data); ok {
			return &hybrid{width: width, data: runs}, data[4+len(runs):], nil
		}
	}
	return nil, nil, errors.New("a page's levels are malformed")
}

// readDictionary keeps a fault for the pages that use the dictionary: the others can still be read.
func (l *leaf) readDictionary(in *input, h header) {
	l.dropDictionary()
	if h.encoding != plain && h.encoding != plainDictionary {
		l.dictionaryErr = fmt.Errorf("it has the encoding %s", pq.Encoding(h.encoding))
		return
	}
	if !l.file.streamsDictionary(l.node, l.chunk) || !l.canStream(in, h) {
		l.loadDictionary(in, h)
		return
	}
	if l.largeInput, l.largeHeader = in, h; in == l.in {
		if l.in = l.afterDictionary; l.in == nil || l.in.pos != h.end {
			l.in = in.other(h.end, in.end)
		}
		l.afterDictionary = nil
	}
	in.end = h.end
}

func (l *leaf) loadDictionary(in *input, h header) {
	var data []byte
	if data, l.dictionaryBuffer, l.dictionaryErr = l.load(in, h); l.dictionaryErr == nil {
		l.dictionary, l.dictionaryErr = newDictionary(l.node, data, int(h.values))
	}
}

// dropDictionary leaves the dictionary to be fetched again, should a later page need it.
func (l *leaf) dropDictionary() {
	l.largeInput.close()
	l.retire(l.dictionaryBuffer)
	l.dictionary, l.dictionaryBuffer, l.dictionaryErr, l.largeInput = nil, nil, nil, nil
}

func (l *leaf) indexedValues(h header, data []byte) (valueReader, error) {
	runs, err := indexRuns(data)
	if err != nil {
		return nil, err
	}
	if l.largeInput == nil && l.dictionary == nil && l.dictionaryErr == nil {
		l.fetchDictionary()
	}
	if in := l.largeInput; in != nil {
		if l.largeInput = nil; h.values <= maxStreamedIndexes {
			return l.streamDictionary(in, h, runs)
		}
		l.loadDictionary(in, l.largeHeader)
		l.failed = in.failed
		in.close()
	}
	if l.dictionaryErr != nil {
		return nil, fmt.Errorf("its dictionary at byte %d cannot be read (%w)", l.chunk.start, l.dictionaryErr)
	}
	return l.dictionary.values(runs), nil
}

// fetchDictionary reads a dictionary that does not lie just before the pages that are read.
func (l *leaf) fetchDictionary() {
	in := l.dictionaryInput
	if l.dictionaryInput = nil; in == nil {
		in = l.in.other(l.chunk.start, l.chunk.end)
	}
	h, err := readHeader(in)
	if l.dictionaryErr = err; err == nil && h.kind != dictionaryPage {
		l.dictionaryErr = errors.New("there is none")
	} else if err == nil {
		l.readDictionary(in, h)
	}
	if l.failed = in.failed; in != l.largeInput {
		in.close()
	}
}
