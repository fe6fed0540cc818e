package litdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"headrace/internal/format"
	"headrace/internal/table"
)

// The tags of the binary form that the "json" serializer gives to lists and dicts.
const (
	tagJSON = iota
	tagStrings
	tagInts
	tagFloats
	tagBools
	tagDict
	tagRecords
	tagString
	tagInt
	tagFloat
	tagBool
	tagNone
)

// recordTags maps the tags inside tagRecords to the others.
var recordTags = map[byte]byte{0x10: tagNone, 0x11: tagString, 0x12: tagInt, 0x13: tagFloat, 0x14: tagBool}

// mostNested bounds the text: each record repeats the keys, which are stored once.
const mostNested = 1 << 30

// nestedToJSON also takes JSON text, as older versions wrote.
func nestedToJSON(stored []byte) ([]byte, error) {
	if len(stored) > 0 && stored[0] > ' ' {
		return stored, nil
	}
	n := &nested{rest: stored}
	n.value(n.take(1)[0], 0)
	if len(n.rest) > 0 {
		n.fail(errors.New("bytes follow the value"))
	}
	return n.text, n.err
}

// nested reads zeros once it has failed.
type nested struct {
	rest, text []byte
	err        error
}

func (n *nested) fail(err error) {
	if n.err == nil {
		n.err, n.rest = err, nil
	}
}

func (n *nested) take(size int) (taken []byte) {
	if size > len(n.rest) {
		n.fail(errors.New("the value ends early"))
		return make([]byte, 8)
	}
	taken, n.rest = n.rest[:size], n.rest[size:]
	return taken
}

func (n *nested) count() int { return int(binary.LittleEndian.Uint32(n.take(4))) }

func (n *nested) each(brackets string, count int, item func(i int)) {
	n.text = append(n.text, brackets[0])
	for i := 0; i < count && n.err == nil; i++ {
		if i > 0 {
			n.text = append(n.text, ',')
		}
		if item(i); len(n.text) > mostNested {
			n.fail(errors.New("the value takes more than 1 GiB as JSON"))
		}
	}
	n.text = append(n.text, brackets[1])
}

func (n *nested) value(tag byte, depth int) {
	if depth > format.MaxDepth {
		n.fail(fmt.Errorf("the value is nested deeper than %d levels", format.MaxDepth))
		return
	}
	switch tag {
	case tagJSON:
		n.text = append(n.text, n.take(n.count())...)
	case tagStrings, tagInts, tagFloats, tagBools:
		n.each("[]", n.count(), func(int) { n.value(tag-tagStrings+tagString, depth) })
	case tagDict:
		n.each("{}", n.count(), func(int) {
			n.text = append(appendQuoted(n.text, n.take(n.count())), ':')
			n.value(n.take(1)[0], depth+1)
		})
	case tagRecords:
		n.records(depth)
	case tagString:
		n.text = appendQuoted(n.text, n.take(n.count()))
	case tagInt:
		n.text = strconv.AppendInt(n.text, int64(binary.LittleEndian.Uint64(n.take(8))), 10)
	case tagFloat:
		n.text = table.AppendFloat(n.text, math.Float64frombits(binary.LittleEndian.Uint64(n.take(8))), 64)
	case tagBool:
		n.text = strconv.AppendBool(n.text, n.take(1)[0] != 0)
	case tagNone:
		n.text = append(n.text, "null"...)
	default:
		n.fail(fmt.Errorf("the tag %d is unknown", tag))
	}
}

// records reads a list of dicts that share their keys.
func (n *nested) records(depth int) {
	count, width := n.count(), n.count()
	var keys [][]byte
	for len(keys) < width && n.err == nil {
		keys = append(keys, append(appendQuoted(nil, n.take(n.count())), ':'))
	}
	if width == 0 {
		n.fail(errors.New("the records have no keys"))
	}
	n.each("[]", count, func(int) {
		n.each("{}", width, func(i int) {
			n.text = append(n.text, keys[i]...)
			stored := n.take(1)[0]
			if tag, ok := recordTags[stored]; ok {
				n.value(tag, depth)
			} else {
				n.fail(fmt.Errorf("the tag %d is unknown in a record", stored))
			}
		})
	})
}

// appendQuoted leaves bytes that are not UTF-8 as they are, for the column's own check to find.
func appendQuoted(text, value []byte) []byte {
	text = append(text, '"')
	for _, b := range value {
		switch {
		case b == '"' || b == '\\':
			text = append(text, '\\', b)
		case b < ' ':
			text = fmt.Appendf(text, `\u%04x`, b)
		default:
			text = append(text, b)
		}
	}
	return append(text, '"')
}
