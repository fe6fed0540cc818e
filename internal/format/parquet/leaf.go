package parquet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"headrace/internal/format"
)

// levelStep is how many levels are decoded at once, as a small page can hold billions.
const levelStep = 4096

var errRows = errors.New("a page does not hold the rows that it should")

// leaf reads one column chunk, a page at a time. Its rows count from the start of the row group.
type leaf struct {
	*node
	file  *file
	chunk *chunk
	// row is the next to decode. Only [from, to) are wanted. The group ends before rows.
	row, from, to, rows int64
	// shared means that results point into the values, whose memory is then never used again.
	shared bool
	// brief means that all its rows are decoded at once.
	brief bool
	// plannedRow is where the present call of Next is expected to end, and rowBytes what a row takes in the store.
	plannedRow int64
	rowBytes   average
	// batch is nil between results.
	batch *batch

	in         *input
	page       page
	pageOffset int64
	// pageNumber is the next page's place in the offset index, and levelsSeen counts the levels before it.
	pageNumber int
	levelsSeen int64
	// repsAhead have been decoded from the page, and belong to later rows.
	repsAhead, repsSpace []uint8

	dictionary       *dictionary
	dictionaryBuffer []byte
	dictionaryErr    error
	dictionaryInput  *input
	// largeInput stands at the body of a dictionary that is too large to hold.
	largeInput  *input
	largeHeader header
	// afterDictionary has the pages that are expected to follow it.
	afterDictionary *input

	// Rows before badUntil cannot be read, for the reason in bad.
	badUntil int64
	bad      error
	// failed is an error of the store.
	failed error
	// retired buffers are given back once no batch points into them.
	retired [][]byte
}

// read appends n rows to the batch. It calls fault with the place, among them, of each that is corrupt.
func (l *leaf) read(n int, fault func(row int, err error)) error {
	for l.row < l.from {
		if _, err := l.step(int(min(l.from-l.row, levelStep))); err != nil {
			return err
		}
		l.recycle()
	}
	for start := l.row; l.row < start+int64(n); {
		first := int(l.row - start)
		bad, err := l.step(n - first)
		if err != nil {
			return err
		}
		for row := range bad {
			l.appendBlank(l.batch)
			fault(first+row, l.bad)
		}
	}
	return nil
}

// step moves on by up to n rows, and returns their number if they were corrupt.
func (l *leaf) step(n int) (bad int, err error) {
	if l.batch == nil {
		l.batch = batches.Get().(*batch)
	}
	if l.row < l.badUntil {
		bad = int(min(int64(n), l.badUntil-l.row))
		l.row += int64(bad)
		return bad, nil
	}
	l.aim()
	before := *l.batch
	switch {
	case l.page.values == nil || l.row == l.page.endRow:
		n, err = 0, l.nextPage()
	case l.rep == 0:
		n = int(min(int64(n), l.page.endRow-l.row))
		if l.page.stream != nil {
			n, err = l.readStreamed(n)
		} else if err = l.readLevels(n); err != nil {
			n = 0
		}
	default:
		n, err = l.readLists(n)
	}
	if l.row += int64(n); err == nil {
		return 0, nil
	}
	if n == 0 {
		*l.batch = before
	}
	if l.page.stream != nil {
		l.failed = cmp.Or(l.failed, l.page.stream.in.failed)
	}
	if failed := cmp.Or(l.failed, l.in.failed); failed != nil {
		return 0, failed
	}
	l.bad = format.At(l.file.object, l.pageOffset, corrupt(fmt.Errorf("column %q: %w", l.path, err)))
	if l.badUntil, l.page.values = l.page.endRow, nil; l.badUntil <= l.row {
		l.badUntil = l.rows
	}
	return 0, nil
}

// nextPage passes over dictionaries, and over pages that end before the first row that is wanted.
func (l *leaf) nextPage() error {
	for {
		end := l.page.end
		l.closePage()
		if err := l.in.skipTo(min(max(end, l.in.pos), l.in.end)); err != nil {
			return err
		}
		p := &l.page
		l.pageOffset, p.endRow = l.in.pos, -1
		indexed := l.chunk.pages != nil
		if indexed {
			if l.pageNumber == len(l.chunk.pages) {
				return errRows
			}
			p.end, p.endRow = l.chunk.bounds(l.pageNumber, l.rows)
			l.pageNumber++
		}
		h, err := l.nextHeader()
		if err != nil {
			return err
		}
		if l.levelsSeen += h.values; l.levelsSeen > l.chunk.values {
			return errRows
		}
		if !indexed {
			if p.end = h.end; l.rep == 0 {
				p.endRow = l.row + h.values
			}
		} else if h.end > p.end || l.rep == 0 && p.endRow != l.row+h.values {
			return errRows
		}
		if !isIndexed(h.encoding) && h.values > 0 {
			l.dropDictionary()
		}
		if p.endRow >= 0 && p.endRow <= max(l.from, l.row) {
			l.row = p.endRow
			continue
		}
		p.left = int(h.values)
		return l.decode(h)
	}
}

