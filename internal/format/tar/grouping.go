package tar

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

const apartRemedy = "make the tar again with `tar --sort=name` from one folder, or " + byFileRemedy

// content is what a sample holds: media, notes on media, or both.
type content uint8

const (
	media content = 1 << iota
	notes
)

func contentOf(field string) content {
	if kind := kindOf(field); kind == kindInteger || kind == kindText || kind == kindJSON || lastPart(field) == "xml" {
		return notes
	}
	return media
}

// lastPart is the extension of a field, before any ".gz".
func lastPart(field string) string {
	field = strings.TrimSuffix(field, ".gz")
	return field[strings.LastIndexByte(field, '.')+1:]
}

func isDotted(field string) bool {
	return len(lastPart(field)) < len(strings.TrimSuffix(field, ".gz"))
}

// bit stands for the field in a set. The 64th and later ones share one.
func (f *sightings) bit() uint64 { return 1 << min(f.number, 63) }

// makeup is what one sample has.
type makeup struct {
	fields  uint64
	content content
	// plain means that some field has no dot in it.
	plain bool
}

// grouping finds members that were not meant to make the samples which adjacent keys make of them.
type grouping struct {
	key     []byte
	current makeup
	// Earlier samples, by the hash of their key, and of its last component.
	byKey  map[uint64]uint64
	byBase map[uint64]content
	// holding counts the samples by their content.
	holding [media | notes + 1]int
	// apart is a key whose fields lie in two places, and paired counts those whose media and notes lie in two folders.
	apart, pairedKey string
	paired           int
	// dotted counts the samples with no plain field, and dottedFields are theirs.
	dotted       int
	dottedFields uint64
}

var keySeed = maphash.MakeSeed()

func (g *grouping) add(p part, field *sightings) {
	if g.current.fields == 0 {
		g.key = p.appendKey(g.key[:0])
	}
	g.current.fields |= field.bit()
	g.current.content |= field.content
	g.current.plain = g.current.plain || !field.dotted
}

func (g *grouping) endSample() {
	own := g.current
	g.current = makeup{}
	g.holding[own.content]++
	if !own.plain {
		g.dotted, g.dottedFields = g.dotted+1, g.dottedFields|own.fields
	}
	// A key that comes again with the same fields is another sample, as in archives that were joined.
	key := maphash.Bytes(keySeed, g.key)
	if earlier := g.byKey[key]; earlier != 0 && earlier&own.fields == 0 && g.apart == "" {
		g.apart = string(g.key)
	}
	g.byKey[key] |= own.fields
	if own.content != media|notes {
		base := maphash.Bytes(keySeed, g.key[bytes.LastIndexByte(g.key, '/')+1:])
		if g.byBase[base]|own.content == media|notes {
			g.paired, g.pairedKey = g.paired+1, string(g.key)
		}
		g.byBase[base] |= own.content
	}
}

func (s *surveyor) checkAdjacent() error {
	const enough = 8
	switch g := &s.grouping; {
	case g.apart != "":
		return fmt.Errorf("the members of sample %q lie apart, so it would come in halves: %s", g.apart, apartRemedy)
	case 4*g.paired > s.samples:
		return fmt.Errorf("labels and what they label lie in different folders, as with %q, so samples would come in halves: %s", g.pairedKey, apartRemedy)
	case !s.ended && s.samples >= enough && g.holding[media|notes] < min(g.holding[media], g.holding[notes]) && 4*min(g.holding[media], g.holding[notes]) >= s.samples:
		return fmt.Errorf("its first samples, such as %q, have either a label or what it labels, so their members may lie apart: %s. "+
			"If they are whole, a scan will show it (index=True, and sidecar=false beside an .idx)", g.key, apartRemedy)
	}
	return nil
}

// checkDots refuses fields that are rather the ends of names, as in cat.12.jpg or photo.v2.jpg.
func (s *surveyor) checkDots() error {
	const few, many = 3, 256
	if s.grouping.dotted == 0 || s.dialect.dotsSettled {
		return nil
	}
	var odd []string
	for _, field := range s.fields {
		if !field.dotted {
			continue
		} else if usual := s.byName[lastPart(field.name)]; usual != nil && 2*usual.count > s.samples-s.grouping.dotted && s.grouping.dottedFields&field.bit() != 0 {
			return errDots(field.name) // it stands in the place of a field that most samples have
		}
		// In very few samples nothing is rare, so numbers must tell. The last shard of many may be that small.
		numbered := s.samples < few && (s.dialect.oneShard || len(s.fields) >= 16) && strings.ContainsAny(strings.TrimSuffix(field.name, lastPart(field.name)), "0123456789")
		if field.count < s.samples || numbered || len(s.fields) > many {
			odd = append(odd, field.name)
		}
	}
	if len(odd) < max(2, s.grouping.dotted) {
		return nil
	}
	return errDots(odd[0])
}

func errDots(field string) error {
	return fmt.Errorf("dots in the members' names give columns such as %q, which may rather belong to a sample's name: pass the format "+
		"option sample=stem to cut names at their last dot, sample=key to cut them at their first, or sample=file to keep members apart", field)
}

// CheckShards implements format.Checker: it refuses labels in one tar, and what they label in another.
func (r *reader) CheckShards(shards []*format.Shard, schemas []*arrow.Schema) error {
	var holding [media | notes + 1]*format.Shard
	for i, schema := range schemas {
		var own content
		for _, name := range table.Names(schema) {
			if name != table.Key {
				own |= contentOf(name)
			}
		}
		holding[own] = shards[i]
	}
	if holding[media] == nil || holding[notes] == nil || holding[media|notes] != nil {
		return nil
	}
	return fmt.Errorf("%s has only labels or text, and %s has none, so samples would come in halves: put each sample's members in one tar, "+
		"or open the two kinds apart and mix them", holding[notes].URL(), holding[media].URL())
}
