package folder

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"headrace/internal/format"
)

// mostRoles bounds the folders that may each hold one part of every sample.
const mostRoles = 8

// eitherWords name classes in some datasets, and the halves of a sample in others.
var eitherWords = strings.Fields("left right hr lr noisy clean blur blurred sharp source output outputs before after")

// findSamples decides what one sample is, unless the user has, and reports whether folders may be classes.
func (r *Rule) findSamples(names []string, sample string) (labelled bool) {
	s, c, certain := findRoles(names)
	if s == nil {
		s, c = findStems(names, sample == "stem")
		certain = true
	}
	switch {
	case s == nil:
		return true
	case sample == "file":
		r.revised = true
		folders := foldersOf(names)
		if s.roleLevel >= 0 {
			return !format.HasRoles(namesAt(folders, s.roleLevel))
		}
		return slices.ContainsFunc(classesOf(folders).own, func(name string) bool { return !isShardNumber(name) })
	case sample == "" && !certain:
		r.doubt = format.Listed(namesAt(foldersOf(names), s.roleLevel))
	}
	s.chooseColumns(c)
	r.stems = s
	return true
}

// findRoles finds folders that may each hold a part of a sample. That is certain if their names say so, and all annotations pair up.
func findRoles(names []string) (_ *stems, _ census, certain bool) {
	folders := foldersOf(names)
	for level := 0; ; level++ {
		roles := namesAt(folders, level)
		if len(roles) == 0 {
			return nil, census{}, false
		}
		named := format.HasRoles(roles)
		if !named && (len(roles) < 2 || len(roles) > mostRoles || !mayBeRoles(roles, names, level)) {
			continue
		}
		s := &stems{roleLevel: level, suffixes: true}
		c := s.count(names)
		if named {
			return s, c, c.several > 0 && !hasOrphan(c)
		} else if 2*c.several > len(c.samples) && !areSplits(roles) {
			return s, c, false
		}
	}
}

// mayBeRoles holds if a name hints at it, or no two of the folders have files of one extension.
func mayBeRoles(roles, names []string, level int) bool {
	if slices.ContainsFunc(roles, func(name string) bool {
		return format.NamesAnnotations(name) || slices.Contains(eitherWords, strings.ToLower(name))
	}) {
		return true
	}
	owners := map[string]string{}
	for _, name := range names {
		role, _ := folderAt(name, level)
		if owner, seen := owners[path.Ext(name)]; seen && owner != role && role != "" {
			return false
		} else if role != "" {
			owners[path.Ext(name)] = role
		}
	}
	return true
}

func hasOrphan(c census) bool {
	for _, slots := range c.samples {
		if !slices.ContainsFunc(slots, func(at slot) bool { return at.role == "" || format.NamesInputs(at.role) }) {
			return true
		}
	}
	return false
}

// findStems groups the files of one folder, if any media have a companion or most files have a namesake.
func findStems(names []string, asked bool) (*stems, census) {
	s, first := &stems{roleLevel: -1, suffixes: true}, slot{}
	varied, suffixed := false, 0
	for i, name := range names {
		_, at := s.place(name)
		if i == 0 {
			first = at
		}
		if varied = varied || at != first; at.role != "" {
			suffixed++
		}
	}
	if !varied && !asked {
		return nil, census{}
	}
	c := s.count(names)
	if suffixed > 0 && hasOrphan(c) { // a picture may be called gas_mask.jpg
		s.suffixes = false
		c = s.count(names)
	}
	if asked || c.described > 0 || 2*c.several >= len(c.samples) {
		return s, c
	}
	return nil, census{}
}

// findStray finds a table among the files that is no part of a sample. Those above the splits belong to each.
func (r *Rule) findStray(own, all []string) {
	anchored := map[string]bool{}
	for _, name := range own {
		if r.described != nil && format.MediaKind(name) != "" {
			r.media = append(r.media, name)
		}
		if r.stems != nil && !format.MayAnnotate(name) {
			key, _ := r.stems.place(name)
			anchored[key] = true
		}
	}
	for _, name := range all {
		switch kept := r.keeps(name); {
		case kept && r.stems != nil && r.pairs(name, anchored):
		case r.media == nil:
			if kept && format.HoldsRows(name) && r.stems == nil && len(own) > 1 && r.own == nil {
				r.stray = name
				return
			}
		case format.MayAnnotate(name) && (kept || r.isAbove(name)):
			r.stray = name
			return
		}
	}
}

// pairs takes a caption whose picture is missing for a part of a sample, if it lies among others that have theirs.
func (r *Rule) pairs(name string, anchored map[string]bool) bool {
	key, at := r.stems.place(name)
	return anchored[key] || at.extension == "txt" && r.described[path.Dir(name)] || isShardNumber(path.Base(path.Dir(name)))
}

// isAbove reports whether a file lies in no split, and is not named after another.
func (r *Rule) isAbove(name string) bool {
	folder, _ := folderAt(name, r.splitLevel)
	if format.SplitWord(folder) != "" || r.described[path.Dir(name)] && folder != "" {
		return false
	}
	for split := range r.kept {
		if format.MayDescribe(name, split) {
			return true
		}
	}
	return false
}

// Groups reports whether a sample has several files of one name.
func (r *Rule) Groups() bool { return r.stems != nil }

// Refusal names both readings of paths that have two. Whole means that the user did not pick the files,
// and root is what goes before a name to open it.
func (r *Rule) Refusal(label, root string, whole bool) error {
	switch {
	case r.stray != "" && whole && r.media != nil:
		return ErrAnnotations(label, root, r.media, r.stray)
	case r.doubt != "":
		return fmt.Errorf(`%s: the folders %s may each hold a part of every sample, or be unrelated. To pair their files by name, pass `+
			`format_options={"sample": "stem"}; to make each file a sample, pass format_options={"sample": "file"}`, label, r.doubt)
	case r.stray != "" && whole:
		return fmt.Errorf(`%s holds the table or shard %s among other files. For its rows, open %q, or a glob of such files; `+
			`to make each file a sample, pass format_options={"sample": "file"}`, label, r.stray, root+r.stray)
	}
	return nil
}

// ErrAnnotations refuses media beside a file that may label them, which reading them alone would lose.
func ErrAnnotations(label, root string, media []string, annotations string) error {
	folder, _ := path.Split(media[0])
	var extensions []string
	for _, name := range media {
		for !strings.HasPrefix(name, folder) {
			folder, _ = path.Split(folder[:len(folder)-1])
		}
		if extension := path.Ext(name); !slices.Contains(extensions, extension) {
			extensions = append(extensions, extension)
		}
	}
	pattern := "**/*" + extensions[0]
	if len(extensions) > 1 {
		pattern = "**/*{" + strings.Join(extensions, ",") + "}"
	}
	return fmt.Errorf(`%s holds media, such as %s, and %s, which may annotate them. Open the media as %q and the annotations as %q, `+
		`which ds.join can add if they are a table; or pass format_options={"sample": "file"} to take the files as they are, with no annotations`,
		label, media[0], annotations, root+folder+pattern, root+annotations)
}
