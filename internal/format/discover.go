package format

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"headrace/internal/store"
)

var shardedName = regexp.MustCompile(`^(\w+(?:\.\w+)*)-\d{5}-of-\d{5}.*\.`)

// Found is what paths tell of splits.
type Found struct {
	// Files are those of the configuration.
	Files []*store.Object
	// Splits is nil if the paths tell none.
	Splits []*Split
	// Outside are the files of another kind that lie in no split, such as annotations.
	Outside []*store.Object
	// Chance is a folder or a file that has a split's word by accident, to all appearances.
	Chance string
	// marked counts the splits that the rule found by itself.
	marked int
}

// A rule finds the part of a path that tells its split. The Spelling is empty if none does.
type rule func(name string) Mark

// Discover finds the splits that the names of files below root tell.
// The first rule that finds several splits wins, and failing that the first that finds one.
func Discover(files []*store.Object, root string) Found {
	best, shared := Found{Files: files}, SharedFolder(files)
	rules := []rule{shardedRule(root + "data/"), folderRule(shared), shardedRule(""), fileRule, folderRule(root)}
	for i, rule := range rules {
		found := apply(files, shared, rule)
		// Outside data/, numbered shards are splits only if they say so, and "squad-train" is left to the next rule.
		const shardedAnywhere = 2
		if i == shardedAnywhere && (found.marked < 2 || !slices.ContainsFunc(found.Splits, func(s *Split) bool { return UsualSplit(s.Name) != "" })) {
			continue
		}
		if found.marked > 1 {
			return found
		} else if best.Splits == nil && (found.Splits != nil || best.Chance == "") {
			best = found
		}
	}
	return best
}

// SharedFolder is the prefix of folders that all names have.
func SharedFolder(files []*store.Object) (shared string) {
	for i, file := range files {
		if i == 0 {
			shared, _ = path.Split(file.Name)
		}
		for !strings.HasPrefix(file.Name, shared) {
			shared, _ = path.Split(shared[:len(shared)-1])
		}
	}
	return shared
}

// shardedRule reads a name such as train-00000-of-00002.parquet, in the given folder or else in any.
func shardedRule(in string) rule {
	return func(name string) Mark {
		if folder, base := path.Split(name); (in == "" || folder == in) && strings.Contains(base, "-of-") {
			if found := shardedName.FindStringSubmatch(base); found != nil {
				return Mark{Above: folder, Spelling: found[1], exact: true}
			}
		}
		return Mark{}
	}
}

// folderRule takes the outermost folder below root, since a class may be called "train" too.
func folderRule(root string) rule {
	known := map[string]Mark{}
	return func(name string) Mark {
		folders, _ := path.Split(name)
		mark, ok := known[folders]
		if !ok {
			above := root
			for folder := range strings.SplitSeq(strings.TrimPrefix(folders, root), "/") {
				if SplitWord(folder) != "" {
					mark = Mark{Above: above, Spelling: folder, Folder: true}
					break
				}
				above += folder + "/"
			}
			known[folders] = mark
		}
		return mark
	}
}

func fileRule(name string) Mark {
	folder, base := path.Split(name)
	// The word may stand where an extension would, as in wiki.valid.
	if stem, extension := CutExtension(base); UsualSplit(extension) == "" {
		base = stem
	}
	if SplitWord(base) == "" {
		return Mark{}
	}
	return Mark{Above: folder, Spelling: base}
}

// apply also makes splits of the files that the rule passes over, if they are of the same kind: holdout/ beside train/.
func apply(files []*store.Object, shared string, rule rule) Found {
	found := Found{Files: files}
	if !slices.ContainsFunc(files, func(file *store.Object) bool { return rule(file.Name).Spelling != "" }) {
		return found
	}
	marks, kinds, aboves := make([]Mark, len(files)), map[string]bool{}, map[string]bool{}
	for i, file := range files {
		if marks[i] = rule(file.Name); marks[i].Spelling != "" {
			kinds[kindOf(file.Name)], aboves[marks[i].Above] = true, true
		}
	}
	var e evidence
	var members []*store.Object
	for i, file := range files {
		mark := marks[i]
		switch {
		case mark.Spelling != "":
			e.marked.add(mark, file)
		case isAnswerTemplate(file.Name), IsMetadata(file.Name), !kinds[kindOf(file.Name)]:
			found.Outside = append(found.Outside, file)
			continue
		default:
			mark = markBelow(file.Name, shared, aboves)
			e.others.add(mark, file)
		}
		marks[len(members)], members = mark, append(members, file)
	}
	if found.marked = len(Group(e.marked.marks, nil)); e.isChance(found.marked, found.Outside) {
		first := e.marked.marks[0]
		if !first.Folder && MediaKind(e.marked.first.Name) != "" || e.others.count == 0 {
			return Found{Files: files}
		}
		return Found{Files: files, Chance: first.Above + first.Spelling}
	}
	found.Splits = Group(marks[:len(members)], members)
	return found
}

// kindOf is the same for files that could be parts of one dataset.
func kindOf(name string) string {
	if HoldsRows(name) {
		return "rows"
	} else if kind := MediaKind(name); kind != "" {
		return kind
	}
	return "." + PlainExtension(name)
}

// markBelow returns the part of a path that lies beside the marks of other files.
func markBelow(name, shared string, aboves map[string]bool) Mark {
	above, _ := path.Split(name)
	for len(above) > len(shared) && !aboves[above] {
		above, _ = path.Split(above[:len(above)-1])
	}
	part, _, folder := strings.Cut(name[len(above):], "/")
	if !folder {
		part, _ = CutExtension(part)
	}
	return Mark{Above: above, Spelling: part, Folder: folder}
}

// IsMetadata recognises the table that describes a folder of media.
func IsMetadata(name string) bool {
	base := path.Base(name)
	return base == "metadata.csv" || base == "metadata.jsonl" || base == "metadata.parquet"
}
