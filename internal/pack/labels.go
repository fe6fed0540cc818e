package pack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
)

const mostParents = 8

// matchNames lists the parts of a key that a table's ids can name. A match is a position in it.
func matchNames() []string {
	names := []string{"path", "name", "parent"}
	for up := 2; up <= mostParents; up++ {
		names = append(names, "parent"+strconv.Itoa(up))
	}
	return names
}

// labels is a table whose rows are joined to samples by key.
type labels struct {
	source *dataset.Dataset
	schema *arrow.Schema
	on     string
	// numeric means that the ids are integers, which "007" in a key matches.
	numeric bool
	rows    map[string]table.Ref
	match   int
	null    table.Ref
}

// label loads the table, and reports what does not pair up.
func (in *input) label(ctx context.Context, keys []string, o Options) (err error) {
	l := &labels{rows: map[string]table.Ref{}}
	if err := l.load(ctx, o, in.Source.Schemes); err != nil {
		return fmt.Errorf("the labels: %w", err)
	}
	if l.match = slices.Index(matchNames(), o.LabelsMatch); l.match < 0 {
		if l.match, err = l.bestMatch(keys); err != nil {
			return err
		}
	}
	var matched []int64
	var unmatched, unused []string
	used := map[string]bool{}
	for position, key := range keys {
		if id, ok := l.find(key, l.match); ok {
			matched, used[id] = append(matched, int64(position)), true
		} else {
			unmatched = append(unmatched, key)
		}
	}
	for id := range l.rows {
		if !used[id] {
			unused = append(unused, id)
		}
	}
	if len(matched) == 0 {
		return fmt.Errorf("no value of the column %q of %s, such as %s, matches a key, such as %s: choose the column with --labels-on (labels_on=)",
			l.on, l.source.Source.Label, examples(sorted(unused)), examples(keys))
	}
	o.Notify(fmt.Sprintf("%d of %d samples have labels: the column %q matches each key's %s", len(matched), len(keys), l.on, matchNames()[l.match]))
	if len(unused) > 0 {
		o.Notify(fmt.Sprintf("%d rows of the labels match no sample: %s", len(unused), examples(sorted(unused))))
	}
	switch problem := fmt.Sprintf("%d samples match no row of the labels", len(unmatched)); {
	case len(unmatched) == 0:
	case o.Unlabelled == "error":
		return fmt.Errorf("%s: %s", problem, examples(unmatched))
	case o.Unlabelled == "drop":
		o.Notify(fmt.Sprintf("%s, and are left out: %s", problem, examples(unmatched)))
		in.keep(matched)
	default:
		o.Notify(fmt.Sprintf("%s, and get nulls (--unlabelled drop leaves them out): %s", problem, examples(unmatched)))
	}
	own := in.Schema
	if in.files != nil {
		own = in.files.schema
	}
	for _, field := range l.schema.Fields() {
		// Only a number or a name gives way, never a file.
		name := field.Name
		if found, has := own.FieldsByName(name); name == dataColumn || has && (name != "label" || table.IsBlob(found[0])) {
			return fmt.Errorf("both the samples and %s have a column %q: rename it in the table", l.source.Source.Label, name)
		} else if has {
			o.Notify(`the table's column "label" takes the place of the samples' own`)
		}
	}
	in.labels = l
	return nil
}

func sorted(texts []string) []string {
	slices.Sort(texts)
	return texts
}

