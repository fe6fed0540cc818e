package csv

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"headrace/internal/format/records"
	"headrace/internal/format/text"
)

var errTotals = errors.New("the last row looks like totals, not a sample: set totals=skip to leave it out, or totals=keep")

var totalsWords = [][]byte{[]byte("total"), []byte("totals"), []byte("grand total")}

var rowPool = sync.Pool{New: func() any { return new(row) }}

// Next implements records.Dialect.
func (d *dialect) Next(in *records.Input, extra []byte) error {
	r := rowPool.Get().(*row)
	err := d.next(in, syntaxOf(extra), r, func([]byte) {})
	clear(r.cells[:cap(r.cells)]) // a pooled row must not pin the input
	rowPool.Put(r)
	return err
}

// next cuts a row, shows it to see, and consumes it with the blank lines after it, so that an offset points at a row.
func (d *dialect) next(in *records.Input, s syntax, r *row, see func(raw []byte)) error {
	if err := s.skipBlanks(in); err != nil {
		return err
	}
	var raw []byte
	var totals bool
	err := text.GatherRow(in, func(data []byte) (int, bool) {
		settled := s.split(data, r)
		raw = data[:r.length]
		if totals = d.totals != "keep" && looksLikeTotals(r); totals {
			_, more := s.blanks(data[r.length:])
			totals, settled = !more, settled && more
		}
		return r.length, settled
	})
	switch {
	case err != nil:
		return err
	case totals && d.totals == "skip":
		return io.EOF
	case totals:
		return errTotals
	}
	see(raw)
	if _, err := in.Take(r.length); err != nil {
		return err
	}
	if err := s.skipBlanks(in); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// looksLikeTotals reports whether a row is a word such as Total, and then figures and empty cells.
func looksLikeTotals(r *row) bool {
	if len(r.cells) < 2 || len(r.cells[0].text) > 16 || r.fault != nil {
		return false
	}
	word := bytes.TrimSuffix(r.cells[0].text, []byte(":"))
	return slices.ContainsFunc(totalsWords, func(w []byte) bool { return len(w) == len(word) && bytes.EqualFold(w, word) }) &&
		!slices.ContainsFunc(r.cells[1:], func(c cell) bool { return !isEmpty(c.text) && !bytes.ContainsAny(c.text, "0123456789") })
}

// skipBlanks consumes lines that hold no value. It returns io.EOF if no row follows them.
func (s syntax) skipBlanks(in *records.Input) error {
	for {
		var length int
		var more, ended bool
		err := text.Gather(in, func(data []byte, last bool) bool {
			if length, more = s.blanks(data); last && !more {
				length, ended = len(data), true
			}
			return more || length > 0
		})
		if err == nil {
			err = in.Skip(int64(length))
		}
		if err != nil || more {
			return err
		} else if ended {
			return io.EOF
		}
	}
}
