package tar

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/npyfile"
	"headrace/internal/format/records"
	"headrace/internal/table"
)

const (
	// maxFields is far above any real schema. More come from names such as cat.123.jpg.
	maxFields = 4096
	// glance is how much of a value a scan looks at.
	glance = 4 << 10
	// zstdGlance holds a frame's first block, of which no part can be decoded alone.
	zstdGlance = 129 << 10
)

type kind int

const (
	kindBytes kind = iota
	kindInteger
	kindText
	kindJSON
	kindArray
	kindPickle
)

var kinds = map[string]kind{
	"cls": kindInteger, "cls2": kindInteger, "index": kindInteger, "inx": kindInteger, "id": kindInteger,
	"txt": kindText, "text": kindText, "transcript": kindText,
	"json": kindJSON, "jsn": kindJSON,
	"npy": kindArray,
	"pkl": kindPickle, "pickle": kindPickle, "pyd": kindPickle,
}

func kindOf(field string) kind { return kinds[lastPart(field)] }

// sightings is what a shard shows of one field.
type sightings struct {
	name string
	kind kind
	// number is its place among the shard's fields.
	number  int
	content content
	dotted  bool
	// Of count values, good ones are what the name promises, and binary ones are neither that nor text.
	count, good, binary int
	// last counts the samples up to the last one that has the field.
	last int
	// array is the first good array. It is varied if others differ, and pickled if one holds Python objects.
	array           npyfile.Header
	varied, pickled bool
}

type surveyor struct {
	dialect dialect
	in      *records.Input
	visit   func(part) error
	fields  []*sightings
	byName  map[string]*sightings
	name    []byte
	samples int
	// hasMembers means that the archive is not empty.
	hasMembers bool
	// nested means that a member is itself a tar.
	nested bool
	// ended means that all of the shard was seen.
	ended    bool
	grouping grouping
}

// Surveyor implements records.Dialect.
func (d dialect) Surveyor([]byte) records.Surveyor {
	s := &surveyor{dialect: d, byName: map[string]*sightings{}}
	s.visit, s.grouping = s.note, grouping{byKey: map[uint64]uint64{}, byBase: map[uint64]content{}}
	return s
}

func (s *surveyor) Survey(in *records.Input) error {
	s.in = in
	if s.samples == 0 {
		head, err := peek(in, blockSize)
		if err != nil {
			return err
		}
		s.hasMembers = !startsWithZeros(head)
	}
	if err := s.dialect.walk(in, s.visit); err != nil {
		s.ended = true
		return err
	}
	if s.samples++; s.dialect.cut != atNoDot {
		s.grouping.endSample()
	}
	// An archive may lack its end marker, but then its last sample must be as complete as all the others.
	// Bytes in memory are only a part of one.
	if _, err := in.Peek(1); errors.Is(err, io.EOF) && in.Shard() != nil && s.samples > 1 && s.endsIncomplete() {
		return records.ErrTruncated
	}
	return nil
}

// endsIncomplete reports whether all samples have the same fields, but for the last, which lacks some.
func (s *surveyor) endsIncomplete() bool {
	lacking := false
	for _, field := range s.fields {
		if field.count == s.samples-1 && field.last < s.samples {
			lacking = true
		} else if field.count != s.samples {
			return false
		}
	}
	return lacking
}

