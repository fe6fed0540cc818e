package tfrecord

import (
	"bytes"

	"headrace/internal/format/records"
)

// Search implements records.Enterer. A mark is a record with both checksums right: in terabytes of numbers,
// one alone would match by chance.
func (*dialect) Search([]byte) *records.Search {
	return &records.Search{Width: headerSize, Pass: passToRecord, Enter: func(in *records.Input) (bool, error) {
		size, err := recordSize(in)
		if err != nil || in.Offset()+int64(size) > in.Shard().Object.Size {
			return false, err
		}
		data, err := in.Peek(size)
		if err == nil {
			_, err = payloadOf(data[:size])
		}
		return true, err
	}}
}

func passToRecord(_ *records.Input, data []byte) int {
	const high = 5 // from this byte on, every length is zeros
	positions := len(data) - headerSize + 1
	for at := 0; at < positions; at++ {
		step := bytes.Index(data[at+high:positions+7], []byte{0, 0, 0})
		if step < 0 {
			break
		} else if at += step; startsRecord(data[at:]) {
			return at
		}
	}
	return positions
}
