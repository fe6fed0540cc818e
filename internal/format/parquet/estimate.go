package parquet

import (
	"cmp"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

// The figures of Units are hashed into saved states, so these and the rules below must never change.
// What a stream really holds is in hold.go.
const (
	unitExtent = 1 << 20
	unitInput  = 32 << 10
	unitWindow = 256 << 10
	largePage  = 4 << 20
)

func (f *file) streamable(leaf *node, c *chunk) bool {
	return leaf.width == 0 && leaf.rep == 0 &&
		(c.codec == codecNone || c.codec == codecZstd || c.codec == codecSnappy && f.nearSnappy)
}

// slotSize is what a leaf's value takes in a result, beside the bytes of an array.
func (n *node) slotSize() int64 {
	if fixed, ok := n.dataType.(arrow.FixedWidthDataType); ok {
		return int64(max(1, fixed.Bytes()))
	}
	if n.rep == 0 && !isText(n.dataType) {
		return 24 // a blob's slice
	}
	return 8
}

// expand estimates what some of the chunk's stored bytes take once decompressed.
func (c *chunk) expand(stored int64) int64 {
	return int64(float64(stored) * float64(c.uncompressed) / float64(max(1, c.end-c.start)))
}

// dictionarySize is zero where the footer does not say where the dictionary ends.
func (c *chunk) dictionarySize() int64 { return c.expand(min(c.dataStart, c.end) - c.start) }

// pageSize estimates the largest data page, or returns zero where the footer does not tell.
func (c *chunk) pageSize() int64 {
	data := c.uncompressed - c.dictionarySize()
	if c.pages != nil {
		return c.expand(c.longestPage)
	}
	pages := c.dataPages
	if pages > c.indexPages {
		pages -= c.indexPages // they are small beside the others
	}
	if pages <= 0 {
		return 0
	}
	// Pages differ, and the last is part full.
	return min(data, data/(2*pages-1)*9/4+1)
}

// estimator sizes a file's chunks. Where the footer leaves much open, it looks at one page header of the leaf.
type estimator struct {
	*file
	first []*header
	// zstdWindow is that of the leaf's first page, or zero.
	zstdWindow []int64
}

func newEstimator(ctx context.Context, f *file) (*estimator, error) {
	e := &estimator{file: f, first: make([]*header, len(f.leaves)), zstdWindow: make([]int64, len(f.leaves))}
	var requests errgroup.Group
	requests.SetLimit(maxRequests)
	for i, leaf := range f.leaves {
		var largest *chunk
		for _, g := range f.groups {
			if c := &g.chunks[i]; e.isOpen(leaf, c) && (largest == nil || c.uncompressed > largest.uncompressed) {
				largest = c
			}
		}
		if largest == nil {
			continue
		}
		requests.Go(func() error {
			data, err := f.object.Bytes(ctx, largest.start, 12<<10) // statistics can make a header long
			if h, length, malformed := parseHeader(data); malformed == nil {
				e.first[i] = &h
				var frame zstd.Header
				if frame.Decode(data[min(len(data), length+int(h.repSize+h.defSize)):]) == nil && h.size > largePage {
					e.zstdWindow[i] = int64(min(frame.WindowSize, maxZstdWindow))
				}
			}
			return err
		})
	}
	return e, requests.Wait()
}

func (e *estimator) isOpen(leaf *node, c *chunk) bool {
	const little = 256 << 10
	return leaf.width == 0 && c.hasDictionary && c.unencoded < 0 && float64(c.values)*float64(c.uncompressed) > little ||
		c.pageSize() == 0 && c.uncompressed > unitExtent ||
		e.streamable(leaf, c) && max(c.pageSize(), c.dictionarySize()) > largePage
}

// arrayBytes estimates the length of all byte arrays in a chunk.
func (e *estimator) arrayBytes(leaf *node, c *chunk) int64 {
	switch h := e.first[leaf.firstLeaf]; {
	case leaf.width > 0:
		return 0
	case c.unencoded >= 0:
		return c.unencoded
	case h != nil && h.kind == dictionaryPage && h.values > 0:
		return max(c.uncompressed, int64(min(float64(c.values)*float64(h.size/h.values-4), 1<<48)))
	}
	return c.uncompressed
}

// decoded estimates what a chunk takes as results.
func (e *estimator) decoded(leaf *node, c *chunk, rows int64) int64 {
	values := int64(min(float64(c.values)*float64(leaf.slotSize()), 1<<48))
	return e.arrayBytes(leaf, c) + values + 4*rows*int64(leaf.rep)
}

// hold estimates the memory of a leaf that reads rows [from, to).
func (e *estimator) hold(leaf *node, c *chunk, from, to int64) int64 {
	const state = 2 << 10
	hold := int64(state)
	apart, data := c.extents(from, to)
	for _, part := range []extent{apart, data} {
		if part.size() <= unitExtent {
			hold += part.size()
		} else {
			hold += unitInput
		}
	}
	if c.codec == codecNone && max(apart.size(), data.size()) <= unitExtent {
		return hold
	}
	return hold + e.holdPages(leaf, c, data.from == c.start, apart.size() > 0)
}

func (e *estimator) holdPages(leaf *node, c *chunk, fromStart, dictionaryApart bool) int64 {
	h := e.first[leaf.firstLeaf]
	dictionary, page := c.dictionarySize(), c.pageSize()
	if dictionary == 0 && h != nil && h.kind == dictionaryPage {
		dictionary = min(h.size, c.uncompressed)
	}
	if page == 0 {
		if page = c.uncompressed - dictionary; h != nil && h.kind != dictionaryPage {
			page = min(page, h.size*5/4)
		}
	}
	if !fromStart && !dictionaryApart {
		dictionary = 0
	}
	streams := e.streamable(leaf, c) && h != nil && !h.hasCRC
	window := int64(unitWindow + unitInput)
	if c.codec == codecZstd {
		const decoder = 1 << 20
		window = cmp.Or(e.zstdWindow[leaf.firstLeaf], 8<<20) + decoder
	}
	// A large page that is read whole lies beside its stored bytes for a while. Small ones share those buffers.
	whole := func(size int64) int64 {
		if size <= largePage || c.codec == codecNone {
			return size
		}
		return size + min(size, c.end-c.start)
	}
	if streams && dictionary > largePage && c.indexPages == 1 {
		repeated := max(0, e.arrayBytes(leaf, c)-c.uncompressed)
		dictionary = min(dictionary, window+repeated)
	} else {
		dictionary = whole(dictionary)
	}
	if streams && page > largePage && (h.kind == dictionaryPage || h.encoding == plain) {
		page = window
	} else {
		page = whole(page)
	}
	if c.dataPages > c.indexPages {
		return max(dictionary, page) // the dictionary is dropped at the first page that does without it
	}
	return dictionary + page
}
