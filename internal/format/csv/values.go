package csv

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"

	"headrace/internal/format/text"
)

// missingWords stand for null among numbers and booleans. Among text they are text.
var missingWords = []string{"NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", `\N`}

// notation says how numbers are written.
type notation struct {
	Decimal byte
	// Thousands is zero where digits are not grouped.
	Thousands byte `json:",omitempty"`
}

// scalar is a cell's value. A boolean is in integer; float is set for every number.
type scalar struct {
	kind    kinds
	integer int64
	float   float64
}

// parse reads a cell. With nulls set, only those words and an empty cell are null.
func (n notation) parse(value []byte, nulls []string) scalar {
	value = bytes.TrimSpace(value)
	if len(value) == 0 || isAmong(value, nulls) {
		return scalar{}
	}
	if number := n.number(value); number.kind != kindText {
		return number
	}
	switch {
	case bytes.EqualFold(value, []byte("true")):
		return scalar{kind: kindBool, integer: 1}
	case bytes.EqualFold(value, []byte("false")):
		return scalar{kind: kindBool}
	case nulls == nil && isAmong(value, missingWords):
		return scalar{}
	}
	return n.fromSpreadsheet(value)
}

func isAmong(value []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return word == string(value) })
}

// number gives kindText for what only looks like a number: 007, +4930123456, or an integer past int64.
func (n notation) number(value []byte) scalar {
	notNumber := scalar{kind: kindText}
	var buffer [48]byte
	plain, ok := n.plain(value, buffer[:0])
	if !ok {
		return notNumber
	}
	digits := plain
	if plain[0] == '-' || plain[0] == '+' {
		digits = plain[1:]
	}
	whole := 0
	for whole < len(digits) && digits[whole]-'0' <= 9 {
		whole++
	}
	switch {
	case len(digits) == 0, whole > 1 && digits[0] == '0':
		return notNumber
	case whole == len(digits):
		integer, err := strconv.ParseInt(string(plain), 10, 64)
		if err != nil || plain[0] == '+' && whole > 6 {
			return notNumber
		} else if text.IsWide(integer) {
			return scalar{kindWide, integer, float64(integer)}
		}
		return scalar{kindInt, integer, float64(integer)}
	case whole == 0 && digits[0] != '.' && digits[0]|0x20 != 'i' && digits[0]|0x20 != 'n':
		return notNumber
	case bytes.EqualFold(digits, []byte("nan")): // C prints -nan
		plain = digits
	}
	float, err := strconv.ParseFloat(string(plain), 64)
	if err != nil {
		return notNumber
	}
	return scalar{kind: kindFloat, float: float}
}

// plain respells a value as strconv wants it, in out if need be. It fails on spellings that only Go has.
func (n notation) plain(value, out []byte) ([]byte, bool) {
	const minusSign = "\u2212"
	respell := false
	for _, c := range value {
		switch {
		case c-'0' <= 9:
		case c == '_' || c|0x20 == 'x' || c == '.' && n.Decimal != '.' && n.Thousands != '.':
			return nil, false
		case c >= 0x80 || c == n.Thousands || c == n.Decimal && c != '.':
			respell = true
		}
	}
	if !respell {
		return value, len(value) > 0
	}
	if rest, ok := bytes.CutPrefix(value, []byte(minusSign)); ok {
		out, value = append(out, '-'), rest
	}
	if pattern := grouped[n.Thousands]; pattern != nil {
		if whole := pattern.FindSubmatch(value); whole != nil {
			for _, c := range whole[1] {
				if c-'0' <= 9 || c == '-' {
					out = append(out, c)
				}
			}
			value = value[len(whole[1]):]
		}
	}
	for _, c := range value {
		switch c {
		case n.Decimal:
			c = '.'
		case '.':
			return nil, false
		}
		out = append(out, c)
	}
	return out, len(out) > 0
}

// grouped matches the whole part of a number with each mark between thousands.
var grouped = map[byte]*regexp.Regexp{
	',': groupedBy(`,`), '.': groupedBy(`\.`), '\'': groupedBy(`['’]`), ' ': groupedBy(`[ \x{a0}\x{202f}]`),
}

func groupedBy(mark string) *regexp.Regexp {
	return regexp.MustCompile(`^([-+]?[1-9]\d{0,2}(?:` + mark + `\d{3})+)(?:[.,]|$)`)
}
