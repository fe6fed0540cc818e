package frame

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// noKey stands for null. It is not UTF-8, so no key spells it, and every form leaves it as it is.
const noKey = "\xff"

// keys are values to look up, as text.
type keys struct {
	texts   []string
	hasText bool
}

// keysOf copies the text.
func keysOf(values []scalar, name string) (k keys, _ error) {
	k.texts = make([]string, len(values))
	for i, value := range values {
		if value.kind == float && math.IsNaN(value.float()) { // as pandas makes of integers with gaps
			value.kind = null
		} else if value.kind == float {
			if value = value.canonical(); value.kind == float {
				return k, fmt.Errorf("keys are text or whole numbers, and %q holds %s", name, value)
			}
		}
		if k.texts[i] = strings.Clone(value.String()); value.kind == null {
			k.texts[i] = noKey
		}
		k.hasText = k.hasText || value.kind == text || value.kind == boolean
	}
	return k, nil
}

const mostExamples = 3

// examples quotes the first few keys that are chosen.
func (k keys) examples(chosen func(i int) bool) (count int, list string) {
	var shown []string
	for i, key := range k.texts {
		if !chosen(i) {
			continue
		} else if count++; count > mostExamples {
			continue
		}
		if key == noKey {
			key = "null"
		} else if k.hasText {
			key = fmt.Sprintf("%.200q", key)
		}
		shown = append(shown, key)
	}
	return count, strings.Join(shown, ", ")
}

// form is what is compared of a key: one of fileForms, "digits" without zeros in front, or a folder's level.
type form string

// fileForms run from the strictest.
var fileForms = []form{"exact", "path", "name", "stem", "number"}

func (f form) of(key string) string {
	switch f {
	case "exact":
		return key
	case "path":
		return noExtension(key)
	case "name":
		return key[strings.LastIndexAny(key, `/\`)+1:]
	case "stem":
		return noExtension(form("name").of(key))
	case "number":
		return form("digits").of(form("stem").of(key))
	case "digits":
		if bare := strings.TrimLeft(key, "0"); key != "" && strings.Trim(bare, "0123456789") == "" {
			return key[min(len(key)-len(bare), len(key)-1):]
		}
		return key
	}
	level, rest, _ := strings.Cut(string(f), " ")
	number, _ := strconv.Atoi(level) // levelForm wrote it
	if parts := strings.Split(key, "/"); number < len(parts) {
		return form(rest).of(parts[number])
	}
	return noKey
}

func levelForm(level int, againstNumbers bool) form {
	if againstNumbers {
		return form(fmt.Sprint(level, " digits"))
	}
	return form(fmt.Sprint(level, " exact"))
}

func (f form) keepsFolders() bool { return f == "exact" || f == "path" }

func (f form) argument() string {
	return strings.Replace(strconv.Quote(string(f)), "digits", "number", 1)
}

// noExtension takes .gz along with the extension before it. One starts with a letter, unlike the end of a DICOM UID.
func noExtension(key string) string {
	cut := func(key string) string {
		dot := strings.LastIndexByte(key, '.')
		if dot < 1 || key[dot-1] == '/' || dot == len(key)-1 || len(key)-dot > 11 {
			return key
		}
		for i, c := range []byte(key[dot+1:]) {
			if (c|0x20)-'a' > 'z'-'a' && (i == 0 || c-'0' > 9) {
				return key
			}
		}
		return key[:dot]
	}
	bare := cut(key)
	if slices.Contains([]string{".gz", ".bz2", ".xz", ".zst"}, key[len(bare):]) {
		return cut(bare)
	}
	return bare
}

// matcher finds the row of a table that has a sample's key.
type matcher struct {
	ours, theirs form
	// rows has the first row with each key, from 1, and firsts that of each row's own key.
	rows   map[string]int64
	firsts []int64
}

func newMatcher(theirs keys, ourForm, theirForm form) *matcher {
	m := &matcher{ours: ourForm, theirs: theirForm, rows: make(map[string]int64, len(theirs.texts)), firsts: make([]int64, len(theirs.texts))}
	for i, key := range theirs.texts {
		if key = theirForm.of(key); key != noKey && m.rows[key] == 0 {
			m.rows[key] = int64(i + 1)
		}
		m.firsts[i] = m.rows[key]
	}
	return m
}

func (m *matcher) row(key string) int64 { return m.rows[m.ours.of(key)] }

func (m *matcher) in(ours form) *matcher { return &matcher{ours, m.theirs, m.rows, m.firsts} }

// fit counts the keys that have a row, of every so many.
func (m *matcher) fit(ours keys, every int) (found int) {
	for i := 0; i < len(ours.texts); i += every {
		if m.row(ours.texts[i]) > 0 {
			found++
		}
	}
	return found
}

const triedKeys = 20_000

// guess takes the strictest forms of those that match the most samples.
func guess(ours, theirs keys, areFiles bool) *matcher {
	best, forms := newMatcher(theirs, "exact", "exact"), fileForms
	if !areFiles {
		forms = []form{"exact", "digits"}
	}
	if !areFiles && ours.hasText == theirs.hasText || best.fit(ours, 1) == len(ours.texts) {
		return best
	}
	hasFolder := func(key string) bool { return strings.ContainsAny(key, `/\`) }
	// A guess may drop a folder that only one side names, but test/7.jpg is not train/7.jpg.
	bothHaveFolders := slices.ContainsFunc(ours.texts, hasFolder) && slices.ContainsFunc(theirs.texts, hasFolder)
	every, exact := (len(ours.texts)+triedKeys-1)/triedKeys, best
	most := best.fit(ours, every)
	for _, theirForm := range forms {
		shaped := exact
		if slices.ContainsFunc(theirs.texts, func(key string) bool { return theirForm.of(key) != key }) {
			shaped = newMatcher(theirs, "exact", theirForm)
		} else if theirForm != "exact" {
			continue
		}
		for _, ourForm := range forms {
			if found := shaped.in(ourForm).fit(ours, every); found > most && (!bothHaveFolders || ourForm.keepsFolders() || theirForm.keepsFolders()) {
				most, best = found, shaped.in(ourForm)
			}
		}
	}
	return best
}

// refuseRival finds a level of folders that fits the table as well as a guess that drops it.
// Classes named 0 to 9 are no rival to files named 0 to 999, if the table has a row for each file and no other.
func (m *matcher) refuseRival(ours, theirs keys) error {
	matched, levels := m.fit(ours, 1), 0
	if m.ours.keepsFolders() && matched > 0 {
		return nil
	}
	used := map[int64]bool{0: true}
	for _, key := range ours.texts {
		used[m.row(key)], levels = true, max(levels, strings.Count(key, "/"))
	}
	exact := newMatcher(theirs, "exact", "exact")
	for level := range levels {
		rival, found, differs, example, rivalUsed := exact.in(levelForm(level, !theirs.hasText)), 0, false, "", map[int64]bool{0: true}
		for _, key := range slices.Backward(ours.texts) {
			row := rival.row(key[:max(0, strings.LastIndexByte(key, '/'))])
			if differs, rivalUsed[row] = differs || row != m.row(key), true; row > 0 {
				found, example = found+1, key
			}
		}
		if found < max(1, matched) || !differs || len(used)-1 == len(m.rows) && len(rivalUsed) < len(used) {
			continue
		}
		also := ""
		if matched > 0 {
			also = ". They also fit the last part of the path: for that, pass match=" + m.ours.argument()
		}
		return fmt.Errorf("the table's keys fit a folder, such as %q of %q: for that, pass match=%d%s", strings.Split(example, "/")[level], example, level, also)
	}
	return nil
}
