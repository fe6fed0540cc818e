package recordio

import "headrace/internal/format/records"

// Search implements records.Enterer. A writer lets the magic lie at a multiple of 4 only where a part starts.
func (dialect) Search(extra []byte) *records.Search {
	return &records.Search{Width: partHeader, Lookback: metadataSize, Pass: passToRecord, Enter: func(in *records.Input) (bool, error) {
		// Metadata belongs to the sample that follows it.
		return !pictures(extra) || !isMetadata(in.Behind(metadataSize)), nil
	}}
}

func passToRecord(in *records.Input, data []byte) int {
	at := int(-in.Offset() & 3)
	for at+partHeader <= len(data) && (data[at] != magic[0] || !startsRecord(data[at:])) {
		at += 4
	}
	return at
}
