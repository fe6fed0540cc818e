package huggingface

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"headrace/internal/format"
	"headrace/internal/store"
)

// config is an entry of a card's configs.
type config struct {
	Name     string           `yaml:"config_name"`
	Default  bool             `yaml:"default"`
	Folder   string           `yaml:"data_dir"`
	Files    list[splitFiles] `yaml:"data_files"`
	Features []cardFeature    `yaml:"features"`

	DropLabels   bool `yaml:"drop_labels"`
	DropMetadata bool `yaml:"drop_metadata"`
	// Options are the others that the card gives to its builder.
	Options map[string]yaml.Node `yaml:",inline"`
}

// UnmarshalYAML passes over the bare names that older cards list, which say nothing about files.
func (c *config) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return nil
	}
	type plain config
	return node.Decode((*plain)(c))
}

// splitFiles is a split with its globs, or a bare glob, which belongs to train.
type splitFiles struct {
	Split string       `yaml:"split"`
	Globs list[string] `yaml:"path"`
}

func (s *splitFiles) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		s.Globs = []string{node.Value}
		return nil
	}
	type plain splitFiles
	return node.Decode((*plain)(s))
}

// chooseConfig returns the position of the name, or else the preferred one, which is negative if there is none.
func chooseConfig(names []string, name string, preferred int) (int, error) {
	switch i := slices.Index(names, name); {
	case i >= 0:
		return i, nil
	case name != "":
		return 0, fmt.Errorf("there is no configuration %q: the configurations are %s", name, format.Listed(names))
	case len(names) > 1 && preferred < 0:
		return 0, fmt.Errorf("there are several configurations (%s): choose one with name=", format.Listed(names))
	}
	return max(preferred, 0), nil
}

// apply fills the layout from the configuration. A split without files stays listed, as part of a download may be absent.
func (c *config) apply(l *layout, files []*store.Object) (err error) {
	l.dropLabels, l.dropMetadata = c.DropLabels, c.DropMetadata
	if len(c.Features) > 0 {
		l.features = featuresOf(c.Features)
	}
	if l.settings, err = c.settings(); err != nil {
		return err
	}
	root := strings.TrimPrefix(path.Clean("/"+c.Folder)+"/", "/")
	if root == "/" {
		root = ""
	}
	if len(c.Files) == 0 {
		files = slices.DeleteFunc(slices.Clone(files), func(o *store.Object) bool { return !strings.HasPrefix(o.Name, root) })
		found := format.Discover(files, root)
		if l.splits, l.outside = found.Splits, found.Outside; l.splits == nil {
			l.splits, l.globs = []*format.Split{{Name: format.Train, Files: files}}, map[string][]string{format.Train: {root + "**"}}
		}
		return nil
	}
	l.globs = map[string][]string{}
	for _, entry := range c.Files {
		name := cmp.Or(entry.Split, format.Train)
		if !slices.ContainsFunc(l.splits, func(s *format.Split) bool { return s.Name == name }) {
			l.splits = append(l.splits, &format.Split{Name: name})
		}
		for _, glob := range entry.Globs {
			l.globs[name] = append(l.globs[name], path.Join(root, glob))
		}
	}
	for _, s := range l.splits {
		s.Files = match(files, l.globs[s.Name])
	}
	return nil
}

// match returns the files of each glob in turn, each once.
func match(files []*store.Object, globs []string) (matched []*store.Object) {
	seen := map[*store.Object]bool{}
	for _, glob := range globs {
		// Braces are no pattern here.
		pattern := strings.NewReplacer("{", `\{`, "}", `\}`).Replace(glob)
		literal := glob[:strings.IndexAny(glob+"*", `*?[\`)]
		for _, file := range files {
			if !strings.HasPrefix(file.Name, literal) || seen[file] {
				continue
			}
			if ok, _ := doublestar.Match(pattern, file.Name); ok || file.Name == glob { // a bad pattern matches nothing
				matched, seen[file] = append(matched, file), true
			}
		}
	}
	return matched
}

// csvSettings maps the CSV builder's options to ours.
var csvSettings = [][2]string{{"sep", "delimiter"}, {"delimiter", "delimiter"}, {"quotechar", "quote"}, {"encoding", "encoding"},
	{"skiprows", "skip_rows"}, {"names", "names"}, {"column_names", "names"}, {"decimal", "decimal"}, {"thousands", "thousands"}}

func (c *config) settings() (map[string]string, error) {
	for _, key := range []string{"field", "filters"} {
		if node, ok := c.Options[key]; ok && node.ShortTag() != "!!null" {
			return nil, fmt.Errorf("the configuration %s picks its rows with %q, which is not supported: name its files with a glob to read them whole", c.Name, key)
		}
	}
	settings := map[string]string{}
	for _, pair := range csvSettings {
		var values list[string]
		if node, ok := c.Options[pair[0]]; ok && node.Decode(&values) == nil && len(values) > 0 {
			settings[pair[1]] = strings.Join(values, ",")
		}
	}
	const quoteNone = "3"
	if c.Options["quoting"].Value == quoteNone {
		settings["quote"] = "none"
	}
	if header, ok := c.Options["header"]; ok && header.ShortTag() == "!!null" {
		settings["header"] = "false"
	} else if header.Value == "0" {
		settings["header"] = "true"
	}
	return settings, nil
}
