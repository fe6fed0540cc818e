package parquet

import (
	"fmt"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/store"
)

// openGroup readies the columns for the rows of the next row group, of which about rows are asked for now.
func (s *stream) openGroup(rows int, bytes int64) error {
	g := &s.file.groups[s.file.groupOf(s.row)]
	s.groupEnd = min(s.end, g.first+g.rows)
	from, to := s.row-g.first, s.groupEnd-g.first
	if err := s.findLeaves(g, from, to); err != nil {
		return err
	}
	fetch := &fetcher{ctx: s.ctx, object: s.file.object, partial: to-from < g.rows}
	sizes, limits := int64(0), make([]int64, len(s.columns))
	for i, c := range s.columns {
		size := int64(0)
		for _, l := range c.leaves {
			size += l.chunk.share(l.node, to-from, g.rows)
		}
		brief := size <= briefColumn
		for j, l := range c.leaves {
			l.shared, l.brief = j == c.blob && !brief, brief
			if l.locate(fetch, brief); brief {
				l.plannedRow, limits[i] = to, 2*size+smallExtent
			}
		}
		sizes += size
	}
	s.rowBytes = newAverage(sizes, to-from)
	s.begin(rows, bytes)
	if err := fetch.start(s.leaves()); err != nil {
		return err
	}
	for i, c := range s.columns {
		if limits[i] > 0 {
			if err := c.readAhead(int(to-from), limits[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// findLeaves gives each column its leaves, with the places of their pages if some may be passed over.
func (s *stream) findLeaves(g *group, from, to int64) error {
	var walks errgroup.Group
	walks.SetLimit(maxRequests)
	for _, c := range s.columns {
		for _, n := range c.sources {
			l := &leaf{node: n, file: s.file, chunk: &g.chunks[n.firstLeaf], from: from, to: to, rows: g.rows}
			c.leaves = append(c.leaves, l)
			walks.Go(func() (err error) {
				if err := checkCodec(l.chunk.codec); err != nil {
					return format.At(s.file.object, l.chunk.start, fmt.Errorf("column %q: %w", n.path, err))
				}
				// From the start, a walk only serves to share short chunks' pages, and to see where a list ends.
				if to-from < g.rows && (from > 0 || n.rep > 0 || l.chunk.end-l.chunk.start <= sharedExtent) && !store.Whole(s.file.object.Store) {
					l.chunk, err = s.file.located(s.ctx, n, l.chunk, g.rows)
				}
				return err
			})
		}
	}
	return walks.Wait()
}

// locate gives the leaf its inputs.
func (l *leaf) locate(fetch *fetcher, brief bool) {
	c := l.chunk
	dictionary, data := c.extents(l.from, l.to)
	if l.in = fetch.add(data, brief); dictionary.size() > 0 {
		l.dictionaryInput = fetch.add(dictionary, brief)
	}
	if c.pages != nil {
		l.pageNumber = c.pageOf(l.from)
		l.row = c.pages[l.pageNumber].firstRow
	}
	l.rowBytes = newAverage(c.end-c.start, l.rows)
	if !l.in.loaded && data.from == c.start && l.file.streamsDictionary(l.node, c) && c.dictionarySize() > streamedPage && c.dataStart < data.to {
		l.in.pause, l.afterDictionary = c.dataStart, fetch.add(extent{c.dataStart, data.to}, false)
	}
}

func (s *stream) closeGroup() {
	for _, c := range s.columns {
		c.closeLeaves()
		c.ahead = nil
	}
}