func (s *surveyor) note(p part) error {
	s.name = p.appendField(s.name[:0])
	field := s.byName[string(s.name)]
	if field == nil {
		if string(s.name) == table.Key {
			return nil
		}
		if len(s.fields) == maxFields {
			return fmt.Errorf("the members have more than %d different extensions: %w", maxFields, errDots(string(s.name)))
		}
		field = &sightings{name: string(s.name), kind: kindOf(strings.ToLower(string(p.field))), number: len(s.fields)}
		field.content, field.dotted = contentOf(field.name), isDotted(field.name) && len(p.trueField) == 0
		s.fields, s.byName[field.name] = append(s.fields, field), field
	}
	gzipped := p.isGzipped() // p's slices do not outlive a Peek
	s.grouping.add(p, field)
	field.count++
	field.last = s.samples + 1
	if p.size >= 2*blockSize && !s.nested {
		data, err := peek(s.in, p.skip+blockSize)
		if err != nil {
			return err
		}
		s.nested = startsWithHeader(data[p.skip:])
	}
	if field.kind != kindInteger && field.kind != kindArray {
		return nil
	}
	seen := min(p.size, glance)
	if p.zstd {
		seen = min(p.size, zstdGlance)
	}
	data, err := peek(s.in, p.skip+seen)
	if err != nil {
		return err
	}
	head, size := data[p.skip:][:seen], p.size
	if p.zstd {
		head, size = format.PlainHead(head), format.MaxSample
	}
	if gzipped {
		head, size = format.PlainHead(head), size*maxDeflateRatio
	}
	if field.kind == kindArray {
		field.noteArray(head, size)
	} else if _, err := parseInteger(head); err == nil {
		field.good++
	} else if !utf8.Valid(head) {
		field.binary++
	}
	return nil
}

func (f *sightings) noteArray(head []byte, size int64) {
	header, err := npyfile.Parse(head)
	if err != nil || !header.DType.IsPickle() && header.DataSize() > size-header.DataOffset {
		return
	}
	header.DType.BigEndian = false
	if f.good++; f.good == 1 {
		f.array = header
	}
	f.varied = f.varied || header.DType != f.array.DType || !slices.Equal(header.Shape, f.array.Shape)
	f.pickled = f.pickled || header.DType.IsPickle()
}

func (s *surveyor) Schema() (*arrow.Schema, error) {
	if s.samples == 0 && s.hasMembers && s.dialect.cut != atNoDot {
		return nil, fmt.Errorf("no member has an extension, so there are no samples: %s", byFileRemedy)
	}
	if err := cmp.Or(s.checkDots(), s.checkAdjacent()); err != nil {
		return nil, err
	}
	fields := []arrow.Field{table.Field(table.Key, arrow.BinaryTypes.LargeString)}
	for _, field := range s.fields {
		fields = append(fields, table.WithNulls(field.column(), field.count < s.samples))
	}
	return arrow.NewSchema(fields, nil), nil
}

// few reports whether odd values are so rare that they are faults, and no sign of another type.
func (f *sightings) few(odd int) bool { return odd < f.count && odd <= max(1, f.count/4) }

func (f *sightings) column() arrow.Field {
	switch {
	case f.kind == kindInteger && f.few(f.count-f.good):
		return table.Field(f.name, arrow.PrimitiveTypes.Int64)
	case f.kind == kindInteger && f.few(f.binary), f.kind == kindText:
		return table.Field(f.name, arrow.BinaryTypes.LargeString)
	case f.kind == kindJSON:
		return table.EncodedField(f.name, table.EncodingJSON)
	case f.kind == kindPickle:
		return table.EncodedField(f.name, table.EncodingPickle)
	case f.kind != kindArray || f.pickled:
		return table.Field(f.name, arrow.BinaryTypes.LargeBinary)
	}
	if element := f.array.DType.Arrow(); element != nil && !f.varied && f.array.Count() > 0 && f.array.Count() <= math.MaxInt32 {
		return table.TensorField(f.name, element, f.array.Shape)
	}
	return table.EncodedField(f.name, table.EncodingNPY)
}

// unify settles a field whose values gave it different types in two shards.
func unify(a, b arrow.Field) arrow.Field {
	isRaw := func(field arrow.Field) bool { return table.IsBlob(field) && table.Encoding(field) == "" }
	isArray := func(field arrow.Field) bool {
		return table.Shape(field) != nil || table.Encoding(field) == table.EncodingNPY
	}
	switch {
	case isRaw(a) || isRaw(b):
		return table.Field(a.Name, arrow.BinaryTypes.LargeBinary)
	case isArray(a) && isArray(b):
		return table.EncodedField(a.Name, table.EncodingNPY)
	case isArray(a) || isArray(b) || table.IsBlob(a) || table.IsBlob(b):
		return table.Field(a.Name, arrow.BinaryTypes.LargeBinary)
	}
	return table.Field(a.Name, arrow.BinaryTypes.LargeString)
}
