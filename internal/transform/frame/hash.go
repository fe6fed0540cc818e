package frame

import (
	"encoding/binary"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"headrace/internal/format"
)

// Users' splits depend on every bit that this file computes, so none of it may ever change.

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

func startOf(seed int64) uint64 { return mix(uint64(seed) + 0x9E3779B97F4A7C15) }

// hash takes a number's 64 bits, or a text's length and then each 8 bytes, little-endian and padded with zeros.
func (s scalar) hash(start uint64) uint64 {
	if s.kind != text {
		return mix(start ^ s.bits)
	}
	hash := mix(start ^ uint64(len(s.text)))
	rest := s.text
	for ; len(rest) >= 8; rest = rest[8:] {
		hash = mix(hash ^ binary.LittleEndian.Uint64([]byte(rest[:8])))
	}
	if rest == "" {
		return hash
	}
	var word uint64
	for i := len(rest) - 1; i >= 0; i-- {
		word = word<<8 | uint64(rest[i])
	}
	return mix(hash ^ word)
}

func ofText(value string) scalar { return scalar{kind: text, text: value} }

// plainNumber is how a number is written. With zeros in front it is a name, which no reader takes for a number.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]\d+)?$`)

// isPlainNumber spares plainNumber the usual case, of digits alone.
func isPlainNumber(text string) bool {
	for _, c := range []byte(text) {
		if c-'0' > 9 {
			return (c == '-' || c == '.' || c|0x20 == 'e') && plainNumber.MatchString(text)
		}
	}
	return text[0] != '0' || len(text) == 1
}

// canonical gives one value for 7, 7.0, "7" and "7.0", so that a column's type does not matter.
func (s scalar) canonical() scalar {
	if s.kind == text && len(s.text) > 0 && len(s.text) <= 32 {
		switch first := s.text[0]; {
		case strings.EqualFold(s.text, "true"), strings.EqualFold(s.text, "false"):
			s = ofBool(len(s.text) == len("true"))
		case first != '-' && first-'0' > 9 || !isPlainNumber(s.text):
		case strings.ContainsAny(s.text, ".eE"):
			number, _ := strconv.ParseFloat(s.text, 64) // what is out of range is infinite
			s = ofFloat(number)
		default:
			if number, err := strconv.ParseInt(s.text, 10, 64); err == nil {
				s = scalar{kind: integer, bits: uint64(number)}
			} else if number, err := strconv.ParseUint(s.text, 10, 64); err == nil {
				s = scalar{kind: unsigned, bits: number}
			}
		}
	}
	if number := s.float(); s.kind == boolean {
		s.kind = integer
	} else if s.kind == float && number == math.Trunc(number) && math.Abs(number) < 1<<63 {
		s = scalar{kind: integer, bits: uint64(int64(number))}
	}
	return s
}

// ownName is the end of a loose file's key, which is the same from whichever folder above it is opened.
// A name such as case7/image.png is told apart only by its folder.
func ownName(key string) string {
	folder, name := path.Split(key)
	if parent := path.Base(folder); !hasAny(noExtension(name), '0') && hasAny(parent, '0') {
		return parent + "/" + name
	}
	return name
}

// hasAny reports whether there is a digit from least to 9.
func hasAny(name string, least rune) bool {
	return strings.ContainsFunc(name, func(r rune) bool { return least <= r && r <= '9' })
}

var shardCount = regexp.MustCompile(`[-_]of[-_]\d+`)

// startIn is for the rows of a file. A numbered file has draws of its own, by its name and its partition's folders.
// A lone file or a first shard has those of its ids.
func startIn(shard *format.Shard, start uint64) uint64 {
	folder, name := path.Split(shard.Objects()[0].Key)
	if name = shardCount.ReplaceAllString(noExtension(name), ""); !hasAny(name, '1') {
		name = ""
	}
	for folder = path.Clean(folder); strings.Contains(path.Base(folder), "="); folder = path.Dir(folder) {
		name = path.Base(folder) + "/" + name
	}
	if name == "" {
		return start
	}
	return ofText(name).hash(start)
}
