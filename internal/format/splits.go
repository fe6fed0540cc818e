package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"headrace/internal/source"
	"headrace/internal/store"
)

// The usual names of splits, and the name that mixes all of a dataset's.
const Train, Validation, Test, AllSplits = "train", "validation", "test", "all"

var usualSplits = map[string]string{
	"train": Train, "training": Train,
	"validation": Validation, "valid": Validation, "dev": Validation, "val": Validation,
	"test": Test, "testing": Test, "eval": Test, "evaluation": Test,
}

// SplitName makes the Reader that embeds it a Splitter.
type SplitName string

// Split implements Splitter.
func (s SplitName) Split() string { return string(s) }

// UsualSplit returns Train, Validation or Test for a word that marks one of them, and else nothing.
func UsualSplit(word string) string { return usualSplits[strings.ToLower(word)] }

// SplitWord finds the word that marks a split in a path, outermost first. It is a whole word, so not the "val"
// of "retrieval". A part of the path with words for two splits has none.
func SplitWord(name string) string {
	for part := range strings.SplitSeq(strings.ToLower(name), "/") {
		if word := soleSplitWord(part); word != "" {
			return word
		}
	}
	return ""
}

func soleSplitWord(part string) (found string) {
	for word := range strings.FieldsFuncSeq(part, func(c rune) bool { return !unicode.IsLetter(c) }) {
		if usual := usualSplits[word]; usual != "" && found != "" && usual != usualSplits[found] {
			return ""
		} else if usual != "" {
			found = cmp.Or(found, word)
		}
	}
	return found
}

// OtherSplits returns what the other splits would be called beside a name with a split's word: val2017 for train2017.
func OtherSplits(name string) (others []string) {
	own := SplitWord(name)
	if own == "" {
		return nil
	}
	for _, word := range slices.Sorted(maps.Keys(usualSplits)) {
		other := letters.ReplaceAllStringFunc(name, func(found string) string {
			switch {
			case !strings.EqualFold(found, own):
				return found
			case found == own:
				return word
			case found == strings.ToUpper(own):
				return strings.ToUpper(word)
			}
			return strings.ToUpper(word[:1]) + word[1:]
		})
		if word != own {
			others = append(others, other)
		}
	}
	return others
}

var letters = regexp.MustCompile(`\pL+`)

// FindSplit returns the position of the name that the user means, or -1. A split also answers to its usual name,
// and validation to any of its words.
func FindSplit(asked string, names []string) int {
	if exact := slices.Index(names, asked); exact >= 0 {
		return exact
	}
	answers := func(name string) bool {
		usual := UsualSplit(name)
		return strings.EqualFold(name, asked) || usual != "" && usual == asked || usual == Validation && UsualSplit(asked) == usual
	}
	first := slices.IndexFunc(names, answers)
	if slices.ContainsFunc(names[first+1:], answers) {
		return -1
	}
	return first
}

// ChooseSplits returns the positions of the splits that the user asked for: one, a pattern, several joined by "+", or all.
func ChooseSplits(asked string, names []string) (chosen []int, err error) {
	if exact := slices.Index(names, asked); exact >= 0 {
		return []int{exact}, nil
	}
	switch {
	case asked == AllSplits, asked == "" && len(names) < 2:
		for i := range names {
			chosen = append(chosen, i)
		}
		return chosen, nil
	case asked == "":
		return nil, fmt.Errorf("there are several splits (%s): choose one with split=, or pass split=%q to mix them", Listed(names), AllSplits)
	case len(names) == 0:
		return nil, errors.New("the names show no splits: leave out split=")
	case strings.Contains(asked, "["):
		return nil, fmt.Errorf("the split %q is a slice: open the whole split", asked)
	}
	for name := range strings.SplitSeq(asked, "+") {
		found := matchSplits(strings.TrimSpace(name), names)
		if len(found) == 0 {
			return nil, errNoSplit(strings.TrimSpace(name), names)
		}
		for _, i := range found {
			if !slices.Contains(chosen, i) {
				chosen = append(chosen, i)
			}
		}
	}
	return chosen, nil
}

func matchSplits(asked string, names []string) (found []int) {
	if i := FindSplit(asked, names); i >= 0 {
		return []int{i}
	}
	for i, name := range names {
		if matches, _ := path.Match(asked, name); matches { // a bad pattern matches nothing
			found = append(found, i)
		}
	}
	return found
}

func errNoSplit(asked string, names []string) error {
	near := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return UsualSplit(asked) == "" || UsualSplit(SplitWord(name)) != UsualSplit(asked)
	})
	if len(near) < 2 {
		return fmt.Errorf("there is no split %q: the splits are %s", asked, Listed(names))
	}
	const mostJoined = 4
	together := strings.Join(near, "+")
	if len(near) > mostJoined {
		together = "*" + SplitWord(near[0]) + "*"
	}
	return fmt.Errorf("several splits could be %q: the splits are %s. Choose one, such as split=%q, or mix them with split=%q",
		asked, Listed(names), near[0], together)
}

// ChooseFiles keeps those of a format's files whose names put them in the split that was asked for. Only files that
// the user named may mix splits unasked. It refuses a file beside its compressed copy.
func ChooseFiles(listing *source.Listing, files []*store.Object, options Options) ([]*store.Object, error) {
	if options.Name == "" && (options.Split == AllSplits || options.Split == "" && !listing.Folder) {
		return files, refuseCopies(listing, files)
	}
	found, err := FindSplits(files, "", options)
	if err == nil && found.Splits == nil && options.Split != "" && options.Split != AllSplits {
		_, err = ChooseSplits(options.Split, nil)
	}
	if files = found.Files; err == nil && found.Splits != nil {
		var chosen []*Split
		chosen, err = Choose(found.Splits, options.Split)
		files = Merge(chosen).Files
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listing.Label, err)
	}
	return files, refuseCopies(listing, files)
}

func refuseCopies(listing *source.Listing, files []*store.Object) error {
	copies := map[string]string{}
	for _, file := range files {
		if extension := path.Ext(file.Name); slices.Contains(compressedExtensions, strings.ToLower(extension)) {
			copies[strings.TrimSuffix(file.Name, extension)] = file.Name
		}
	}
	for _, file := range files {
		if packed := copies[file.Name]; packed != "" {
			return fmt.Errorf("%s holds both %s and %s, which would give each row twice: choose with a glob", listing.Label, file.Name, packed)
		}
	}
	return nil
}

// Listed joins names for a message, and cuts a long list short.
func Listed(names []string) string {
	const most = 60
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
