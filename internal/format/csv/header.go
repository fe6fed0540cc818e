package csv

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"headrace/internal/format"
	"headrace/internal/format/text"
)

// unnamed, with its position, is the name of a column that has none.
const unnamed = "column_"

// nearTop is how many rows down a header is looked for.
const nearTop = 20

// top is the first rows of a file, with what it takes to judge them.
type top struct {
	*settings
	syntax
	notation
	sample []byte
	rows   []sampleRow
	// linesAbove counts the file's lines before sample.
	linesAbove int
}

func isEmpty(value []byte) bool { return len(bytes.TrimSpace(value)) == 0 }

func (r sampleRow) filled() (n int) {
	for _, value := range r.cells {
		if !isEmpty(value) {
			n++
		}
	}
	return n
}

// linesBefore is the value of skip_rows that makes a row the first.
func (t *top) linesBefore(r sampleRow) int {
	lines := t.linesAbove
	for at := 0; at < r.start; lines++ {
		at += text.LineLength(t.sample[at:])
	}
	return lines
}

func (t *top) excerpt(r sampleRow) string { return text.Excerpt(t.sample[r.start:r.end]) }

// looksLikeNames reports whether a row holds only text.
func (t *top) looksLikeNames(r sampleRow) bool {
	return r.fault == nil && !slices.ContainsFunc(r.cells, func(value []byte) bool { return t.parse(value, nil).kind&^(kindText|undecided) != 0 })
}

// dropComments passes over lines that start with # above a header. One that is as wide as the table may be the header.
func (t *top) dropComments() {
	first := slices.IndexFunc(t.rows, func(r sampleRow) bool { return t.sample[r.start] != '#' })
	if first < 1 {
		return
	}
	width, _ := usualWidth(t.rows[first:])
	isWide := func(r sampleRow) bool { return len(r.cells) == width && (width == 1 || r.filled() > 1) }
	if isWide(t.rows[first]) && t.looksLikeNames(t.rows[first]) && !slices.ContainsFunc(t.rows[:first], isWide) {
		t.rows = t.rows[first:]
	}
}

// dropTitle passes over lines of one cell that a blank line parts from the table.
func (t *top) dropTitle() {
	width, _ := usualWidth(t.rows)
	first := slices.IndexFunc(t.rows, func(r sampleRow) bool { return r.fault != nil || r.filled() != 1 || isEmpty(r.cells[0]) })
	if first < 1 || first+1 >= len(t.rows) {
		return
	}
	parted := func(i int) bool {
		gap := t.sample[t.rows[i-1].end:t.rows[i].start]
		return text.LineLength(gap) < len(gap)
	}
	if len(t.rows[first].cells) == width && t.looksLikeNames(t.rows[first]) && parted(first) && !parted(first+1) {
		t.rows = t.rows[first:]
	}
}

// padHeader gives the header one more, empty name if every row but it ends in a delimiter.
func (t *top) padHeader() {
	width := len(t.rows[0].cells)
	if len(t.rows) > 1 && !slices.ContainsFunc(t.rows[1:], func(r sampleRow) bool {
		return len(r.cells) != width+1 || !isEmpty(r.cells[width])
	}) {
		t.rows[0].cells = append(t.rows[0].cells, nil)
	}
}

// kindsBelow returns the kinds of a column's values, from a row on.
func (t *top) kindsBelow(from, column int) (seen kinds) {
	for _, r := range t.rows[min(from, len(t.rows)):] {
		if len(r.cells) == len(t.rows[0].cells) && seen&kindText == 0 {
			seen |= t.parse(r.cells[column], t.nulls).kind
		}
	}
	return seen
}

