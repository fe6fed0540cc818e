package format

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"headrace/internal/store"
)

// Split is the files that paths, or a description, put in one split.
type Split struct {
	Name  string
	Files []*store.Object
	// Marks has, for each file, the part of its path that puts it here. It is nil where a description does.
	Marks []Mark
}

// Mark is a folder's name, or a file's without its extension, that tells a split.
type Mark struct {
	// Above is the folder that it lies in.
	Above, Spelling string
	Folder          bool
	// exact means that the Spelling is the split's whole name.
	exact bool
}

var (
	// numbering matches a word that tells shards apart, and not splits: a count, a hash or a format.
	numbering = regexp.MustCompile(`^((part|shard|chunk|batch|rank|worker|file|split|of|p)?\d*|[0-9a-f]{3,}\d[0-9a-f]*|\d[0-9a-f]{3,}|[0-9a-f]{1,2}\d[0-9a-f]{2,}|` +
		`[0-9a-f]{8,}|tar|tfrecords?|rec|jsonl?|snappy|zstd|gz|stats)$`)
	serial = regexp.MustCompile(`-\d+-of-\d+.*|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	words  = regexp.MustCompile(`[^\pL\pN]*[\pL\pN]+`)
	dated  = regexp.MustCompile(`^\pL+(19|20)\d\d$`)
)

// family is what a mark shares with those of the same split's other shards: test-clean for test-clean-0001.
func (m Mark) family() string {
	if m.exact {
		return m.Spelling
	}
	var kept strings.Builder
	for _, piece := range words.FindAllString(serial.ReplaceAllString(m.Spelling, ""), -1) {
		word := strings.ToLower(strings.TrimLeftFunc(piece, isSeparator))
		if bare := strings.TrimRight(word, "0123456789"); UsualSplit(bare) != "" {
			kept.WriteString(piece[:len(piece)-len(word)+len(bare)])
		} else if isRole := m.Folder && SplitWord(m.Spelling) != "" && (NamesInputs(word) || NamesAnnotations(word)); !isRole && !numbering.MatchString(word) {
			kept.WriteString(piece)
		}
	}
	return strings.TrimLeftFunc(kept.String(), isSeparator)
}

// IsNumbered reports whether a file's stem is a word for a shard and its number, as part-00001 is.
func IsNumbered(stem string) bool {
	return Mark{Spelling: stem}.family() == "" && (hasWord(strings.TrimRight(stem, "0123456789"), []string{"part", "shard"}) || strings.Contains(stem, "-of-"))
}

// Group makes a split of each family of marks, in the usual order. Files, which may be nil, has one for each mark.
func Group(marks []Mark, files []*store.Object) (splits []*Split) {
	byName, families, years := map[string]*Split{}, map[Mark]string{}, editions(marks)
	for i, mark := range marks {
		name, known := families[mark]
		if !known {
			if name = cmp.Or(mark.family(), "other"); years[name] {
				name = mark.Spelling
			}
			families[mark] = name
		}
		if byName[name] == nil {
			byName[name] = &Split{Name: name}
			splits = append(splits, byName[name])
		}
		s := byName[name]
		if s.Marks = append(s.Marks, mark); files != nil {
			s.Files = append(s.Files, files[i])
		}
	}
	shared := map[string]int{}
	for _, s := range splits {
		shared[s.usual()]++
	}
	// Val is called validation, unless there is a dev too: two splits are never merged.
	for _, s := range splits {
		if usual := s.usual(); usual != "" && shared[usual] == 1 && !s.Marks[0].exact && !s.isPartial() {
			s.Name = usual
		}
	}
	rank := func(s *Split) int { return slices.Index([]string{Train, Validation, Test, ""}, s.usual()) }
	slices.SortFunc(splits, func(a, b *Split) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name)) })
	return splits
}

// editions has the families whose marks all end in a year, as train2014 and train2017 do. A shard may be number 2017 too.
func editions(marks []Mark) map[string]bool {
	years := map[string]bool{}
	for _, mark := range marks {
		if bare := strings.TrimRight(mark.Spelling, "0123456789"); UsualSplit(bare) != "" {
			all, seen := years[bare]
			years[bare] = (all || !seen) && dated.MatchString(mark.Spelling)
		}
	}
	return years
}

func (s *Split) usual() string {
	if s.Marks[0].exact {
		return UsualSplit(s.Name)
	}
	return UsualSplit(SplitWord(s.Name))
}

// isPartial recognises the Hub's Parquet copy of the first 5 GB of a split.
func (s *Split) isPartial() bool {
	return len(s.Marks) > 0 && s.Marks[0].Folder && strings.HasPrefix(s.Name, "partial-")
}

// Choose returns the splits that the user asked for. A split also answers to its paths' own spelling, which may name a part of it.
func Choose(splits []*Split, asked string) ([]*Split, error) {
	splits = slices.Clone(splits)
	names := make([]string, len(splits))
	for i, s := range splits {
		names[i] = s.Name
	}
	parts := strings.Split(asked, "+")
	for i, part := range parts {
		if part = strings.TrimSpace(part); part == "" || part == AllSplits || slices.Contains(names, part) {
			continue
		}
		if s := spelled(splits, part); s != nil {
			splits, names, parts[i] = append(splits, s), append(names, part), part
		}
	}
	for _, s := range splits {
		whole := strings.TrimPrefix(s.Name, "partial-")
		unasked := asked == "" && len(splits) == 1 || asked == AllSplits || slices.Contains(parts, whole) && !slices.Contains(names, whole)
		if s.isPartial() && unasked {
			return nil, fmt.Errorf("%s holds only the start of the split %s, as the Hub converts at most 5 GB to Parquet: "+
				"open the repository's own files for all of it, or pass split=%q for this part", s.Name, whole, s.Name)
		}
	}
	positions, err := ChooseSplits(strings.Join(parts, "+"), names)
	chosen := make([]*Split, len(positions))
	for i, position := range positions {
		chosen[i] = splits[position]
	}
	return chosen, err
}

// spelled returns the files whose marks are the name or, within one split, have it as their family or their word.
func spelled(splits []*Split, name string) *Split {
	found := &Split{Name: name}
	var answering []*Split
	for _, s := range splits {
		if len(s.Marks) == 0 || s.Marks[0].exact {
			continue
		}
		if first := s.Marks[0]; first.family() == name || SplitWord(first.Spelling) == name && !s.isPartial() {
			answering = append(answering, s)
		}
		for i, mark := range s.Marks {
			if mark.Spelling != name {
				continue
			}
			if found.Marks = append(found.Marks, mark); s.Files != nil {
				found.Files = append(found.Files, s.Files[i])
			}
		}
	}
	switch {
	case len(answering) == 1:
		return answering[0]
	case found.Marks != nil:
		return found
	}
	return nil
}

// Merge joins splits, with each file once.
func Merge(splits []*Split) *Split {
	if len(splits) == 1 {
		return splits[0]
	}
	all, seen := &Split{}, map[*store.Object]bool{}
	for _, s := range splits {
		all.Name = strings.TrimPrefix(all.Name+"+"+s.Name, "+")
		for i, file := range s.Files {
			if seen[file] {
				continue
			}
			if all.Files, seen[file] = append(all.Files, file), true; s.Marks != nil {
				all.Marks = append(all.Marks, s.Marks[i])
			}
		}
	}
	return all
}
