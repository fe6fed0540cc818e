package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"headrace/internal/format/text"
)

// ambiguous is a number that may be near one or near a thousand.
var ambiguous = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)

// noList is a number with a decimal comma that no list of ids, such as 8,20, looks like.
var noList = regexp.MustCompile(`^[-\x{2212}].*,|,0\d|\d[^\d,]\d{3},`)

// notations are in order of preference.
var notations = []notation{{'.', 0}, {',', 0}, {'.', ','}, {',', '.'}, {',', ' '}, {'.', ' '}, {'.', '\''}}

// findNotation picks the notation under which most columns are numbers. Decimal commas are usual only between semicolons.
func (s *settings) findNotation(rows []sampleRow, delimiter byte) (notation, error) {
	columns, decimal := s.markedColumns(rows), s.decimal
	if delimiter != ';' {
		decimal = cmp.Or(decimal, '.')
	}
	best, most := s.likeliest(columns, decimal)
	if delimiter == ',' || s.decimal != 0 || most > 0 {
		return best, nil
	} else if delimiter != ';' {
		return s.commasOrLists(columns, len(rows)-1, best)
	}
	for _, column := range columns {
		if !slices.ContainsFunc(column, func(value []byte) bool { return !ambiguous.Match(value) }) {
			return best, fmt.Errorf("%s may have a decimal mark or a mark of thousands: set decimal=point or decimal=comma, "+
				"and thousands= if digits are grouped", text.Excerpt(column[0]))
		}
	}
	return best, nil
}

// likeliest also counts the columns that are numbers. A decimal of 0 leaves that mark open.
func (s *settings) likeliest(columns [][][]byte, decimal byte) (best notation, most int) {
	best = notation{Decimal: cmp.Or(decimal, '.'), Thousands: s.thousands}
	for _, candidate := range notations {
		candidate.Thousands = cmp.Or(s.thousands, candidate.Thousands)
		if decimal != 0 && candidate.Decimal != decimal {
			continue
		}
		if count := s.countNumeric(columns, candidate); count > most {
			best, most = candidate, count
		}
	}
	return best, most
}

// commasOrLists judges the likes of "8,20" between tabs, where they are as often lists. Rare ones among integers are.
func (s *settings) commasOrLists(columns [][][]byte, rows int, plain notation) (_ notation, doubt error) {
	commas, _ := s.likeliest(columns, ',')
	for i, column := range columns {
		switch {
		case s.countNumeric(columns[i:i+1], commas) == 0:
		case slices.ContainsFunc(column, noList.Match):
			return commas, nil
		case 2*len(column) > max(2, rows):
			doubt = fmt.Errorf("%s may be a number or a list: set decimal=comma, or decimal=point to keep it as text", text.Excerpt(column[0]))
		}
	}
	return plain, doubt
}

// markedColumns returns, for each column, those values below the first row whose meaning depends on the notation.
func (s *settings) markedColumns(rows []sampleRow) (columns [][][]byte) {
	for i := range rows[0].cells {
		var marked [][]byte
		for _, r := range rows[min(1, len(rows)-1):] {
			if i >= len(r.cells) {
				continue
			}
			if value := bytes.TrimSpace(r.cells[i]); bytes.ContainsAny(value, "., '’\u00a0\u202f") {
				marked = append(marked, value)
			}
		}
		if len(marked) > 0 {
			columns = append(columns, marked)
		}
	}
	return columns
}

// countNumeric counts the columns that are numbers in a notation, and is 0 unless some value proves the notation.
func (s *settings) countNumeric(columns [][][]byte, n notation) (count int) {
	proven := false
	for _, column := range columns {
		if slices.ContainsFunc(column, func(value []byte) bool { return n.parse(value, s.nulls).kind == kindText }) {
			continue
		}
		count++
		proven = proven || slices.ContainsFunc(column, func(value []byte) bool {
			return bytes.IndexByte(value, n.Decimal) >= 0 && !ambiguous.Match(value)
		})
	}
	if !proven {
		return 0
	}
	return count
}
