package index

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/format"
)

const (
	// An index of up to smallIndex bytes stays in memory whole, so it is read pagesTogether at a time.
	smallIndex, pagesTogether = 32 << 20, 32
	// cachedReads is 16 MB of single pages for small samples, and 32 MB for large ones. Each takes readOverhead more.
	cachedReads, readOverhead = 4096, 256
	// A shuffle seldom meets a page of a huge index again, so only those in use are kept.
	hugeIndex, cachedReadsOfHuge = 16 * smallIndex, 512
)

type pageKey struct {
	record *record
	first  int64
}

// cachedPages is locked while it loads, so that lanes which need it at once share one request.
type cachedPages struct {
	sync.Mutex
	data []byte
}

// newPageCache runs at the first lookup, when the index's size is known.
func (x *Index) newPageCache() *lru.Cache[pageKey, *cachedPages] {
	reads := cachedReads
	if x.pagesSize > hugeIndex {
		reads = cachedReadsOfHuge
	} else if x.pagesSize+int64(len(x.records))*readOverhead <= smallIndex {
		reads += len(x.records)
	}
	cache, _ := lru.New[pageKey, *cachedPages](reads) // fails only for a size under 1
	return cache
}

// HasOffsets reports whether Locate serves the shard.
func (x *Index) HasOffsets(shard *format.Shard) bool {
	r := x.records[shard]
	return r != nil && r.width > 0
}

// Locate implements format.Locator for the shards whose scan gave offsets.
func (x *Index) Locate(ctx context.Context, shard *format.Shard, from, to int64) ([]int64, error) {
	r := x.records[shard]
	offsets := make([]int64, 0, to-from+1)
	for first, end := from/pageSamples, (to+pageSamples-1)/pageSamples; first < end; first += pagesTogether {
		pages, err := x.pagesOf(ctx, r, first, min(end, first+pagesTogether))
		if err != nil {
			return nil, err
		}
		for i, page := range pages {
			row := (first + int64(i)) * pageSamples
			offsets = r.appendOffsets(offsets, page, from-row, min(to-row, pageSamples))
		}
	}
	return offsets, nil
}

// pagesOf returns pages [from, to) of a record, in one request at most.
func (x *Index) pagesOf(ctx context.Context, r *record, from, to int64) (pages [][]byte, err error) {
	if r.folder == nil {
		for number := from; number < to; number++ {
			pages = append(pages, r.bytes[r.size-r.pagesSize()+r.pageStart(number):])
		}
		return pages, nil
	}
	together := int64(1)
	if x.pagesSize <= smallIndex {
		together = pagesTogether
	}
	first := from / together * together
	var reads []*cachedPages
	for number := first; number < to; number += together {
		read := x.cached(pageKey{r, number})
		read.Lock() // in rising order, so that no two wait for each other
		defer read.Unlock()
		reads = append(reads, read)
	}
	if err := r.fill(ctx, reads, first, together); err != nil {
		return nil, err
	}
	for number := from; number < to; number++ {
		pages = append(pages, reads[(number-first)/together].data[r.pageStart(number%together):])
	}
	return pages, nil
}

func (x *Index) cached(key pageKey) *cachedPages {
	read, ok := x.pages().Get(key)
	if !ok {
		read = &cachedPages{}
		if earlier, raced, _ := x.pages().PeekOrAdd(key, read); raced {
			return earlier
		}
	}
	return read
}

// fill loads those that are empty of some adjacent reads, which have so many pages each, from page first on.
func (r *record) fill(ctx context.Context, reads []*cachedPages, first, together int64) error {
	for len(reads) > 0 && reads[0].data != nil {
		reads, first = reads[1:], first+together
	}
	for len(reads) > 0 && reads[len(reads)-1].data != nil {
		reads = reads[:len(reads)-1]
	}
	if len(reads) == 0 {
		return nil
	}
	data, err := r.readPages(ctx, first, first+int64(len(reads))*together)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(data, int(r.pageStart(together))) {
		if len(part) < len(data) {
			part = bytes.Clone(part) // so that it pins no other
		}
		reads[0].data, reads = part, reads[1:]
	}
	return nil
}

func (r *record) readPages(ctx context.Context, from, to int64) ([]byte, error) {
	object := r.object()
	data, offset := make([]byte, r.pageStart(to)-r.pageStart(from)), r.size-r.pagesSize()+r.pageStart(from)
	if err := object.ReadAt(ctx, data, offset); err != nil {
		return nil, fmt.Errorf("cannot read the index (if it was deleted, run `headrace index` again): %w", err)
	}
	for page := range slices.Chunk(data, int(r.pageStart(1))) {
		if end := len(page) - 4; crc32.Checksum(page[:end], castagnoli) != binary.LittleEndian.Uint32(page[end:]) {
			return nil, fmt.Errorf("%s: the index is damaged: delete this file and run `headrace index` again", object.URL())
		}
	}
	return data, nil
}
