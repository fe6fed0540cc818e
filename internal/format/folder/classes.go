package folder

import (
	"path"
	"slices"
	"strings"

	"headrace/internal/format"
)

// classes says which folder of a sample's key is its class.
type classes struct {
	// names is nil if there are no labels.
	names []string
	// own are the folders at level of the keys, which have depth folders. One alone is a class if another split says so.
	own          []string
	depth, level int
	// revised means that the names are not those of the keys' folders alone.
	revised bool
}

// keyFolders returns the folders that the samples of these files lie in.
func (r *Rule) keyFolders(names []string) [][]string {
	if r.stems != nil {
		keys := make([]string, len(names))
		for i, name := range names {
			keys[i], _ = r.stems.place(name)
		}
		names = keys
	}
	folders := foldersOf(names)
	for i := 0; r.byFolder && i < len(folders); i++ { // the folder is the sample, and its class lies above
		folders[i] = folders[i][:max(0, len(folders[i])-1)]
	}
	return folders
}

func (r *Rule) findClasses(names []string) {
	r.classes = classesOf(r.keyFolders(names))
	if areSplits(r.own) || r.stems != nil && !slices.ContainsFunc(r.own, func(name string) bool { return !isShardNumber(name) }) {
		r.classes = classes{revised: true}
	}
}

// isShardNumber recognises the folders of img2dataset and its like.
func isShardNumber(name string) bool { return len(name) >= 5 && strings.Trim(name, "0123456789") == "" }

// classesOf finds the deepest level at which folders of one depth have several names.
func classesOf(folders [][]string) classes {
	if len(folders) == 0 || slices.ContainsFunc(folders, func(folder []string) bool { return len(folder) != len(folders[0]) }) {
		return classes{}
	}
	depth := len(folders[0])
	for level := depth - 1; level >= 0; level-- {
		if names := namesAt(folders, level); len(names) > 1 && (level == depth-1 || !areSplits(names)) {
			return classes{names: names, own: names, depth: depth, level: level}
		}
	}
	if depth == 0 {
		return classes{}
	}
	return classes{own: namesAt(folders, depth-1), depth: depth, level: depth - 1}
}

// ClassesIn returns the classes of another split's files, if they lie as this one's do.
func (r *Rule) ClassesIn(names []string) []string {
	theirs := classesOf(r.keyFolders(r.filter(names, func(name string) bool { return r.isData(name) })))
	if theirs.depth-theirs.level != r.depth-r.level {
		return nil
	}
	return theirs.names
}

// MayHaveClasses reports whether other splits' classes could matter.
func (r *Rule) MayHaveClasses() bool { return r.own != nil }

// Share takes in the classes of other splits, so that a label means the same in each. Unless they are known to be
// splits of this dataset, only those count that have a class in common with it.
func (r *Rule) Share(others [][]string, known bool) {
	all := r.own
	for grown := r.own != nil; grown; {
		grown = false
		for _, other := range others {
			meets := slices.ContainsFunc(other, func(name string) bool { _, found := slices.BinarySearch(all, name); return found })
			if joined := union(all, other); len(other) > 1 && !format.HasRoles(other) && len(joined) > len(all) && (meets || known && r.names != nil) {
				all, grown = joined, true
			}
		}
	}
	if len(all) > len(r.own) {
		r.revised = r.revised || !known || r.names == nil
		r.names = union(r.names, all)
	}
}

func (r *Rule) shareWithSplits(names []string) {
	if r.kept != nil {
		r.Share(r.classesBeside(names, r.splitLevel), true)
	}
}

// classesBeside returns the classes in each of the folders at a level.
func (r *Rule) classesBeside(names []string, level int) (others [][]string) {
	bySplit := map[string][]string{}
	for _, name := range names {
		split, _ := folderAt(name, level)
		bySplit[split] = append(bySplit[split], name)
	}
	for _, names := range bySplit {
		others = append(others, r.ClassesIn(names))
	}
	return others
}

// ShareWithin is Share for the splits that lie, among all of an archive's names, beside the one that holds own.
func (r *Rule) ShareWithin(own string, all func() ([]string, error)) error {
	parts := strings.Split(path.Dir(own), "/")
	level := slices.IndexFunc(parts[:min(r.level, len(parts))], func(part string) bool { return format.SplitWord(part) != "" })
	if level < 0 || r.own == nil {
		return nil
	}
	names, err := all()
	r.Share(r.classesBeside(names, level), false)
	return err
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func (c *classes) classOf(key string) (class string, ok bool) {
	class, depth := folderAt(key, c.level)
	return class, depth == c.depth
}