func (l *leaf) nextHeader() (header, error) {
	for {
		l.pageOffset = l.in.pos
		l.aim()
		h, err := readHeader(l.in)
		if err != nil || h.kind == dataPage || h.kind == dataPageV2 {
			return h, err
		}
		if h.kind == dictionaryPage {
			l.readDictionary(l.in, h)
		}
		if err := cmp.Or(l.in.failed, l.in.skipTo(h.end)); err != nil {
			return h, err
		}
	}
}

// readLevels reads the next n definition levels, and their values.
func (l *leaf) readLevels(n int) (err error) {
	if out := l.batch; l.def > 0 {
		if out.defs, err = appendRuns(out.defs, l.page.defs, n, uint32(l.def)+1); err != nil {
			return err
		}
		n = bytes.Count(out.defs[len(out.defs)-n:], []byte{l.def})
	}
	if n == 0 {
		return nil
	}
	return l.page.values(l.batch, n)
}

// readLists reads from 1 to n rows. A row ends only where the next one starts, which may be pages later.
// With an error, it returns how many rows before it are sound.
func (l *leaf) readLists(n int) (rows int, err error) {
	for start := l.size(); ; {
		p := &l.page
		switch {
		case len(l.repsAhead) > 0:
		case p.left > 0:
			step := min(p.left, levelStep)
			l.repsSpace, err = appendRuns(l.repsSpace[:0], p.reps, step, uint32(l.rep)+1)
			l.repsAhead, p.left = l.repsSpace, p.left-step
		case p.endRow < 0 && l.levelsSeen < l.chunk.values:
			if err = l.nextPage(); err != nil && rows > 1 {
				l.dropLastRow() // it may have run on into that page
				return rows - 1, err
			}
		case l.row+int64(rows) == p.endRow || p.endRow < 0 && l.row+int64(rows) == l.rows:
			return rows, nil
		default:
			err = errRows
		}
		if err != nil {
			return 0, err
		}
		taken := 0
		for _, rep := range l.repsAhead {
			if rep == 0 && rows == n {
				break
			} else if rep == 0 {
				rows++
			} else if rows == 0 {
				return 0, errRows
			}
			taken++
		}
		if p.endRow >= 0 && l.row+int64(rows) > p.endRow {
			return 0, errRows
		}
		l.batch.reps, l.repsAhead = append(l.batch.reps, l.repsAhead[:taken]...), l.repsAhead[taken:]
		if err = cmp.Or(l.readLevels(taken), format.CheckSize("a row", l.size()-start, format.MaxSample)); err != nil {
			return 0, err
		}
		if len(l.repsAhead) > 0 {
			return rows, nil
		}
	}
}

// size is what the batch will take as a result.
func (l *leaf) size() int64 {
	slots := max(len(l.batch.defs), len(l.batch.arrays), len(l.batch.fixed)/max(1, l.width))
	return l.batch.arrayBytes + int64(slots)*l.slotSize()
}

func (l *leaf) closePage() {
	if stream := l.page.stream; stream != nil {
		if stream.in != l.in {
			stream.in.close()
		}
		stream.close()
	}
	l.retire(l.page.buffer)
	l.page, l.repsAhead = page{}, nil
}

func (l *leaf) retire(buffer []byte) {
	if l.batch == nil || len(l.batch.arrays) == 0 {
		giveBack(buffer)
	} else if buffer != nil {
		l.retired = append(l.retired, buffer)
	}
}

// recycle gives up the batch, once it has been copied into a result.
func (l *leaf) recycle() {
	if l.batch != nil {
		l.batch.release()
	}
	giveBack(l.retired...)
	l.batch, l.retired = nil, nil
}

func (l *leaf) close() {
	l.recycle()
	l.closePage()
	l.dropDictionary()
	l.in.close()
	l.dictionaryInput.close()
	l.afterDictionary.close()
}
