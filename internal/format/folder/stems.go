package folder

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"headrace/internal/format"
)

// stems makes one sample of the files that share a name: a.jpg and a.txt, images/a.jpg and masks/a.png, or a.png and a_mask.png.
type stems struct {
	// roleLevel, unless negative, is the level of folders such as images and masks.
	roleLevel int
	suffixes  bool
	// shared has the one column of a role's media of one kind, whatever their extensions.
	shared map[slot]string
	// plain has the roles with one column, which is named after them alone.
	plain map[string]bool
}

// slot is a file's place in its sample.
type slot struct{ role, extension string }

func (s slot) kind() slot { return slot{s.role, format.MediaKind("a." + s.extension)} }

// place returns the key of a file's sample.
func (s *stems) place(name string) (key string, at slot) {
	key, at.extension = format.CutExtension(name)
	if last := len(key) - 1; s.suffixes && last > 0 && !unicode.IsDigit(rune(key[last])) {
		if cut := strings.LastIndexAny(key, "_-./"); cut > 0 && key[cut] != '/' && format.NamesAnnotations(key[cut+1:]) {
			key, at.role = key[:cut], key[cut+1:]
		}
	}
	if s.roleLevel < 0 {
		return key, at
	}
	parts := strings.SplitN(key, "/", s.roleLevel+2)
	if len(parts) < s.roleLevel+2 {
		return key, at
	}
	// Of train_masks, the split stays in the key, and the rest is the role.
	folder := parts[s.roleLevel]
	split := format.SplitWord(folder)
	if start := strings.Index(strings.ToLower(folder), split); split != "" && len(folder) == len(strings.ToLower(folder)) {
		folder = strings.Trim(folder[:start]+folder[start+len(split):], "_-. ")
	}
	parts[s.roleLevel], at.role = split, folder
	return path.Join(parts...), at
}

// column names a slot's column.
func (s *stems) column(at slot) string {
	extension := cmp.Or(s.shared[at.kind()], at.extension, dataColumn)
	switch {
	case at.role == "":
		return extension
	case s.plain[at.role]:
		return at.role
	}
	return at.role + "." + extension
}

// census is how files fall into samples.
type census struct {
	samples map[string][]slot
	// several counts the samples with more than one file, and described those with media and something else.
	several, described int
}

func (s *stems) count(names []string) census {
	c := census{samples: make(map[string][]slot, len(names)/2)}
	for _, name := range names {
		key, at := s.place(name)
		c.samples[key] = append(c.samples[key], at)
	}
	for _, slots := range c.samples {
		if len(slots) == 1 {
			continue
		}
		c.several++
		if first := slots[0].kind().extension; slices.ContainsFunc(slots, func(at slot) bool { return at.kind().extension != first }) {
			c.described++
		}
	}
	return c
}

// chooseColumns gives pictures that are .jpg here and .png there one column, unless a sample has both.
func (s *stems) chooseColumns(c census) {
	extensions, doubled, kinds := map[slot]map[string]bool{}, map[slot]bool{}, map[slot]slot{}
	for _, slots := range c.samples {
		for i, at := range slots {
			if _, known := kinds[at]; !known {
				kinds[at] = at.kind()
				if extensions[kinds[at]] == nil {
					extensions[kinds[at]] = map[string]bool{}
				}
				extensions[kinds[at]][at.extension] = true
			}
			if slices.ContainsFunc(slots[:i], func(other slot) bool { return kinds[other] == kinds[at] }) {
				doubled[kinds[at]] = true
			}
		}
	}
	s.shared, s.plain = map[slot]string{}, map[string]bool{}
	columns := map[string]int{}
	for kind, seen := range extensions {
		if kind.extension == "" || doubled[kind] {
			columns[kind.role] += len(seen)
			continue
		}
		columns[kind.role]++
		if s.shared[kind] = slices.Min(slices.Collect(maps.Keys(seen))); seen["jpg"] {
			s.shared[kind] = "jpg"
		}
	}
	for role, n := range columns {
		s.plain[role] = n == 1
	}
}
