package verify

import (
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"headrace/internal/format"
	"headrace/internal/table"
)

// samples compares the samples with each other.
type samples struct {
	schema *arrow.Schema
	key    int

	mutex sync.Mutex
	good  int64
	// seen has the first sample of each key, by the key's hash.
	seen   map[uint64]sighting
	shards []*format.Shard
	// numbers are positions in shards.
	numbers map[*format.Shard]uint32
	nulls   []int64
	// lacking names, for each column, a sample that has no value there.
	lacking []string

	duplicates finding
	media      []mediaColumn
}

type sighting struct {
	shard uint32
	// fields has a bit for each column with a value, modulo 32.
	fields uint32
}

func newSamples(schema *arrow.Schema) *samples {
	s := &samples{schema: schema, key: -1, seen: map[uint64]sighting{}, numbers: map[*format.Shard]uint32{},
		nulls: make([]int64, schema.NumFields()), lacking: make([]string, schema.NumFields()), media: make([]mediaColumn, schema.NumFields())}
	if found, ok := schema.FieldsByName(table.Key); ok && found[0].Type.ID() == arrow.LARGE_STRING {
		s.key = schema.FieldIndices(table.Key)[0]
	}
	return s
}

func isNull(column table.Column, row int) bool {
	if column.Array == nil {
		return column.Blobs[row] == nil
	}
	return column.Array.DataType().ID() == arrow.NULL || column.Array.IsNull(row)
}

func nameOf(key string, shard *format.Shard) string {
	if key == "" {
		return "a sample in " + shard.URL()
	}
	return fmt.Sprintf("%q in %s", key, shard.URL())
}

func (s *samples) note(r *Report, ref table.Ref, shard *format.Shard) {
	r.count(&r.Samples)
	if fault := ref.Chunk.Faults[ref.Row]; fault != nil {
		r.add(badSample, fault.Error())
		return
	}
	key := ""
	if s.key >= 0 {
		key = ref.Chunk.Columns[s.key].Array.(*array.LargeString).Value(ref.Row)
	}
	s.noteMedia(r, ref, key, shard)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.good++
	if _, known := s.numbers[shard]; !known {
		s.numbers[shard], s.shards = uint32(len(s.shards)), append(s.shards, shard)
	}
	own := sighting{shard: s.numbers[shard]}
	for i, column := range ref.Chunk.Columns {
		if i == s.key {
			continue
		} else if !isNull(column, ref.Row) {
			own.fields |= 1 << (i % 32)
		} else if s.nulls[i]++; s.lacking[i] == "" {
			s.lacking[i] = nameOf(key, shard)
		}
	}
	if key == "" {
		return
	}
	hash := xxh3.HashString(key)
	first, repeated := s.seen[hash]
	if !repeated {
		s.seen[hash] = own
		return
	}
	where := fmt.Sprintf("%q is in %s, and again in %s", key, s.shards[first.shard].URL(), shard.URL())
	if first.fields&own.fields == 0 {
		r.add(splitSample, where+", with other fields: its members must be adjacent, so make the tar with --sort=name, or use headrace pack")
	} else {
		s.duplicates.add(where)
	}
}

// conclude reports what only all samples show.
func (s *samples) conclude(r *Report, asDamage bool) {
	var missing finding
	for i, nulls := range s.nulls {
		if nulls > 0 {
			missing.add(fmt.Sprintf("%d of %d samples have no %q, such as %s", nulls, s.good, s.schema.Field(i).Name, s.lacking[i]))
			missing.Count += nulls - 1
		}
	}
	s.concludeMedia(r)
	r.set(duplicateKey, s.duplicates, asDamage)
	r.set(missingField, missing, asDamage)
}
