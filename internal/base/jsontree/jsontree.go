// Package jsontree parses JSON into values that point into its text.
package jsontree

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Kind is a JSON type. Each is a bit, so that a shape can hold several.
type Kind uint8

// The kinds.
const (
	Null Kind = 0
	Bool Kind = 1 << iota
	Integer
	// Long is an integer that an int64 holds and a double does not.
	Long
	Float
	// Text is a string, or an integer past 64 bits.
	Text
	List
	Object
)

// deepestText bounds the parser's stack. Python's own parser gives up well before.
const deepestText = 10000

// Value is parsed JSON. Its strings point into the text.
type Value struct {
	Kind Kind
	// Name is its key in an object. Text is a string's content, and the JSON text of anything else.
	Name, Text  string
	First, Next *Value
}

// Parser accepts what Python's json module does, so NaN and Infinity too.
type Parser struct {
	text   string
	at     int
	values []Value
}

// Reset takes back the memory of all results so far.
func (p *Parser) Reset() { p.values = p.values[:0] }

// Parse reports false for what is not JSON.
func (p *Parser) Parse(text string) (*Value, bool) {
	p.text, p.at = text, 0
	v := p.value(0)
	p.peek()
	return v, v != nil && p.at == len(text)
}

// peek passes over white space, and returns the next byte or zero.
func (p *Parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (p *Parser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *Parser) value(depth int) *Value {
	if len(p.values) == cap(p.values) {
		p.values = make([]Value, 0, min(max(64, 2*cap(p.values)), 1<<14)) // earlier values stay where they are
	}
	p.values = append(p.values, Value{})
	v, ok := &p.values[len(p.values)-1], false
	switch c := p.peek(); c {
	case '"':
		v.Kind = Text
		v.Text, ok = p.string()
	case '{', '[':
		start := p.at
		ok = depth < deepestText && p.members(v, c == '{', depth)
		v.Text = p.text[start:p.at]
	default:
		start := p.at
		for p.at < len(p.text) && !strings.ContainsRune(",]} \n\t\r", rune(p.text[p.at])) {
			p.at++
		}
		v.Text = p.text[start:p.at]
		v.Kind, ok = kindOfWord(v.Text)
	}
	if !ok {
		return nil
	}
	return v
}

func (p *Parser) members(v *Value, named bool, depth int) bool {
	end := byte(']')
	if v.Kind = List; named {
		v.Kind, end = Object, '}'
	}
	if p.at++; p.take(end) {
		return true
	}
	for link := &v.First; ; link = &(*link).Next {
		var name string
		if named {
			var ok bool
			if name, ok = p.string(); !ok || !p.take(':') {
				return false
			}
		}
		if *link = p.value(depth + 1); *link == nil {
			return false
		}
		if (*link).Name = name; !p.take(',') {
			return p.take(end)
		}
	}
}

func (p *Parser) string() (text string, ok bool) {
	if !p.take('"') {
		return "", false
	}
	for end, escaped := p.at, false; end < len(p.text); end++ {
		switch p.text[end] {
		case '\\':
			end, escaped = end+1, true
		case '"':
			quoted := p.text[p.at-1 : end+1]
			if p.at = end + 1; escaped {
				return unescape(quoted)
			}
			return quoted[1 : len(quoted)-1], true
		}
	}
	return "", false
}

func unescape(quoted string) (text string, ok bool) {
	err := json.Unmarshal([]byte(quoted), &text)
	return text, err == nil
}

func kindOfWord(word string) (Kind, bool) {
	switch word {
	case "null":
		return Null, true
	case "true", "false":
		return Bool, true
	case "NaN", "Infinity", "-Infinity":
		return Float, true
	}
	digits := strings.TrimPrefix(word, "-")
	if digits == "" || digits[0]-'0' > 9 {
		return 0, false
	}
	if strings.ContainsAny(digits, ".eE") {
		return Float, json.Valid([]byte(word))
	}
	switch number, err := strconv.ParseInt(word, 10, 64); {
	case err != nil:
		return Text, json.Valid([]byte(word))
	case number > 1<<53 || number < -1<<53:
		return Long, true
	}
	return Integer, true
}

// Member returns an object's member, or nil. Of two with one name the last counts, and case matters only if it decides.
func (v *Value) Member(name string) (found *Value) {
	if v == nil || v.Kind != Object {
		return nil
	}
	for member := v.First; member != nil; member = member.Next {
		if member.Name == name || (found == nil || found.Name != name) && strings.EqualFold(member.Name, name) {
			found = member
		}
	}
	return found
}

// IsNumber reports whether a float64 or an int64 holds the value.
func (v *Value) IsNumber() bool { return v.Kind&(Integer|Long|Float) != 0 }
