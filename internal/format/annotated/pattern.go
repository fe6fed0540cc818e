package annotated

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"headrace/internal/format"
	"headrace/internal/format/listed"
	"headrace/internal/table"
)

// Pattern makes columns of the parts of paths, and one sample of the files that agree in them.
var Pattern = newFormat("pattern", openPattern, "pattern")

// patterned is a column of files. If it gathers, a sample has a list of them.
type patterned struct {
	*pattern
	name, text string
	gathers    bool
}

// parseColumns takes a pattern, or JSON: a list of one pattern, or an object of either by the columns' names.
func parseColumns(setting string) (columns []patterned, _ error) {
	errForm := errors.New(`a pattern is text such as "{label}/*.jpg", a list of one such to gather files, or a mapping from columns to those`)
	if !json.Valid([]byte(setting)) {
		quoted, _ := json.Marshal(setting) // text cannot fail
		setting = string(quoted)
	}
	if !strings.HasPrefix(strings.TrimSpace(setting), "{") {
		setting = `{"data": ` + setting + "}"
	}
	decoder := json.NewDecoder(strings.NewReader(setting))
	for _, _ = decoder.Token(); decoder.More(); { // it is a valid object
		var value any
		name, _ := decoder.Token()
		_ = decoder.Decode(&value)
		c := patterned{name: name.(string)}
		if list, ok := value.([]any); ok && len(list) == 1 {
			value, c.gathers = list[0], true
		}
		var err error
		if c.text, _ = value.(string); c.text == "" {
			return nil, errForm
		} else if c.pattern, err = parsePattern(c.text); err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	if columns == nil {
		return nil, errForm
	}
	return columns, checkColumns(columns)
}

func checkColumns(columns []patterned) error {
	names := slices.Clone(columns[0].fields)
	for _, c := range columns {
		for _, field := range c.fields {
			if !slices.Contains(columns[0].fields, field) {
				return fmt.Errorf("%q has {%s}, and the first pattern, which makes the samples, has not: write * for it", c.text, field)
			}
		}
		names = append(names, c.name)
	}
	for i, name := range names {
		if name == "" || table.IsReserved(name) || slices.Contains(names[:i], name) {
			return fmt.Errorf("a column cannot be called %q, or two are: rename it", name)
		}
	}
	return nil
}

// group is the files that give a pattern's fields the same values.
type group struct {
	values map[string]string
	files  listed.Tree
}

func (c patterned) keyOf(values map[string]string) string {
	var key strings.Builder
	for _, field := range c.fields {
		key.WriteString(values[field] + "/")
	}
	return key.String()
}

// groups keeps the order of their first files. With apart, each file has its own.
func (c patterned) groups(tree listed.Tree, apart bool) (groups []*group, byKey map[string]*group, _ error) {
	byKey = map[string]*group{}
	for _, entry := range tree {
		values := c.match(entry.Path)
		if values == nil {
			continue
		}
		key := c.keyOf(values)
		if len(c.fields) == 0 && c.gathers {
			key = path.Dir(entry.Path)
		}
		if apart || byKey[key] == nil {
			byKey[key] = &group{values: values}
			groups = append(groups, byKey[key])
		}
		byKey[key].files = append(byKey[key].files, entry)
	}
	if groups == nil && len(tree) > 0 && format.HasExtension(tree[len(tree)/2].Path, ".tar", ".tgz") {
		return nil, nil, fmt.Errorf("no file matches %q. A pattern cannot lead into a tar: leave out pattern=, and take the fields from __key__", c.text)
	} else if groups == nil && len(tree) > 0 {
		return nil, nil, fmt.Errorf("no file matches %q. It must match a whole path, such as %q: start it with **/ for any folders", c.text, tree[len(tree)/2].Path)
	} else if groups == nil {
		return nil, nil, errors.New("it holds no files: check the path")
	}
	for _, g := range groups {
		slices.SortStableFunc(g.files, func(a, b *listed.Entry) int { return compareNaturally(a.Path, b.Path) })
	}
	return groups, byKey, nil
}

var digitsOrNot = regexp.MustCompile(`^(0*(\d+)|\D+)`)

// compareNaturally puts 2.jpg before 10.jpg.
func compareNaturally(a, b string) int {
	for a != "" && b != "" {
		x, y := digitsOrNot.FindStringSubmatch(a), digitsOrNot.FindStringSubmatch(b)
		order := strings.Compare(x[0], y[0])
		if x[2] != "" && y[2] != "" {
			order = cmp.Or(len(x[2])-len(y[2]), strings.Compare(x[2], y[2]))
		}
		if a, b = a[len(x[0]):], b[len(y[0]):]; order != 0 {
			return order
		}
	}
	return len(a) - len(b)
}

func openPattern(_ context.Context, tree listed.Tree, options format.Options) (*samples, error) {
	columns, err := parseColumns(options.Settings["pattern"])
	if err != nil {
		return nil, err
	}
	first := columns[0]
	groups, _, err := first.groups(tree, !first.gathers)
	if err == nil && options.Split != "" {
		if !slices.Contains(first.fields, "split") {
			return nil, errors.New("split= needs {split} in the pattern")
		}
		groups, err = inSplit(groups, func(g *group) string { return g.values["split"] }, options.Split)
	}
	if err != nil {
		return nil, err
	}
	partners, taken := make([]map[string]*group, len(columns)), map[*listed.Entry]bool{}
	for i := 1; i < len(columns); i++ {
		if partners[i], err = columns[i].partnersOf(groups, tree, taken); err != nil {
			return nil, err
		}
	}
	// The pattern {id}.png also matches the masks of {id}_mask.png.
	groups = slices.DeleteFunc(groups, func(g *group) bool { return !first.gathers && taken[g.files[0]] })
	s := &samples{fill: func(row int, out *table.Rows) error {
		for i, field := range first.fields {
			appendText(out.Builder(i), groups[row].values[field])
		}
		return nil
	}}
	for _, field := range first.fields {
		s.fields = append(s.fields, textField(field))
	}
	for _, g := range groups {
		key := g.files[0].Path
		if first.gathers {
			key = cmp.Or(strings.TrimSuffix(first.keyOf(g.values), "/"), path.Dir(key))
		}
		s.keys = append(s.keys, key)
	}
	for i, c := range columns {
		column := fileColumn{name: c.name, many: c.gathers, files: make([][]listed.Name, len(groups))}
		for row, g := range groups {
			if i > 0 {
				g = cmp.Or(partners[i][c.keyOf(g.values)], &group{})
			}
			for _, entry := range g.files {
				column.files[row] = append(column.files[row], &entry.File)
			}
		}
		s.files = append(s.files, column)
	}
	return s, nil
}

// partnersOf finds this column's files for the samples, and notes those that are no sample's own.
func (c patterned) partnersOf(samples []*group, tree listed.Tree, taken map[*listed.Entry]bool) (map[string]*group, error) {
	groups, byKey, err := c.groups(tree, false)
	if err != nil {
		return nil, err
	}
	paired := false
	for _, sample := range samples {
		g := byKey[c.keyOf(sample.values)]
		if g == nil {
			continue
		} else if paired = true; !c.gathers && len(g.files) > 1 {
			return nil, fmt.Errorf("%s and %s could each be the %s of %s: tell them apart with a {field}, or gather them with [%q]",
				g.files[0].Path, g.files[1].Path, c.name, sample.files[0].Path, c.text)
		} else if !c.gathers && g.files[0] != sample.files[0] {
			taken[g.files[0]] = true
		}
	}
	if !paired {
		return nil, fmt.Errorf("no file of %q, such as %s, agrees in its fields with a sample, such as %s: check the patterns",
			c.text, groups[0].files[0].Path, samples[0].files[0].Path)
	}
	return byKey, nil
}
