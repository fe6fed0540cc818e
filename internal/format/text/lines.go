package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"headrace/internal/format"
	"headrace/internal/format/records"
)

// Gather calls enough with ever more of the bytes ahead, until it agrees or they are the last.
func Gather(in *records.Input, enough func(data []byte, last bool) bool) error {
	for want := 1; ; {
		data, err := in.Peek(want)
		last := errors.Is(err, io.EOF)
		if enough(data, last) || last {
			return nil
		} else if err != nil {
			return err
		}
		if len(data) > format.MaxSample {
			return fmt.Errorf("a row is longer than the limit of %d GiB", format.MaxSample>>30)
		}
		want = min(2*len(data), format.MaxSample+1)
	}
}

// A row with this many NULs in a run is a hole in the file, and so is an unfinished last row that ends with a few.
var hole, holeAtEnd = make([]byte, 512), make([]byte, 8)

// GatherRow is Gather for one row, whose length cut returns once that is settled.
func GatherRow(in *records.Input, cut func(data []byte) (length int, settled bool)) error {
	var hollow bool
	err := Gather(in, func(data []byte, last bool) bool {
		length, settled := cut(data)
		if settled {
			data = data[:length]
		}
		hollow = bytes.IndexByte(data, 0) >= 0 && (bytes.Contains(data, hole) || last && !settled && bytes.HasSuffix(data, holeAtEnd))
		return settled || hollow
	})
	if hollow {
		return format.ErrZeros
	}
	return err
}

// LineEnd returns the position of the first CR or LF, or else len(data).
func LineEnd(data []byte) int {
	// Windows keep the search for LF short in a file that has none.
	const size = 1 << 10
	for from := 0; from < len(data); from += size {
		window := data[from:min(from+size, len(data))]
		lf := bytes.IndexByte(window, '\n')
		if lf >= 0 {
			window = window[:lf]
		}
		if cr := bytes.IndexByte(window, '\r'); cr >= 0 {
			return from + cr
		} else if lf >= 0 {
			return from + lf
		}
	}
	return len(data)
}

// LineLength is LineEnd, with the line's ending.
func LineLength(data []byte) int {
	end := LineEnd(data)
	if bytes.HasPrefix(data[end:], []byte("\r\n")) {
		return end + 2
	}
	return min(end+1, len(data))
}

// SkipLines consumes n lines, or all that are left.
func SkipLines(in *records.Input, n int) error {
	for range n {
		length := 0
		err := Gather(in, func(data []byte, _ bool) bool {
			length = LineLength(data)
			return length < len(data)
		})
		if err != nil || length == 0 {
			return err
		}
		if err := in.Skip(int64(length)); err != nil {
			return err
		}
	}
	return nil
}

// Start refuses a file that is not text, and consumes a byte-order mark and the lines to skip.
func Start(in *records.Input, skipLines int) error {
	const size = 64
	head, err := in.Peek(size)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	head = head[:min(len(head), size)]
	switch first := head[:min(len(head), LineEnd(head)+2)]; {
	case format.IsPointer(head):
		return format.ErrPointer
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return errors.New("this is a workbook or a zip archive, not text: export or unpack it")
	case len(head) > 0 && format.LeadingZeros(head) == len(head):
		return format.ErrZeros
	case bytes.IndexByte(first, 0) >= 0:
		return fmt.Errorf("it has NUL bytes, so it is binary, or %w", ErrEncoding)
	case bytes.HasPrefix(head, []byte(BOM)):
		if err := in.Skip(int64(len(BOM))); err != nil {
			return err
		}
	}
	return SkipLines(in, skipLines)
}

// Excerpt quotes the start of a value for a message.
func Excerpt(value []byte) string {
	const most = 40
	if len(value) > most {
		return fmt.Sprintf("%q...", bytes.ToValidUTF8(value[:most], nil))
	}
	return fmt.Sprintf("%q", value)
}
