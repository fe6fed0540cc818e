package jsonl

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"headrace/internal/format/text"
)

var (
	errControl   = errors.New("broken JSON: a string holds a control character that is not escaped")
	errSurrogate = errors.New("a string holds half of a surrogate pair, which is not text: " +
		"set surrogates=replace to read it as U+FFFD")
)

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// rawString consumes a string, and returns what lies between its quotes.
func (s *scanner) rawString() ([]byte, error) {
	rest := s.data[s.at+1:]
	for end := 0; ; end++ {
		step := bytes.IndexByte(rest[end:], '"')
		if step < 0 {
			return nil, errEnd
		}
		end += step
		before := end
		for before > 0 && rest[before-1] == '\\' {
			before--
		}
		if (end-before)%2 == 0 {
			s.at += end + 2
			return rest[:end], nil
		}
	}
}

const ones, highBits = 0x0101010101010101, 0x8080808080808080

// afterPlain passes over blocks of printable ASCII, which most text is all of.
func afterPlain(raw []byte) []byte {
	const spaces = ' ' * ones
	for ; len(raw) >= 32; raw = raw[32:] {
		a, b := binary.LittleEndian.Uint64(raw), binary.LittleEndian.Uint64(raw[8:])
		c, d := binary.LittleEndian.Uint64(raw[16:]), binary.LittleEndian.Uint64(raw[24:])
		if (a|b|c|d|(a-spaces)|(b-spaces)|(c-spaces)|(d-spaces))&highBits != 0 {
			break
		}
	}
	return raw
}

// checkText refuses control characters and invalid UTF-8, eight bytes at a time.
func checkText(raw []byte) error {
	raw = afterPlain(raw)
	var high, control uint64
	rest := raw
	for ; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		high |= word
		control |= (word - ' '*ones) &^ word
	}
	for _, c := range rest {
		high |= uint64(c)
		control |= uint64((c - ' ') &^ c)
	}
	if high&highBits != 0 && !utf8.Valid(raw) {
		return text.ErrEncoding
	} else if control&highBits != 0 {
		return errControl
	}
	return nil
}

// unescape gives the text of what rawString returned. It is valid until the next call.
func (s *scanner) unescape(raw []byte, replaceSurrogates bool) ([]byte, error) {
	if err := checkText(raw); err != nil {
		return nil, err
	}
	slash := bytes.IndexByte(raw, '\\')
	if slash < 0 {
		return raw, nil
	}
	out := s.scratch[:0]
	for slash >= 0 {
		out, raw = append(out, raw[:slash]...), raw[slash:]
		if c := escapes[raw[1]]; c != 0 {
			out, raw = append(out, c), raw[2:]
		} else if r := codeUnit(raw); r < 0 {
			return nil, fmt.Errorf("broken JSON: %s is not an escape", strconv.Quote(string(raw[:min(6, len(raw))])))
		} else if raw = raw[6:]; !utf16.IsSurrogate(r) {
			out = utf8.AppendRune(out, r)
		} else if r = utf16.DecodeRune(r, codeUnit(raw)); r != utf8.RuneError {
			out, raw = utf8.AppendRune(out, r), raw[6:]
		} else if replaceSurrogates {
			out = utf8.AppendRune(out, r)
		} else {
			return nil, errSurrogate
		}
		if slash = 0; len(raw) == 0 || raw[0] != '\\' {
			slash = bytes.IndexByte(raw, '\\')
		}
	}
	s.scratch = append(out, raw...)
	return s.scratch, nil
}

// escapeOrSurrogates matches the other escapes too, so that an escaped backslash starts none.
var escapeOrSurrogates = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..|\\.`)

// withoutLoneSurrogates respells each half of a pair in JSON text as U+FFFD.
func withoutLoneSurrogates(value []byte) []byte {
	if !bytes.Contains(value, []byte(`\u`)) {
		return value
	}
	return escapeOrSurrogates.ReplaceAllFunc(value, func(escape []byte) []byte {
		if len(escape) == len(`\ufffd`) {
			return []byte(`\ufffd`)
		}
		return escape
	})
}

// codeUnit reads a leading \uXXXX, or returns -1.
func codeUnit(raw []byte) (unit rune) {
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return -1
	}
	for _, c := range raw[2:6] {
		switch {
		case c-'0' <= 9:
			unit = unit<<4 | rune(c-'0')
		case (c|0x20)-'a' <= 5:
			unit = unit<<4 | rune((c|0x20)-'a'+10)
		default:
			return -1
		}
	}
	return unit
}

// member consumes a key, and finds it among an object's fields, or returns -1 and the name.
// Rows most often repeat their order, so guess is tried first.
func (s *scanner) member(object *shape, guess int) (int, []byte, error) {
	if guess < len(object.fields) && s.peek() == '"' {
		written := object.fields[guess].written
		if end := s.at + len(written); written != "" && end <= len(s.data) && string(s.data[s.at:end]) == written {
			s.at = end
			return guess, nil, nil
		}
	}
	name, err := s.key()
	if err == nil {
		name, err = s.unescape(name, s.replaceSurrogates)
	}
	if err != nil {
		return -1, nil, err
	}
	return object.find(name), name, nil
}