// doubtHeader refuses a first row that may not be the names of the columns.
func (t *top) doubtHeader() error {
	header := t.rows[0]
	if width, count := usualWidth(t.rows); width != len(header.cells) && (count > 1 || len(header.cells) == 1) {
		usual := t.rows[slices.IndexFunc(t.rows, func(r sampleRow) bool { return r.fault == nil && len(r.cells) == width })]
		return fmt.Errorf("the first row, %s, has %d cells and most rows have %d: set skip_rows=%d if a title is above the header, "+
			"or else set delimiter (none for one column), names or header=true", t.excerpt(header), len(header.cells), width, t.linesBefore(usual))
	}
	if header.filled() < len(header.cells) {
		for _, r := range t.rows[1:min(len(t.rows), nearTop)] {
			if r.filled() > header.filled() && 3*r.filled() >= 4*header.filled()+2 && t.looksLikeNames(r) {
				return fmt.Errorf("the first row, %s, looks like a title above the header %s: set skip_rows=%d, or header=true if it is the header",
					t.excerpt(header), t.excerpt(r), t.linesBefore(r))
			}
		}
	}
	for i, name := range header.cells {
		if t.parse(name, nil).kind.isNumber() && t.kindsBelow(1, i)&kindText == 0 {
			return t.mayBeData("has numbers", "or data_shape for tensors")
		}
		if len(t.rows) > 1 && i < len(t.rows[1].cells) && namesMedia(name) && namesMedia(t.rows[1].cells[i]) {
			return t.mayBeData("names a file", "and delimiter if that is a space")
		}
	}
	return t.doubtSecondHeader()
}

func (t *top) mayBeData(sign, otherSetting string) error {
	return fmt.Errorf("the first row, %s, %s, so it may be data: set header=false (with names, %s), or header=true if these are the names",
		t.excerpt(t.rows[0]), sign, otherSetting)
}

// namesMedia finds a file's name in a cell. Lists of files, such as those of Kinetics and ImageNet, often have no header.
func namesMedia(cell []byte) bool {
	words := strings.FieldsFunc(string(cell), func(c rune) bool { return unicode.IsSpace(c) || c == '|' })
	return slices.ContainsFunc(words, func(word string) bool { return format.MediaKind(word) != "" || format.PlainExtension(word) == "npy" })
}

// doubtSecondHeader refuses a row of text that lies between the first row and numbers.
func (t *top) doubtSecondHeader() error {
	header := t.rows[0]
	below := 1 + slices.IndexFunc(t.rows[1:], func(r sampleRow) bool { return !t.looksLikeNames(r) })
	if t.skipAfterHeader > 0 || below < 2 || below > nearTop || below+2 > len(t.rows) || len(t.rows[below-1].cells) != len(header.cells) {
		return nil
	}
	r := t.rows[below-1]
	for i, value := range r.cells {
		if _, given := t.types[string(header.cells[i])]; !given && t.parse(value, t.nulls).kind == kindText && t.kindsBelow(below, i).isNumber() {
			return fmt.Errorf("the row %s has text above numbers: set skip_rows=%d if it is the header, skip_after_header=%d if it holds units, "+
				"or header=true if it is data", t.excerpt(r), t.linesBefore(r), t.linesBefore(r)-t.linesBefore(header))
		}
	}
	return nil
}

// columnNames returns a distinct name for each cell of the first row, and how many at the end were empty.
func (t *top) columnNames() (names []string, spare int, err error) {
	first := t.rows[0]
	if len(first.cells) > format.MaxColumns {
		return nil, 0, fmt.Errorf("it has more than the limit of %d columns: set data_shape to read rows as tensors", format.MaxColumns)
	}
	names = make([]string, len(first.cells))
	switch {
	case t.names != nil && len(t.names) != len(names):
		return nil, 0, fmt.Errorf("the setting names has %d names, and the first row, %s, has %d cells", len(t.names), t.excerpt(first), len(names))
	case t.names != nil:
		copy(names, t.names)
	case t.header != "false":
		for i, name := range first.cells {
			if names[i] = string(name); !utf8.Valid(name) {
				return nil, 0, text.ErrEncoding
			}
		}
	}
	for i := len(names) - 1; i > 0 && strings.TrimSpace(names[i]) == "" && isEmpty(first.cells[i]); i-- {
		spare++
	}
	return distinct(names), spare, nil
}

// distinct calls an unnamed column by its position, and numbers the repeats of a name.
func distinct(names []string) []string {
	taken, uses := map[string]bool{}, map[string]int{}
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		taken[names[i]] = true
	}
	for i, name := range names {
		if uses[name]++; name != "" && uses[name] == 1 {
			continue
		}
		if name == "" {
			names[i] = fmt.Sprint(unnamed, i)
		} else {
			names[i] = fmt.Sprintf("%s_%d", name, uses[name])
		}
		for taken[names[i]] {
			names[i] += "_"
		}
		taken[names[i]] = true
	}
	return names
}
