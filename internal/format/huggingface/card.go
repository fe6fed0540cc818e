package huggingface

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"headrace/internal/format"
	"headrace/internal/source"
)

// maxCard is how much of a README is searched for the end of its YAML.
const maxCard = 8 << 20

var (
	fence      = regexp.MustCompile(`(?m)^---[ \t\r]*$`)
	hasConfigs = regexp.MustCompile(`(?m)^configs:`)
	arrayType  = regexp.MustCompile(`^array([2-5])_d$`)
)

// card is the YAML at the top of a README.
type card struct {
	Configs []config
	infos   []cardInfo
}

type cardInfo struct {
	Config   string        `yaml:"config_name"`
	Features []cardFeature `yaml:"features"`
}

type cardFeature struct {
	Name string `yaml:"name"`
	// Type is a name, or a mapping from a name to its parameters.
	Type yaml.Node `yaml:"dtype"`
}

// list is a YAML sequence, or one bare item.
type list[T any] []T

func (l *list[T]) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Decode((*[]T)(l))
	}
	*l = make([]T, 1)
	return node.Decode(&(*l)[0])
}

func readCard(ctx context.Context, listing *source.Listing) (*card, error) {
	object := listing.Find("README.md")
	if object == nil || !listing.Folder {
		return &card{}, nil
	}
	text, err := object.Bytes(ctx, 0, maxCard)
	if err != nil {
		return nil, err
	}
	c, err := parseCard(text)
	if err != nil {
		return nil, &malformed{object, err}
	}
	return c, nil
}

// parseCard fails only on YAML that declares configurations: any README may start with a rule.
func parseCard(text []byte) (*card, error) {
	text = bytes.TrimLeft(text, "\ufeff \t\r\n")
	if !bytes.HasPrefix(text, []byte("---")) {
		return &card{}, nil
	}
	text = text[3:]
	if end := fence.FindIndex(text); end != nil {
		text = text[:end[0]]
	}
	var top struct {
		Configs list[config] `yaml:"configs"`
		Infos   yaml.Node    `yaml:"dataset_info"`
	}
	if err := yaml.Unmarshal(text, &top); err != nil && hasConfigs.Match(text) {
		return nil, err
	}
	c := &card{Configs: slices.DeleteFunc(top.Configs, func(c config) bool { return c.Name == "" })}
	if infos := (list[cardInfo]{}); !top.Infos.IsZero() && top.Infos.Decode(&infos) == nil {
		c.infos = infos
	}
	return c, nil
}

func (c *card) choose(name string) (*config, error) {
	names := make([]string, len(c.Configs))
	for i, config := range c.Configs {
		names[i] = config.Name
	}
	preferred := slices.IndexFunc(c.Configs, func(c config) bool { return c.Default })
	if preferred < 0 {
		preferred = slices.Index(names, format.DefaultConfig)
	}
	i, err := chooseConfig(names, name, preferred)
	if err != nil {
		return nil, err
	}
	return &c.Configs[i], nil
}

// features returns a configuration's, from the card or else from the files beside it.
func (c *card) features(ctx context.Context, listing *source.Listing, config string) (features, error) {
	for _, info := range c.infos {
		if cmp.Or(info.Config, format.DefaultConfig) == cmp.Or(config, format.DefaultConfig) || len(c.infos) == 1 && len(c.Configs) <= 1 {
			return featuresOf(info.Features), nil
		}
	}
	return infoFeatures(ctx, listing, config)
}

func featuresOf(columns []cardFeature) features {
	found := features{}
	for _, column := range columns {
		found[column.Name] = column.feature()
	}
	return found
}

func (c cardFeature) feature() feature {
	if c.Type.Value == "json" {
		return feature{Type: "Json"}
	}
	var kinds map[string]struct {
		Names classNames `yaml:"names"`
		// A dimension is null where it varies.
		Shape []*int64 `yaml:"shape"`
	}
	if c.Type.Kind != yaml.MappingNode || c.Type.Decode(&kinds) != nil || len(kinds) != 1 {
		return feature{}
	}
	var f feature
	for kind, parameters := range kinds {
		if kind == "class_label" {
			f.Type, f.Names = "ClassLabel", parameters.Names
		} else if arrayType.MatchString(kind) && !slices.Contains(parameters.Shape, nil) {
			f.Type = arrayType.ReplaceAllString(kind, "Array${1}D")
			for _, dimension := range parameters.Shape {
				f.Shape = append(f.Shape, *dimension)
			}
		}
	}
	return f
}

// classNames is a sequence, or a mapping from each class's number.
type classNames []string

func (c *classNames) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return node.Decode((*[]string)(c))
	}
	*c = make([]string, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		number, err := strconv.Atoi(strings.TrimSpace(pair[0].Value))
		if err != nil || number < 0 || number >= len(*c) {
			return fmt.Errorf("line %d: the classes are not numbered from 0", pair[0].Line)
		}
		(*c)[number] = pair[1].Value
	}
	return nil
}
