package folder

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

const (
	dataColumn  = "data"
	namesColumn = "names"
	labelColumn = "label"
)

// Plan is the samples of one run of files.
type Plan struct {
	Schema *arrow.Schema
	// Files lists, sample by sample, positions among the names that the plan was made from.
	Files []int

	rule  *Rule
	names []string
	// starts has each sample's first entry in Files, and their number. It is nil where each file is a sample.
	starts []int
	// content is the column that holds the files' bytes.
	content string
	// columns has, where stems group the files, the column of each name.
	columns []string
	labels  atomic.Pointer[labels]
}

// labels holds the parsed classes of a field.
type labels struct {
	text    string
	classes []string
}

// Plan groups files into samples, which keep the order of their first files.
func (r *Rule) Plan(names []string) *Plan {
	p := &Plan{rule: r, names: names, content: dataColumn, Files: make([]int, 0, len(names))}
	for i, name := range names {
		if r.keeps(name) {
			p.Files = append(p.Files, i)
		}
	}
	fields := []arrow.Field{table.Field(table.Key, arrow.BinaryTypes.LargeString), table.Field(dataColumn, arrow.BinaryTypes.LargeBinary)}
	if r.byFolder {
		p.group(func(file int) string { return path.Dir(names[file]) })
		fields[1].Type = arrow.ListOf(arrow.BinaryTypes.LargeBinary)
		fields = append(fields, table.Field(namesColumn, arrow.ListOf(arrow.BinaryTypes.LargeString)))
	}
	if r.stems != nil {
		fields = append(fields[:1], p.groupByStem()...)
	}
	if r.names != nil && !slices.Contains(p.columns, labelColumn) {
		seen := map[string]bool{}
		for sample := range p.Count() {
			if class, ok := r.classOf(p.Key(sample)); ok {
				seen[class] = true
			}
		}
		fields = append(fields, table.LabelField(labelColumn, union(r.names, slices.Collect(maps.Keys(seen)))))
	}
	p.Schema = arrow.NewSchema(fields, nil)
	return p
}

// group brings together the files that have one key.
func (p *Plan) group(keyOf func(file int) string) {
	var groups [][]int
	positions := map[string]int{}
	for _, file := range p.Files {
		key := keyOf(file)
		if _, seen := positions[key]; !seen {
			positions[key], groups = len(groups), append(groups, nil)
		}
		groups[positions[key]] = append(groups[positions[key]], file)
	}
	p.Files, p.starts = p.Files[:0], []int{0}
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b int) int { return strings.Compare(p.names[a], p.names[b]) })
		p.Files = append(p.Files, group...)
		p.starts = append(p.starts, len(p.Files))
	}
}

// groupByStem returns the fields of the files.
func (p *Plan) groupByStem() (fields []arrow.Field) {
	p.columns, p.content = make([]string, len(p.names)), ""
	columns := map[slot]string{}
	p.group(func(file int) string {
		key, at := p.rule.stems.place(p.names[file])
		if _, known := columns[at]; !known {
			columns[at] = p.rule.stems.column(at)
			if !slices.ContainsFunc(fields, func(field arrow.Field) bool { return field.Name == columns[at] }) {
				fields = append(fields, fieldOf(columns[at], at.extension))
			}
		}
		p.columns[file] = columns[at]
		return key
	})
	slices.SortFunc(fields, func(a, b arrow.Field) int { return strings.Compare(a.Name, b.Name) })
	return fields
}

// Count is the number of samples.
func (p *Plan) Count() int64 {
	if p.starts == nil {
		return int64(len(p.Files))
	}
	return int64(len(p.starts) - 1)
}

// FilesOf returns the part of Files that belongs to samples [from, to).
func (p *Plan) FilesOf(from, to int64) []int {
	if p.starts == nil {
		return p.Files[from:to]
	}
	return p.Files[p.starts[from]:p.starts[to]]
}

// Key names a sample.
func (p *Plan) Key(sample int64) string {
	name := p.names[p.FilesOf(sample, sample+1)[0]]
	if p.starts == nil {
		return name
	} else if p.columns != nil {
		key, _ := p.rule.stems.place(name)
		return key
	}
	return path.Dir(name)
}

// Need is what a schema takes of a file.
type Need struct {
	// Wanted means that its column is there. PlainPlace and AnyPlace are format.TakesPlace for that column.
	Wanted, PlainPlace, AnyPlace bool
}

// Needs returns what the schema takes of each file, by its position among the names.
func (p *Plan) Needs(schema *arrow.Schema) func(file int) Need {
	needs := make(map[string]Need, schema.NumFields())
	for i := range schema.NumFields() {
		field := schema.Field(i)
		needs[field.Name] = Need{true, format.TakesPlace(field, true), format.TakesPlace(field, false)}
	}
	if p.columns == nil {
		need := needs[p.content]
		return func(int) Need { return need }
	}
	return func(file int) Need { return needs[p.columns[file]] }
}

// before counts the files of the samples before this one.
func (p *Plan) before(sample int64) int { return len(p.FilesOf(0, sample)) }

// classes are the dataset's, which may be more than this plan has seen.
func (p *Plan) classes(field arrow.Field) []string {
	text, _ := field.Metadata.GetValue(table.ClassesKey)
	known := p.labels.Load()
	if known == nil || known.text != text {
		known = &labels{text: text, classes: table.Classes(field)}
		p.labels.Store(known)
	}
	return known.classes
}

// Unify joins the classes of two plans of one Rule.
func Unify(a, b arrow.Field) (arrow.Field, error) {
	if table.Classes(a) == nil || table.Classes(b) == nil {
		return table.Widen(a, b)
	}
	return table.LabelField(labelColumn, union(table.Classes(a), table.Classes(b))), nil
}
