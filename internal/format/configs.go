package format

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"headrace/internal/store"
)

// DefaultConfig is the configuration that needs no choice.
const DefaultConfig = "default"

// converted matches a file of the Hub's Parquet copy of a dataset: CONFIGURATION/SPLIT/0000.parquet.
var converted = regexp.MustCompile(`^([^/=]+/)([^/=]*\pL[^/=]*)/\d{4}\.parquet$`)

// FindSplits is Discover for the configuration that the user asked for. Folders that each hold shards of the same split,
// as en/train and fr/train do, are configurations, and so are those of the Hub's Parquet copy.
func FindSplits(files []*store.Object, root string, options Options) (Found, error) {
	discover, hub := Discover, isConverted(files, root)
	if hub {
		discover = discoverConverted
	}
	found := discover(files, root)
	configs, needed := found.configs()
	needed = needed || hub && len(configs) > 1
	name := options.Name
	if name == "" && needed && configs[DefaultConfig] != nil {
		name = DefaultConfig
	}
	switch names := slices.Sorted(maps.Keys(configs)); {
	case configs[name] != nil:
		return discover(configs[name], root), nil
	case name == AllSplits, name == DefaultConfig && !needed, name == "" && !needed:
		return found, nil
	case name == "":
		return found, fmt.Errorf("there are several configurations (%s): choose one with name=, or pass name=%q to mix them", Listed(names), AllSplits)
	case len(names) == 0 || len(names) == 1 && names[0] == DefaultConfig:
		return found, errors.New("it has no configurations: leave out name=")
	default:
		return found, fmt.Errorf("there is no configuration %q: the configurations are %s", name, Listed(names))
	}
}

// isConverted also recognises a download of the Hub's Parquet copy, if it has a usual split.
func isConverted(files []*store.Object, root string) bool {
	outer, inner := false, false
	for _, file := range files {
		parts := converted.FindStringSubmatch(strings.TrimPrefix(file.Name, root))
		if parts == nil {
			return false
		}
		outer, inner = outer || SplitWord(parts[1]) != "", inner || SplitWord(parts[2]) != ""
	}
	return inner && !outer || len(files) > 0 && strings.Contains(strings.ReplaceAll(files[0].URL(), "%2F", "/"), "@refs/convert/parquet/")
}

// discoverConverted takes any folder for a split, whatever its name.
func discoverConverted(files []*store.Object, root string) Found {
	marks := make([]Mark, len(files))
	for i, file := range files {
		parts := converted.FindStringSubmatch(strings.TrimPrefix(file.Name, root))
		marks[i] = Mark{Above: root + parts[1], Spelling: parts[2], Folder: true}
	}
	return Found{Files: files, Splits: Group(marks, files)}
}

// configs groups the shards by the folder that their split lies in, and reports whether one must be chosen.
func (f Found) configs() (configs map[string][]*store.Object, needed bool) {
	configs = map[string][]*store.Object{}
	names, shared := map[string]string{}, sharedAbove(f.Splits)
	for _, s := range f.Splits {
		kinds := map[string]bool{}
		for i, mark := range s.Marks {
			file := s.Files[i]
			if MediaKind(file.Name) != "" {
				return nil, false
			}
			if _, known := names[mark.Above]; !known {
				names[mark.Above] = configFamily(mark.Above)
			}
			if HoldsRows(file.Name) || !mark.Folder && !IsScript(file.Name) {
				kinds[names[mark.Above]] = true
			}
			name := configName(mark.Above, shared)
			configs[name] = append(configs[name], file)
		}
		needed = needed || len(kinds) > 1
	}
	for _, files := range configs {
		slices.SortStableFunc(files, func(a, b *store.Object) int { return strings.Compare(a.Name, b.Name) })
	}
	return configs, needed
}

func sharedAbove(splits []*Split) string {
	var folders []*store.Object
	for _, s := range splits {
		for i, mark := range s.Marks {
			if i == 0 || mark.Above != s.Marks[i-1].Above {
				folders = append(folders, &store.Object{Name: strings.TrimSuffix(mark.Above, "/")})
			}
		}
	}
	return SharedFolder(folders)
}

func configName(above, shared string) string {
	if above == "" {
		return DefaultConfig
	}
	return strings.TrimSuffix(above[len(shared):], "/")
}

// configFamily is the same for folders that only number shards, or partition them.
func configFamily(above string) string {
	var families []string
	for part := range strings.SplitSeq(above, "/") {
		if family := (Mark{Spelling: part}).family(); family != "" && !strings.Contains(part, "=") {
			if strings.Trim(part, "0123456789") != part && !hasWord(part, []string{"part", "shard"}) {
				family = part // a date or a version
			}
			families = append(families, family)
		}
	}
	return strings.Join(families, "/")
}
