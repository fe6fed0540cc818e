package tar

import (
	"strings"

	"headrace/internal/format/records"
)

// lookback reaches an extension header with up to two blocks of names and records.
const lookback = 3 * blockSize

// Search implements records.Enterer. A mark is a member's first header. Nothing there tells whether the member
// starts a sample, so it leads to the end of that sample.
func (d dialect) Search([]byte) *records.Search {
	// A sample that starts with zeros follows the end of an archive, which may have been a member.
	return &records.Search{Width: blockSize, Lookback: lookback, Pass: passToHeader, Strays: startsWithZeros, Enter: func(in *records.Input) (bool, error) {
		if followsExtension(in.Behind(lookback)) {
			return false, nil
		}
		return true, d.walk(in, nil)
	}}
}

func passToHeader(in *records.Input, data []byte) int {
	at := int(-in.Offset() & (blockSize - 1))
	for at+blockSize <= len(data) && !startsWithHeader(data[at:]) {
		at += blockSize
	}
	return at
}

// followsExtension reports whether the bytes end with a PAX or GNU header that may rename the next member.
func followsExtension(behind []byte) bool {
	for ; len(behind) > blockSize; behind = behind[blockSize:] {
		if strings.IndexByte("xXLK", behind[156]) >= 0 && startsWithHeader(behind) {
			if size, _ := parseNumber(behind[124:136]); blockSize+padded(size) == int64(len(behind)) {
				return true
			}
		}
	}
	return false
}

// Doubts implements records.Doubter: the headers of a tar inside a tar are false marks.
func (s *surveyor) Doubts() bool { return s.nested }
