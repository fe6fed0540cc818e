package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"headrace/internal/format/records"
	"headrace/internal/format/text"
)

// A shard's Extra is a byte that says how its rows are framed, and then scanVersion. For lines, the first is the byte that ends one.
const (
	byLF    = '\n'
	byCR    = '\r'
	byValue = '{'
	byArray = '['
)

const wholeValues = "set column=NAME to read each value whole, as one column"

// Begin implements records.Dialect.
func (d *dialect) Begin(in *records.Input) ([]byte, error) {
	if err := text.Start(in, d.skipRows); err != nil {
		return nil, err
	}
	first, err := skipSpace(in)
	if errors.Is(err, io.EOF) {
		return []byte{byLF, scanVersion}, nil
	} else if err != nil {
		return nil, err
	}
	if first == '[' && d.column == "" {
		return []byte{byArray, scanVersion}, enterArray(in)
	}
	var framing byte
	var refusal error
	err = text.Gather(in, func(data []byte, last bool) bool {
		if first != '{' && d.column == "" {
			end := text.LineEnd(data)
			refusal = notObjects(data[:end])
			return end < len(data) || end > 4<<10
		}
		framing = framingOf(data, last)
		return framing != 0
	})
	return []byte{framing, scanVersion}, errors.Join(err, refusal)
}

func notObjects(line []byte) error {
	if len(line) < 4<<10 && !utf8.Valid(line) {
		return text.ErrEncoding
	}
	return fmt.Errorf("it starts with %s, not with a JSON object: set skip_rows=N to pass over lines above the data, or %s",
		text.Excerpt(line), wholeValues)
}

// framingOf judges by the first value, and returns 0 if it needs more data.
func framingOf(data []byte, last bool) byte {
	s := scanner{data: data}
	err := s.skip(0)
	end := text.LineEnd(data)
	switch {
	case !last && (errors.Is(err, errEnd) || end+1 >= len(data) && err != nil):
		return 0
	case err == nil && (s.at > end || s.peek() == '{' && s.at < end):
		return byValue
	case err != nil && len(bytes.TrimSpace(data[:end])) == 1:
		return byValue // a bracket alone starts indented JSON, even if that is broken further on
	case !last && end+2 >= len(data):
		return 0
	case end+1 < len(data) && data[end] == '\r' && !bytes.Contains(data[end:min(end+3, len(data))], []byte("\n")):
		return byCR
	}
	return byLF
}

func enterArray(in *records.Input) error {
	if err := in.Skip(1); err != nil {
		return err
	}
	first, err := skipSpace(in)
	if errors.Is(err, io.EOF) {
		return records.ErrTruncated
	} else if err == nil && first != '{' && first != ']' {
		return errors.New("it starts with an array of values that are not objects: " + wholeValues)
	}
	return err
}

// skipSpace consumes white space, and returns the byte that follows it.
func skipSpace(in *records.Input) (byte, error) {
	for {
		data, err := in.Peek(1)
		if len(data) == 0 {
			return 0, err
		} else if !isSpace(data[0]) {
			return data[0], nil
		}
		s := scanner{data: data}
		s.peek()
		if err := in.Skip(int64(s.at)); err != nil {
			return 0, err
		}
	}
}

// Next implements records.Dialect.
func (d *dialect) Next(in *records.Input, extra []byte) error {
	return next(in, extra[0], func([]byte) {})
}

// next shows a row to see, and consumes it with all that precedes the next, so that an offset points at a row.
func next(in *records.Input, framing byte, see func(row []byte)) error {
	first, err := skipSpace(in)
	if errors.Is(err, io.EOF) && framing == byArray {
		return records.ErrTruncated
	} else if err != nil {
		return err
	}
	if framing == byArray && first == ']' {
		return leaveArray(in)
	}
	var row []byte
	if framing == byLF || framing == byCR {
		row, err = peekLine(in, framing)
	} else {
		row, err = peekValue(in)
	}
	if err != nil {
		return err
	}
	see(row)
	if _, err := in.Take(len(row)); err != nil {
		return err
	}
	after, err := skipSpace(in)
	switch {
	case err != nil || framing == byLF || framing == byCR:
	case after == ',':
		if err = in.Skip(1); err == nil {
			_, err = skipSpace(in)
		}
	case framing == byArray && after != ']':
		return errors.New("broken JSON: neither a comma nor ] follows this member of the array")
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func peekLine(in *records.Input, ending byte) (row []byte, err error) {
	err = text.GatherRow(in, func(data []byte) (int, bool) {
		end := bytes.IndexByte(data, ending)
		if row = data; end >= 0 {
			row = data[:end+1]
		}
		return end + 1, end >= 0
	})
	return row, err
}

// peekValue fails on broken JSON, as nothing then tells where the next row starts.
func peekValue(in *records.Input) (row []byte, err error) {
	var broken error
	err = text.GatherRow(in, func(data []byte) (int, bool) {
		s := scanner{data: data}
		broken = s.skip(0)
		row = data[:s.at]
		return s.at, !errors.Is(broken, errEnd) && s.at < len(data)
	})
	if err != nil {
		return nil, err
	} else if errors.Is(broken, errEnd) {
		return nil, records.ErrTruncated
	}
	return row, broken
}

func leaveArray(in *records.Input) error {
	if err := in.Skip(1); err != nil {
		return err
	}
	if _, err := skipSpace(in); err != nil {
		return err
	}
	return errors.New("more follows the file's array: if each line is an array, " + wholeValues)
}
