package jsonl

import (
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/records"
	"headrace/internal/format/text"
	"headrace/internal/table"
)

// sparseColumns is how many more columns than its widest row a shard may have.
const sparseColumns = 4096

var errKeysAreData = errors.New("the rows have too many different keys for each to be a column: " + wholeValues)

type surveyor struct {
	scanner
	dialect *dialect
	framing byte
	root    shape
	widest  int
	// rows counts the sound rows, and filled holds the columns in which the current one has a value.
	rows   int
	filled []*shape
	// checked means that the current row is known to be sound.
	checked bool
}

// Surveyor implements records.Dialect.
func (d *dialect) Surveyor(extra []byte) records.Surveyor {
	s := &surveyor{dialect: d, framing: extra[0], root: shape{kind: kindStruct}}
	if s.replaceSurrogates = d.replaceSurrogates; d.column != "" {
		s.root.add(&shape{name: d.column})
	}
	return s
}

func (s *surveyor) Survey(in *records.Input) error {
	if err := next(in, s.framing, s.row); err != nil {
		return err
	}
	if len(s.root.fields) > min(s.widest+sparseColumns, format.MaxColumns) {
		return errKeysAreData
	}
	return nil
}

// row drops errors: a broken row is a fault when it is read.
func (s *surveyor) row(row []byte) {
	s.startRow(row)
	s.checked, s.filled = false, s.filled[:0]
	if s.dialect.column != "" {
		_ = s.value(s.root.fields[0], 0)
	} else if s.peek() == '{' && s.cells() == nil {
		s.rows++
		for _, column := range s.filled {
			column.filled++
		}
	}
}

// checkRow comes before any change, so that a broken row never changes a column. Most rows change nothing.
func (s *surveyor) checkRow() error {
	if s.checked {
		return nil
	}
	whole := scanner{data: s.data}
	if err := whole.check(0); err != nil {
		return err
	}
	s.checked = true
	return whole.endRow()
}

func (s *surveyor) note(place *shape, k kind, wide bool) error {
	if place.covers(k, wide) {
		return nil
	}
	err := s.checkRow()
	if err == nil {
		place.widen(k, wide)
	}
	return err
}

func (s *surveyor) value(place *shape, depth int) (err error) {
	switch s.peek() {
	case '"':
		err = s.note(place, kindString, false)
	case 't', 'f':
		err = s.note(place, kindBool, false)
	case 'n':
	case '[':
		if err = s.note(place, kindList, false); err == nil && place.kind == kindList {
			return s.list(place, depth)
		}
	case '{':
		if err = s.note(place, kindStruct, false); err == nil && place.kind == kindStruct {
			return s.object(place, depth)
		}
	default:
		k, n, err := s.number()
		if err != nil {
			return err
		}
		return s.note(place, k, text.IsWide(n))
	}
	if err != nil {
		return err
	}
	return s.skip(depth)
}

func (s *surveyor) list(place *shape, depth int) error {
	more, err := s.enter(']', depth)
	for ; more; more, err = s.more(']') {
		if err := s.value(place.element, depth+1); err != nil {
			return err
		}
	}
	return err
}

// object takes the keys of a place's first object, and gives the place up at one that has others.
func (s *surveyor) object(place *shape, depth int) error {
	start, first, count := s.at, len(place.fields) == 0, 0
	more, err := s.enter('}', depth)
	for ; more; more, err = s.more('}') {
		i, name, err := s.member(place, count)
		if err != nil {
			return err
		} else if first && i < 0 && count < maxFields {
			i = place.add(&shape{name: string(name), nested: true})
		}
		if i != count {
			break
		}
		if err := s.value(place.fields[i], depth+1); err != nil {
			return err
		}
		count++
	}
	if err != nil || !more && count > 0 && count == len(place.fields) {
		return err
	}
	if err := s.note(place, kindJSON, false); err != nil {
		return err
	}
	s.at = start
	return s.skip(depth)
}

func (s *surveyor) cells() error {
	guess, count := 0, 0
	more, err := s.enter('}', 0)
	for ; more; more, err = s.more('}') {
		i, name, err := s.member(&s.root, guess)
		if err == nil && i < 0 {
			if err = s.checkRow(); err == nil && len(s.root.fields) <= format.MaxColumns {
				i = s.root.add(&shape{name: string(name)})
			}
		}
		if err == nil && i < 0 {
			err = s.skip(1)
		} else if err == nil {
			if s.peek() != 'n' {
				s.filled = append(s.filled, s.root.fields[i])
			}
			err = s.value(s.root.fields[i], 1)
		}
		if err != nil {
			return err
		}
		guess, count = i+1, count+1
	}
	s.widest = max(s.widest, count)
	return err
}

func (s *surveyor) Schema() (*arrow.Schema, error) {
	var fields []arrow.Field
	for _, column := range s.root.fields {
		field, given := s.dialect.types[column.name]
		if !given {
			field = column.column()
		}
		fields = append(fields, table.WithNulls(field, column.filled < s.rows))
	}
	// A given column that the start of the data lacks may still come later.
	for _, name := range slices.Sorted(maps.Keys(s.dialect.types)) {
		if s.root.find([]byte(name)) < 0 {
			fields = append(fields, s.dialect.types[name])
		}
	}
	return arrow.NewSchema(fields, nil), nil
}
