package folder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"headrace/internal/format"
)

// Settings are the keys that NewRule reads.
var Settings = []string{"sample"}

// Rule says how the paths of files, loose or in archives, become samples and labels.
type Rule struct {
	byFolder bool
	// stems, if set, makes one sample of several files.
	stems *stems
	// kept, unless nil, has the chosen splits' folders at splitLevel.
	kept       map[string]bool
	splitLevel int
	// described has the folders beside which tables and scripts are passed over. It is nil where nothing is.
	described map[string]bool
	classes
	// doubt is another reading of the paths, which the user must rule out. Stray is a table that no sample takes in.
	doubt, stray string
	media        []string
}

// NewRule applies the user's options to the paths of a dataset, or of a fair part of it.
func NewRule(names []string, options format.Options) (*Rule, error) {
	sample := options.Settings["sample"]
	if !slices.Contains([]string{"", "file", "stem", "folder"}, sample) {
		return nil, fmt.Errorf("the setting sample is %q: it must be file, stem or folder", sample)
	}
	if sample == "" && options.EachFile {
		sample = "file"
	}
	if options.Name != "" {
		return nil, errors.New("files have no configurations: leave out name=")
	}
	r := &Rule{byFolder: sample == "folder"}
	if sample == "" || sample == "stem" {
		r.passOverDescriptions(names)
	}
	names = r.filter(names, r.isData)
	if err := r.findSplit(foldersOf(names), options.Split); err != nil {
		return nil, err
	}
	own := r.filter(names, r.keeps)
	labelled := true
	if !r.byFolder {
		labelled = r.findSamples(own, sample)
	}
	if labelled {
		r.findClasses(own)
		r.shareWithSplits(names)
	}
	if sample == "" {
		r.findStray(own, names)
	}
	return r, nil
}

// filter spares the usual case, in which all are kept, a copy.
func (*Rule) filter(names []string, keep func(string) bool) []string {
	drop := func(name string) bool { return !keep(name) }
	if !slices.ContainsFunc(names, drop) {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), drop)
}

// foldersOf returns each folder once. Files lie in few folders, so most questions look at those alone.
func foldersOf(names []string) (folders [][]string) {
	seen := map[string]bool{}
	for _, name := range names {
		if folder, _ := path.Split(name); !seen[folder] {
			seen[folder] = true
			folders = append(folders, strings.FieldsFunc(folder, func(c rune) bool { return c == '/' }))
		}
	}
	return folders
}

func namesAt(folders [][]string, level int) []string {
	names := map[string]bool{}
	for _, folder := range folders {
		if level < len(folder) {
			names[folder[level]] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func marksOf(names []string) []format.Mark {
	marks := make([]format.Mark, len(names))
	for i, name := range names {
		marks[i] = format.Mark{Spelling: name, Folder: true}
	}
	return marks
}

// areSplits tells the folders train and val from the classes bus and train.
func areSplits(names []string) bool {
	splits := format.Group(marksOf(names), nil)
	named := 0
	for _, s := range splits {
		if format.SplitWord(s.Name) != "" || format.NamesOtherSplit(s.Name) {
			named++
		}
	}
	return named > 1 && 2*named >= len(splits)
}

func (r *Rule) findSplit(folders [][]string, asked string) error {
	if asked == format.AllSplits {
		return nil
	}
	// Splits lie below the folders that all share, and those such as images and labels.
	names := namesAt(folders, 0)
	for len(names) > 0 && !areSplits(names) && !answers(names, asked) && (len(names) == 1 || format.HasRoles(names)) {
		r.splitLevel++
		names = namesAt(folders, r.splitLevel)
	}
	choices := cmp.Or(format.Listed(names), "none")
	switch {
	case asked == "" && areSplits(names):
		return fmt.Errorf("the folders %s are splits: choose one with split=, or pass split=%q to mix them", choices, format.AllSplits)
	case asked == "":
		return nil
	}
	chosen, err := format.Choose(format.Group(marksOf(names), nil), asked)
	if err != nil {
		return fmt.Errorf("the folders are %s, so %w", choices, err)
	}
	r.kept = map[string]bool{}
	for _, s := range chosen {
		for _, mark := range s.Marks {
			r.kept[mark.Spelling] = true
		}
	}
	return nil
}

func answers(names []string, asked string) bool {
	_, err := format.Choose(format.Group(marksOf(names), nil), asked)
	return asked != "" && err == nil
}

// passOverDescriptions applies to a folder of media, where a script or a table of a download's results is no sample.
func (r *Rule) passOverDescriptions(names []string) {
	if !slices.ContainsFunc(names, func(name string) bool { return format.MediaKind(name) == "" }) {
		return
	}
	for _, name := range names {
		if format.MediaKind(name) == "" {
			continue
		}
		if r.described == nil {
			r.described = map[string]bool{}
		}
		r.described[path.Dir(name)] = true
	}
}

func (r *Rule) isData(name string) bool {
	if r.byFolder { // the table of contents of a DICOM export belongs to no series
		return !strings.EqualFold(path.Base(name), "DICOMDIR")
	}
	if r.described == nil || format.MediaKind(name) != "" {
		return true
	}
	stem := format.CompanionStem(name)
	isReport := r.described[stem] && isShardNumber(path.Base(stem))
	return !isReport && !format.IsNote(name)
}

func (r *Rule) keeps(name string) bool {
	if r.kept == nil {
		return r.isData(name)
	}
	split, _ := folderAt(name, r.splitLevel)
	return r.kept[split] && r.isData(name)
}

// folderAt returns the name of a path's folder at a level, and how many folders the path has.
func folderAt(name string, level int) (folder string, depth int) {
	for {
		part, rest, found := strings.Cut(name, "/")
		if !found {
			return folder, depth
		}
		if name = rest; part == "" {
			continue
		}
		if depth == level {
			folder = part
		}
		depth++
	}
}

// Description is empty where each file is a sample that only its own folders label, as format.Described needs it.
func (r *Rule) Description() string {
	if r.stems == nil && r.described == nil && !r.revised {
		return ""
	}
	return fmt.Sprintf(" samples %v %v %q", r.stems, r.described != nil, r.names)
}
