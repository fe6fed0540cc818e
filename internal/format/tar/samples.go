package tar

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"headrace/internal/format"
	"headrace/internal/format/records"
)

// recordSize is the multiple that tar pads an archive to, unless it is told another, up to largestRecord.
const recordSize, largestRecord = 20 * blockSize, 1 << 20

var wholeFileField = []byte("data")

// dialect is a records.Dialect.
type dialect struct {
	cut cut
	// dotsSettled means that the user has chosen the cut, and oneShard that the dataset has no other shard.
	dotsSettled, oneShard bool
}

// cut is where a member's name is parted into a key and a field.
type cut int

const (
	atFirstDot cut = iota
	atLastDot
	// atNoDot makes each member a sample.
	atNoDot
)

// part is a member that belongs to a sample.
type part struct {
	member
	// stem is the start of name that belongs to the key.
	stem, field []byte
	// zstd means that the member was compressed by itself. Its field then lacks the name's ".zst".
	zstd bool
	// verbatim means that the member is its value, whatever its name says.
	verbatim bool
}

// isGzipped goes by the member's name, whatever its column is called.
func (p part) isGzipped() bool {
	n := len(p.field)
	if p.verbatim {
		return false
	}
	return n >= 2 && p.field[n-2]|0x20 == 'g' && p.field[n-1]|0x20 == 'z' && (n == 2 || p.field[n-3] == '.')
}

// isPacked reports whether the member's bytes are not yet its value.
func (p part) isPacked() bool { return len(p.encoding) > 0 || p.isGzipped() }

func (p part) appendKey(dst []byte) []byte {
	if len(p.prefix) > 0 {
		dst = append(append(dst, p.prefix...), '/')
	}
	return append(dst, p.stem...)
}

