package csv

import (
	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format/records"
	"headrace/internal/table"
)

type surveyor struct {
	habits
	dialect *dialect
	err     error
	row     row
	seen    []kinds
	// filled counts each column's values, in so many rows.
	filled []int
	rows   int
}

// Surveyor implements records.Dialect.
func (d *dialect) Surveyor(extra []byte) records.Surveyor {
	h, err := habitsOf(extra)
	return &surveyor{habits: h, dialect: d, err: err, seen: make([]kinds, len(h.Names)), filled: make([]int, len(h.Names))}
}

func (s *surveyor) Survey(in *records.Input) error {
	return s.dialect.next(in, s.syntax, &s.row, s.note)
}

func (s *surveyor) note(raw []byte) {
	if s.dialect.checkRow(&s.habits, &s.row, raw) != nil {
		return
	}
	s.rows++
	for i, c := range s.row.cells {
		if s.seen[i]&kindText == 0 {
			if kind := s.parse(c.text, s.dialect.nulls).kind; kind != 0 {
				s.seen[i], s.filled[i] = s.seen[i]|kind, s.filled[i]+1
			}
		}
	}
}

func (s *surveyor) Schema() (*arrow.Schema, error) {
	var fields []arrow.Field
	for i, name := range s.Names {
		if field, given := s.dialect.types[name]; given {
			fields = append(fields, table.WithNulls(field, s.seen[i]&kindText == 0 && s.filled[i] < s.rows))
		} else if s.seen[i] != 0 || i < len(s.Names)-s.Spare {
			fields = append(fields, table.WithNulls(s.seen[i].field(name), s.filled[i] < s.rows))
		}
	}
	return arrow.NewSchema(fields, nil), s.err
}
