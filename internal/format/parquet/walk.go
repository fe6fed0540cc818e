package parquet

import (
	"context"
	"unsafe"
)

// walkedChunk is the least stored size of a chunk whose pages are worth finding, if it has no offset index.
const walkedChunk = 256 << 10

// located returns the chunk with its pages, which it finds from their headers where there is no offset index.
// The pages stay unknown if a header makes no sense: the chunk is then read from its start, as far as it is sound.
func (f *file) located(ctx context.Context, leaf *node, c *chunk, rows int64) (*chunk, error) {
	if c.pages != nil || c.end-c.start <= walkedChunk || c.dataPages == 1 {
		return c, nil
	}
	found := *c
	var err error
	found.pages, err = walkedPages.Get(ctx, piece{f.object, extent{c.start, c.end}}, func() ([]location, int64, error) {
		in := newInput(ctx, f.object, extent{c.start, c.end})
		defer in.close()
		pages := f.walk(in, leaf, c, rows)
		return pages, int64(cap(pages)) * int64(unsafe.Sizeof(location{})), in.failed
	})
	found.measurePages()
	return &found, err
}

func (f *file) walk(in *input, leaf *node, c *chunk, rows int64) (pages []location) {
	row := int64(0)
	for levels := int64(0); levels < c.values; {
		offset := in.pos
		h, err := readHeader(in)
		if err != nil {
			return nil
		}
		if h.kind == dataPage || h.kind == dataPageV2 {
			count := f.rowsOf(in, leaf, c, h)
			if count <= 0 {
				return nil
			}
			pages = append(pages, location{offset: offset, firstRow: row, unencoded: -1})
			row, levels = row+count, levels+h.values
		}
		// Where pages are short, reading through them beats a request for each.
		if in.slack = headerSlack; h.stored < 4*headerSlack && len(pages) > 8 {
			in.slack = walkedChunk
		}
		if in.skipTo(h.end) != nil {
			return nil
		}
	}
	if row != rows {
		return nil
	}
	return pages
}

// rowsOf counts the rows of the page at whose body the input stands. It returns zero if that takes the whole page,
// or if the page starts within a row.
func (f *file) rowsOf(in *input, leaf *node, c *chunk, h header) int64 {
	if leaf.rep == 0 {
		return h.values
	} else if h.kind == dataPageV2 {
		return h.rows
	}
	if _, streams := f.streamsPast(leaf, c); !streams || !h.hasRuns(leaf) || h.size > c.largestPage(h.stored) {
		return 0
	}
	w, _, reps, _, err := openPage(in, h, leaf, c.codec, func(buffer []byte) { giveBack(buffer) })
	if w != nil {
		defer w.close()
	}
	if err != nil {
		return 0
	}
	if first, err := countLevel(reps, 1, 0, leaf.rep); err != nil || first == 0 {
		return 0
	}
	others, err := countLevel(reps, h.values-1, 0, leaf.rep)
	if err != nil {
		return 0
	}
	return 1 + others
}
