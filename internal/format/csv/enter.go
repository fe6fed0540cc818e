package csv

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format/records"
	"headrace/internal/format/text"
	"headrace/internal/table"
)

// Search implements records.Enterer. A mark is a line that is a whole row, which few lines inside quotes are.
func (d *dialect) Search(extra []byte) *records.Search {
	h, err := habitsOf(extra)
	if err != nil {
		return nil
	}
	s, most, least := h.syntax, len(h.Names), len(h.Names)-h.Spare
	search := records.Lines("\r\n", func(in *records.Input) (bool, error) {
		if err := s.skipBlanks(in); err != nil {
			return false, err
		}
		var line []byte
		err := text.Gather(in, func(data []byte, _ bool) bool {
			line = data[:text.LineEnd(data)]
			return len(line) < len(data)
		})
		var r row
		s.split(line, &r)
		return r.fault == nil && least <= len(r.cells) && len(r.cells) <= most && !hasBareQuote(line, s.Quote), err
	})
	search.Strays = func(row []byte) bool { return bytes.Count(row, []byte{s.Quote})%2 == 1 }
	return search
}

// hasBareQuote tells the last line of a quoted cell from a row: it closes a quote that it did not open.
func hasBareQuote(line []byte, quote byte) bool {
	open := false
	for _, c := range line {
		open = open != (c == quote)
	}
	return open
}

// Doubts implements records.Doubter.
func (s *surveyor) Doubts() bool { return s.row.multiline }

// ForecastDecoder implements records.Forecaster.
func (d *dialect) ForecastDecoder(extra []byte, schema *arrow.Schema) (func([]byte, int, *table.Rows) error, error) {
	decoder, err := d.newDecoder(extra, schema)
	if err != nil {
		return nil, err
	}
	return decoder.strings.Forecast(decoder.row), nil
}

// Search implements records.Enterer. Tensors find their labels by the number of their row, which a range lacks.
func (*tensorDialect) Search([]byte) *records.Search { return nil }

// ForecastDecoder implements records.Forecaster. Tensors have no text to make room for.
func (d *tensorDialect) ForecastDecoder(extra []byte, schema *arrow.Schema) (func([]byte, int, *table.Rows) error, error) {
	decode, err := d.Decoder(extra, schema)
	return new(text.Strings).Forecast(decode), err
}