// appendField appends the name of the part's column.
func (p part) appendField(dst []byte) []byte {
	if len(p.trueField) > 0 {
		return append(dst, asUTF8(p.trueField)...)
	}
	start := len(dst)
	for _, c := range p.field {
		if c >= utf8.RuneSelf {
			return append(dst[:start], bytes.ToLower(asUTF8(p.field))...)
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// asUTF8 reads a name that is not UTF-8 as Latin-1, which keeps different names apart.
func asUTF8(name []byte) []byte {
	if utf8.Valid(name) {
		return name
	}
	text := make([]byte, 0, 2*len(name))
	for _, c := range name {
		text = utf8.AppendRune(text, rune(c))
	}
	return text
}

// split cuts a member's name in its last component. It reports false for what is no data.
func (d dialect) split(m member) (part, bool) {
	base := bytes.LastIndexByte(m.name, '/') + 1
	if !m.regular || base == len(m.name) || m.name[base] == '.' || isMetadata(m) {
		return part{}, false
	}
	name, zstd := m.name, string(m.encoding) == "zstd"
	verbatim := string(m.encoding) == "none"
	if verbatim {
		m.encoding = nil
	}
	if zstd && bytes.Count(name[base:], []byte(".")) > 1 {
		name = bytes.TrimSuffix(name, []byte(".zst"))
	}
	if d.cut == atNoDot {
		m.trueKey, m.trueField = nil, nil
		return part{member: m, stem: name, field: wholeFileField, zstd: zstd, verbatim: verbatim}, !format.IsClutter(string(name))
	}
	dot := bytes.IndexByte(name[base:], '.')
	if dot < 0 {
		return part{}, false
	} else if d.cut == atLastDot {
		dot = max(dot, bytes.LastIndexByte(bytes.TrimSuffix(name[base:], []byte(".gz")), '.'))
	}
	return part{member: m, stem: name[:base+dot], field: name[base+dot+1:], zstd: zstd, verbatim: verbatim}, true
}

// isMetadata reports whether the path's first component is like __this__.
func isMetadata(m member) bool {
	first := m.name
	if len(m.prefix) > 0 {
		first = m.prefix
	}
	if !bytes.HasPrefix(first, []byte("__")) {
		return false
	}
	first, _, _ = bytes.Cut(first[2:], []byte("/"))
	return bytes.HasSuffix(first, []byte("__"))
}

// Codec implements records.Sniffer: a member's name may look like the magic of a codec.
func (dialect) Codec(_ *format.Shard, head []byte) *format.Codec {
	if startsWithHeader(head) {
		return nil
	}
	return format.SniffCodec(head)
}

// Begin implements records.Dialect.
func (dialect) Begin(in *records.Input) ([]byte, error) {
	head, err := peek(in, blockSize)
	switch {
	case format.IsPointer(head):
		return nil, format.ErrPointer
	case err == nil && !startsWithHeader(head) && !startsWithZeros(head):
		return nil, errors.New("it does not start with a tar header: it is corrupt or no tar, so copy it again or leave it out")
	}
	return nil, err
}

// Next implements records.Dialect.
func (d dialect) Next(in *records.Input, _ []byte) error { return d.walk(in, nil) }

// walk consumes one sample. It shows each part to visit, which may Peek, before it consumes that part.
func (d dialect) walk(in *records.Input, visit func(part) error) error {
	var keyRoom, nextRoom [256]byte
	var key []byte
	for {
		data, err := in.Peek(blockSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if startsWithZeros(data) {
			if err := checkZeros(in); err != nil || key != nil {
				return err
			}
			if err := skipEndMarker(in); err != nil {
				return err
			}
		}
		m, err := peekMember(in)
		if err != nil {
			return err
		}
		if p, ok := d.split(m); ok {
			if key == nil {
				key = p.appendKey(keyRoom[:0])
			} else if d.cut == atNoDot || !bytes.Equal(key, p.appendKey(nextRoom[:0])) {
				return nil
			}
			if visit != nil {
				if err := visit(p); err != nil {
					return err
				}
			}
		}
		if err := in.Skip(m.length()); err != nil {
			return err
		}
	}
}

// startsWithZeros also holds for the few zeros, or nothing, that a file may end with.
func startsWithZeros(data []byte) bool {
	n := min(len(data), blockSize)
	return bytes.Equal(data[:n], zeroBlock[:n])
}

// checkZeros refuses more zeros than end an archive and fill its last record. The member before them may be hollow too.
func checkZeros(in *records.Input) error {
	if in.Shard() == nil { // bytes in memory were checked when they were framed
		return nil
	}
	const endMarker = 2 * blockSize
	var zeros int64
	for _, record := range []int{recordSize, largestRecord} {
		most := record + endMarker + blockSize
		data, err := in.Peek(most)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if zeros = int64(format.LeadingZeros(data[:min(len(data), most)])) &^ (blockSize - 1); zeros <= recordSize+endMarker {
			return nil
		}
	}
	// With --blocking-factor, a record is a larger power of two.
	if end := in.Offset() + zeros; in.Offset() > 0 && zeros <= min(end&-end, largestRecord)+endMarker {
		return nil
	}
	return format.ErrZeros
}

// skipEndMarker consumes the zeros that end an archive. It returns io.EOF unless another archive follows.
func skipEndMarker(in *records.Input) error {
	for blocks := 0; ; blocks++ {
		data, err := in.Peek(blockSize)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case startsWithHeader(data):
			if blocks == 1 {
				return errors.New("a block of zeros lies where a member should start: the file is corrupt, so copy it again")
			}
			return nil
		case !startsWithZeros(data):
			if blocks > 1 && isPadding(in) {
				return io.EOF
			}
			return nil
		case len(data) < blockSize:
			return io.EOF
		}
		if err := in.Skip(blockSize); err != nil {
			return err
		}
	}
}

// isPadding reports whether only the rest of a last record is left, which some writers do not clear.
func isPadding(in *records.Input) bool {
	rest, err := in.Peek(recordSize)
	if !errors.Is(err, io.EOF) {
		return false
	}
	for ; len(rest) >= blockSize; rest = rest[blockSize:] {
		if startsWithHeader(rest) {
			return false
		}
	}
	return true
}

// EndMarker implements sidecar.Archive.
func (dialect) EndMarker() []byte { return zeroBlock[:] }
