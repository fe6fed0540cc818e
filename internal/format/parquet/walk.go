package parquet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"
)

const (
	// walkedChunk is the least stored size of a chunk whose pages are worth finding, if it has no offset index.
	walkedChunk = 256 << 10
	// Each header takes a round trip, so a chunk is walked in legs at once. They have shortLeg pages where a glance
	// at one part in glanceShare of a page finds their first header, and else longLeg. A search reads most of a page,
	// on each rank, which pays only up to searchedPage.
	shortLeg, longLeg, glanceShare, searchedPage = 6, 24, 64, 2 << 20
	// pyarrow ends a page at mostPageRows.
	mostPageRows = 20_000
)

// located returns the chunk with its pages, which it finds from their headers where there is no offset index.
// The pages stay unknown if a header makes no sense: the chunk is then read from its start, as far as it is sound.
func (f *file) located(ctx context.Context, leaf *node, c *chunk, rows int64) (*chunk, error) {
	if c.pages != nil || c.end-c.start <= walkedChunk || c.dataPages == 1 {
		return c, nil
	}
	found := *c
	var err error
	found.pages, err = walkedPages.Get(ctx, piece{f.object, extent{c.start, c.end}}, func() ([]location, int64, error) {
		pages, err := walker{f, leaf, c}.walk(ctx, rows)
		return pages, int64(cap(pages)) * int64(unsafe.Sizeof(location{})), err
	})
	found.measurePages()
	return &found, err
}

// walker follows the page headers of a chunk.
type walker struct {
	*file
	leaf  *node
	chunk *chunk
}

// hop is what a header says: where the next one lies, and what its page holds, which is nothing for a dictionary.
type hop struct{ next, rows, levels int64 }

// walk trusts only the chain of headers from the chunk's start. The legs merely spare it their reading.
func (w walker) walk(ctx context.Context, rows int64) (pages []location, err error) {
	known, err := w.legs(ctx, rows)
	if err != nil {
		return nil, err
	}
	in := newInput(ctx, w.object, extent{w.chunk.start, w.chunk.end})
	defer in.close()
	offset, row := w.chunk.start, int64(0)
	for levels := int64(0); levels < w.chunk.values; {
		h, ok := known[offset]
		if !ok {
			if h, ok = w.hop(in, offset, len(pages)); !ok {
				return nil, in.failed
			}
		}
		if h.rows > 0 {
			pages = append(pages, location{offset: offset, firstRow: row, unencoded: -1})
		}
		offset, row, levels = h.next, row+h.rows, levels+h.levels
	}
	if row != rows {
		return nil, nil
	}
	return pages, nil
}

// legs returns the hops from what look like headers, by their offsets.
func (w walker) legs(ctx context.Context, rows int64) (map[int64]hop, error) {
	starts, err := w.legStarts(ctx, rows)
	if len(starts) < 2 || err != nil {
		return nil, err
	}
	legs, ends := make([]map[int64]hop, len(starts)), append(slices.Clone(starts[1:]), w.chunk.end)
	var group errgroup.Group
	for i, offset := range starts {
		legs[i] = map[int64]hop{}
		group.Go(func() error {
			in := newInput(ctx, w.object, extent{offset, w.chunk.end})
			defer in.close()
			for offset < ends[i] {
				h, ok := w.hop(in, offset, len(legs[i]))
				if !ok {
					break
				}
				legs[i][offset], offset = h, h.next
			}
			return in.failed
		})
	}
	err = group.Wait()
	for _, leg := range legs[1:] {
		maps.Copy(legs[0], leg)
	}
	return legs[0], err
}

// legStarts glances at the places where pyarrow's pages would begin if all rows were of one size. At a few of them,
// it searches on.
func (w walker) legStarts(ctx context.Context, rows int64) ([]int64, error) {
	c := w.chunk
	pages, size := cmp.Or(c.dataPages, c.uncompressed/unitBytes+1), c.end-c.start
	count, searches := max(1, min(maxRequests, pages/shortLeg)), min(maxRequests, pages/longLeg)
	pageRows := min(mostPageRows, (max(0, rows-1)/pages/batchRows+1)*batchRows)
	glance := max(2*headerSlack, min(size/pages, searchedPage)/glanceShare)
	starts := slices.Repeat([]int64{c.start}, int(count))
	var group errgroup.Group
	for i := int64(1); i < count; i++ {
		from := max(c.start, c.start+int64(float64(size)*float64(rows/count*i/pageRows*pageRows)/float64(rows))-glance/2)
		to := from + glance/2
		if size/pages <= searchedPage && i*searches/count > (i-1)*searches/count {
			to = from + size/count
		}
		group.Go(func() error {
			in := newInput(ctx, w.object, extent{from, c.end})
			defer in.close()
			if findHeader(in, to, glance, size/pages/4) {
				starts[i] = in.pos
			}
			return in.failed
		})
	}
	err := group.Wait()
	slices.Sort(starts)
	return slices.Compact(starts), err
}

// findHeader moves to the first bytes that make a data page's header. It reads a glance, and up to end a step at a time.
func findHeader(in *input, end, glance, step int64) bool {
	const longest, firstField = 64, 0x15
	for ask := glance; (in.pos < end || len(in.ahead) >= longest) && in.failed == nil; ask = max(step, glance) {
		in.until, in.slack = in.received(), ask
		data, err := in.more(longest)
		if err != nil || len(data) < longest {
			return false
		}
		at := len(data) - 2
		for _, kind := range []byte{dataPage, dataPageV2} {
			if found := bytes.Index(data[:at+2], []byte{firstField, 2 * kind, firstField}); found >= 0 {
				at = found
			}
		}
		if in.consume(at); at < len(data)-2 {
			data, _ = in.peek(longest)
			// Statistics can make a header longer than what was read.
			if h, _, err := parseHeader(data); (err == nil || errors.Is(err, errShort)) && h.values > 0 {
				return true
			}
			in.consume(1)
		}
	}
	return false
}

// hop reads the header at an offset, after so many others.
func (w walker) hop(in *input, offset int64, before int) (hop, bool) {
	if in.skipTo(offset) != nil {
		return hop{}, false
	}
	h, err := readHeader(in)
	if err != nil {
		return hop{}, false
	}
	found := hop{next: h.end}
	if h.kind == dataPage || h.kind == dataPageV2 {
		if found.rows, found.levels = w.rowsOf(in, w.leaf, w.chunk, h), h.values; found.rows <= 0 {
			return hop{}, false
		}
	}
	// Where pages are short, reading through them beats a request for each.
	if in.slack = headerSlack; h.stored < 4*headerSlack && before >= 8 {
		in.slack = walkedChunk
	}
	return found, true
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
