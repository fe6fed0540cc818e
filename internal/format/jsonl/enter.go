package jsonl

import (
	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format/records"
	"headrace/internal/table"
)

// Search implements records.Enterer. Only a file with a row on each line can be entered.
func (d *dialect) Search(extra []byte) *records.Search {
	if extra[0] != byLF && extra[0] != byCR {
		return nil
	}
	return records.Lines(string(extra[:1]), func(in *records.Input) (bool, error) {
		_, err := skipSpace(in)
		return true, err
	})
}

// ForecastDecoder implements records.Forecaster.
func (d *dialect) ForecastDecoder(_ []byte, schema *arrow.Schema) (func([]byte, int, *table.Rows) error, error) {
	decoder, err := d.newDecoder(schema)
	if err != nil {
		return nil, err
	}
	return decoder.strings.Forecast(decoder.row), nil
}
