package huggingface

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"headrace/internal/format"
	"headrace/internal/format/folder"
	"headrace/internal/source"
	"headrace/internal/store"
)

// A card's few figures are no dataset.
const mostFigures = 8

var (
	neverData = []string{"config.json", infoName, legacyInfoName, dictName, "dummy_data.zip"}
	mapCache  = regexp.MustCompile(`^cache-[0-9a-f]{16}.*\.arrow$`)
)

func dataFiles(listing *source.Listing) []*store.Object {
	return slices.DeleteFunc(slices.Clone(format.Data(listing)), func(o *store.Object) bool {
		base := path.Base(o.Name)
		return slices.Contains(neverData, base) || strings.HasPrefix(base, "cache-") && mapCache.MatchString(base) || format.IsFolderMarker(o)
	})
}

// discover fills the layout from the names of the files.
func (l *layout) discover(files []*store.Object, options format.Options) error {
	if !l.listing.Folder && options.Split+options.Name == "" {
		l.splits = []*format.Split{{Name: format.Train, Files: files}}
		return nil
	}
	// With Megatron's pairs, name= is a key in the files' names.
	if options.Name != "" && options.Name != format.DefaultConfig && hasFiles(files, ".idx") {
		l.innerName, options.Name = options.Name, ""
		files = slices.DeleteFunc(slices.Clone(files), func(o *store.Object) bool { return !strings.Contains(o.Name, "_"+l.innerName+"_") })
		if len(files) == 0 {
			return fmt.Errorf("no file has %q in its name: check name=", l.innerName)
		}
	}
	found, err := format.FindSplits(files, "", options)
	if l.splits, l.outside = found.Splits, found.Outside; err != nil || l.splits != nil {
		return err
	}
	if found.Chance != "" && options.Split != "" && options.Split != format.AllSplits {
		return fmt.Errorf("%s may be a split, or one class or topic among the others: for it alone, open %q; for all files, leave out split=",
			found.Chance, folder.RootOf(l.listing)+found.Chance+"*")
	}
	l.splits = []*format.Split{{Name: format.Train, Files: found.Files}}
	l.unsplit = true
	return nil
}

// choose returns the splits that the user asked for: one, several joined by "+", or all.
func (l *layout) choose(asked string) ([]*format.Split, error) {
	isAbsent := func(s *format.Split) bool { return len(s.Files) == 0 && l.globs[s.Name] != nil }
	present := slices.DeleteFunc(slices.Clone(l.splits), isAbsent)
	for _, s := range l.splits {
		if isAbsent(s) && (len(present) == 0 || asked == format.AllSplits || slices.Contains(strings.Split(asked, "+"), s.Name)) {
			return nil, fmt.Errorf("README.md puts the split %s in %s, and no file matches: download those files, or name other splits or a glob",
				s.Name, format.Listed(l.globs[s.Name]))
		}
	}
	return format.Choose(present, asked)
}

// refuseLoss finds media and their annotations of which one lies in the chosen splits, and the other in none.
func (l *layout) refuseLoss(chosen []*format.Split, all *format.Split) error {
	isMedia := func(o *store.Object) bool { return format.MediaKind(o.Name) != "" }
	isTable := func(o *store.Object) bool { return format.HasExtension(o.Name, ".csv", ".tsv", ".json", ".txt") }
	media, tables := keep(all.Files, isMedia), l.outside
	if zips := keep(all.Files, func(o *store.Object) bool { return format.HasExtension(o.Name, ".zip") }); len(zips) > 0 {
		return l.refuseLossBesideZips(zips, chosen)
	} else if len(media) == 0 {
		media, tables = keep(l.outside, isMedia), keep(all.Files, isTable)
		if len(media) <= mostFigures && !slices.ContainsFunc(media, func(o *store.Object) bool {
			return format.SplitWord(path.Dir(o.Name)) != "" || format.NamesInputs(path.Dir(o.Name))
		}) {
			return nil
		}
	}
	for _, table := range tables {
		if len(media) > 0 && l.annotates(table, chosen) {
			return folder.ErrAnnotations(l.listing.Label, folder.RootOf(l.listing), folder.NamesOf(media), table.Name)
		}
	}
	return nil
}

func (l *layout) refuseLossBesideZips(zips []*store.Object, chosen []*format.Split) error {
	others := slices.Clone(l.outside)
	for _, s := range l.splits {
		if !slices.Contains(chosen, s) && format.NamesAnnotations(s.Name) {
			others = append(others, s.Files...)
		}
	}
	for _, other := range others {
		if l.annotates(other, chosen) {
			return fmt.Errorf("%s holds %s, which may annotate the files of %s: open each by its own path, such as %q",
				l.listing.Label, other.Name, zips[0].Name, zips[0].URL())
		}
	}
	return nil
}

func (l *layout) annotates(file *store.Object, chosen []*format.Split) bool {
	return format.MayAnnotate(file.Name) && (!l.dropMetadata || !format.IsMetadata(file.Name)) &&
		slices.ContainsFunc(chosen, func(s *format.Split) bool { return format.MayDescribe(file.Name, s.Name) })
}

func keep(files []*store.Object, wanted func(*store.Object) bool) (kept []*store.Object) {
	for _, file := range files {
		if wanted(file) {
			kept = append(kept, file)
		}
	}
	return kept
}
