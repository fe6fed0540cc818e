package parquet

import (
	"context"
	"sort"

	"headrace/internal/format"
)

// location is a data page in an offset index.
type location struct {
	offset, firstRow int64
	// unencoded is the length of its byte arrays, or -1 if the writer did not say.
	unencoded int64
}

// loadIndexes passes over an index that makes no sense, since the pages can be read without it.
func (f *file) loadIndexes(ctx context.Context, end *tail) error {
	size := f.object.Size
	first, total := size, int64(0)
	var indexed []*chunk
	var rows []int64
	for _, g := range f.groups {
		for i := range g.chunks {
			if c := &g.chunks[i]; c.indexStart > 0 && c.indexSize > 0 && c.indexSize <= size-c.indexStart {
				indexed, rows = append(indexed, c), append(rows, g.rows)
				first, total = min(first, c.indexStart), total+c.indexSize
			}
		}
	}
	// Writers put the indexes together, near the footer. Scattered ones would cost more than they save.
	if len(indexed) == 0 || total > size-first || size-first > min(format.MaxMetadata, f.tailSize+4*total+4<<20) {
		return nil
	}
	data, err := end.from(ctx, first)
	if err != nil {
		return err
	}
	f.tailSize = max(f.tailSize, size-first)
	for i, c := range indexed {
		c.pages = c.parseIndex(data[c.indexStart-first:][:c.indexSize], rows[i])
		c.measurePages()
	}
	return nil
}

func (c *chunk) measurePages() {
	for i, page := range c.pages {
		end, _ := c.bounds(i, 0)
		c.longestPage = max(c.longestPage, end-page.offset)
	}
}

func (c *chunk) parseIndex(data []byte, rows int64) []location {
	t := &thrift{data: data, kind: kindStruct}
	var pages []location
	previous, sized := location{offset: c.start - 1, firstRow: -1}, 0
	t.fields(func(id int64) {
		switch id {
		case 1:
			t.each(func() {
				numbers := threeNumbers(t)
				page := location{offset: numbers[0], firstRow: numbers[2], unencoded: -1}
				if page.offset <= previous.offset || page.offset >= c.end || page.firstRow <= previous.firstRow || page.firstRow >= rows {
					t.fail(errMalformed)
				}
				pages, previous = append(pages, page), page
			})
		case 2:
			t.each(func() {
				if size := t.int(); sized < len(pages) && size <= c.unencoded {
					pages[sized].unencoded = size
				}
				sized++
			})
		}
	})
	if t.err != nil || len(pages) == 0 || pages[0].firstRow != 0 {
		return nil
	}
	return pages
}

// extent is bytes [from, to) of an object.
type extent struct{ from, to int64 }

func (e extent) size() int64 { return e.to - e.from }

// pageOf returns the number of the page that holds a row.
func (c *chunk) pageOf(row int64) int {
	return sort.Search(len(c.pages), func(i int) bool { return c.pages[i].firstRow > row }) - 1
}

// bounds returns the byte and the row before which an indexed page ends.
func (c *chunk) bounds(page int, rows int64) (end, endRow int64) {
	if page+1 < len(c.pages) {
		return c.pages[page+1].offset, c.pages[page+1].firstRow
	}
	return c.end, rows
}

// extents returns the bytes that rows [from, to) need. The dictionary is empty unless it lies apart from the data.
func (c *chunk) extents(from, to int64) (dictionary, data extent) {
	if c.pages == nil {
		return extent{}, extent{c.start, c.end}
	}
	first := c.pageOf(from)
	end, _ := c.bounds(c.pageOf(to-1), 0)
	if first == 0 {
		return extent{}, extent{c.start, end}
	}
	// Writers give up on a dictionary for good, so the pages that use it come first.
	if c.dataPages == 0 || int64(first) < c.indexPages {
		dictionary = extent{c.start, c.pages[0].offset}
	}
	return dictionary, extent{c.pages[first].offset, end}
}