func (l *labels) load(ctx context.Context, o Options, sources []string) (err error) {
	l.source, err = dataset.Open(ctx, dataset.Options{
		Sources: []string{o.Labels}, StorageOptions: o.SourceOptions, Others: sources, Index: dataset.IndexOn, Notify: o.Notify,
	})
	if err != nil {
		return err
	}
	names := table.Names(l.source.Schema)
	if l.on = o.LabelsOn; l.on == "" && len(names) > 0 {
		l.on = names[0]
	}
	if !slices.Contains(names, l.on) {
		return fmt.Errorf("%s has no column %q: its columns are %s", l.source.Source.Label, l.on, strings.Join(names, ", "))
	}
	fields := slices.DeleteFunc(l.source.Schema.Fields(), func(f arrow.Field) bool { return f.Name == table.Key })
	l.schema = arrow.NewSchema(fields, nil)
	l.null = table.Ref{Chunk: table.Build(l.schema, 1, func(int, *table.Rows) error { return nil })}
	column := l.schema.FieldIndices(l.on)[0]
	if l.numeric = arrow.IsInteger(fields[column].Type.ID()); !l.numeric && fields[column].Type.ID() != arrow.LARGE_STRING {
		return fmt.Errorf("the column %q is %s, and ids are text or integers: choose another with --labels-on (labels_on=)", l.on, fields[column].Type)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read, err := (&input{Dataset: l.source}).stream(ctx, 0, 1024, 0)
	var repeated, conflicting []string
	for err == nil {
		var r *rows
		if r, err = read(); err == nil {
			r, err = r.conform(l.schema)
		}
		for row := 0; err == nil && row < r.Len; row++ {
			id, ref := strings.TrimPrefix(r.Columns[column].Array.ValueStr(row), "./"), table.Ref{Chunk: r.Chunk, Row: row}
			if earlier, seen := l.rows[id]; !seen || r.Columns[column].Array.IsNull(row) {
				l.rows[id] = ref
			} else if bytes.Equal(l.text(earlier), l.text(ref)) {
				repeated = append(repeated, id)
			} else {
				conflicting = append(conflicting, id)
			}
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case len(conflicting) > 0:
		return fmt.Errorf("%d rows of %s have a duplicate %q with other values: %s: keep one row for each, or choose another column with --labels-on (labels_on=)",
			len(conflicting), l.source.Source.Label, l.on, examples(conflicting))
	case len(repeated) > 0:
		o.Notify(fmt.Sprintf("%d rows of the labels are exact duplicates: %s", len(repeated), examples(repeated)))
	}
	return nil
}

func (l *labels) text(ref table.Ref) []byte {
	text, _ := table.AppendJSON(nil, l.schema, ref.Chunk, ref.Row, table.JSONStyle{}) // what has no text counts as equal
	return text
}

// find returns the id that one part of a key is, with or without its extension.
func (l *labels) find(key string, match int) (id string, found bool) {
	parts := strings.Split(key, "/")
	if match == 0 {
		for from := 0; from < len(parts)-1 && !found; from++ {
			id, found = l.lookUp(strings.Join(parts[from:], "/"))
		}
		return id, found
	} else if match > len(parts) {
		return "", false
	}
	return l.lookUp(parts[len(parts)-match])
}

func (l *labels) lookUp(name string) (string, bool) {
	stem, _ := format.CutExtension(name)
	for _, id := range [...]string{name, stem} {
		if number, err := strconv.ParseUint(id, 10, 63); l.numeric && err == nil {
			id = strconv.FormatUint(number, 10)
		}
		if _, ok := l.rows[id]; ok {
			return id, true
		}
	}
	return "", false
}

// bestMatch refuses to guess where two parts fit, as with patients and slices that are both numbered from 1.
func (l *labels) bestMatch(keys []string) (best int, err error) {
	const mostTried = 50_000
	step := len(keys)/mostTried + 1
	hits, differing := make([]int, len(matchNames())), make([]bool, len(matchNames()))
	for match := range hits {
		for i := 0; i < len(keys); i += step {
			if _, ok := l.find(keys[i], match); ok {
				hits[match]++
			}
		}
	}
	best = slices.Index(hits, slices.Max(hits))
	for match := range hits {
		for i := 0; i < len(keys) && 2*hits[match] > hits[best] && !differing[match]; i += step {
			own, ok := l.find(keys[i], match)
			other, both := l.find(keys[i], best)
			differing[match] = ok && both && own != other
		}
	}
	if other := slices.Index(differing, true); other >= 0 {
		return 0, fmt.Errorf("the column %q of the labels fits both the %s and the %s of keys such as %q: choose one with --labels-match (labels_match=)",
			l.on, matchNames()[best], matchNames()[other], keys[0])
	}
	return best, nil
}

// attach adds the table's columns. Nil labels add none.
func (l *labels) attach(r *rows) error {
	if l == nil {
		return nil
	}
	refs, keys := make([]table.Ref, r.Len), r.keys()
	for row := range refs {
		refs[row] = l.null
		if id, ok := l.find(keys.Value(row), l.match); ok {
			refs[row] = l.rows[id]
		}
	}
	chunk, err := table.Gather(l.schema, refs)
	for i := 0; err == nil && i < len(chunk.Columns); i++ {
		r.with(l.schema.Field(i), chunk.Columns[i])
	}
	return err
}
