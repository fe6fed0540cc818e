package text

import "headrace/internal/table"

// Forecast returns what a records.Forecaster does, for a decode that appends its text through s.
func (s *Strings) Forecast(decode func([]byte, *table.Rows) error) func([]byte, int, *table.Rows) error {
	return func(sample []byte, left int, out *table.Rows) error {
		s.sample, s.left = len(sample), left
		return decode(sample, out)
	}
}
