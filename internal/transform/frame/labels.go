package frame

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
	"headrace/internal/transform/view"
)

// mostLabels is far above any number of classes, and bounds what a mistaken column of captions takes.
const mostLabels = 1 << 24

type labelArguments struct {
	kinded
	Column  string   `json:"column"`
	Classes []string `json:"classes"`
}

// labelling has a row for each distinct value of a column: a label, or a list of them.
type labelling struct {
	mutex  sync.Mutex
	rows   *view.Numbers
	known  map[string]int64
	values [][]string
}

// encodeLabels replaces a column by a joined one of class numbers, so that later views go by those too.
func encodeLabels(ctx context.Context, f *Frame, a labelArguments) (*Frame, error) {
	d := f.View
	number, err := table.Find(d.Schema, a.Column)
	if err != nil {
		return nil, err
	} else if err := d.NeedCounts("list of classes"); err != nil {
		return nil, err
	}
	old := d.Schema.Field(number)
	element := old.Type
	list, many := element.(arrow.ListLikeType)
	if many {
		element = list.Elem()
	}
	if id := element.ID(); table.Encoding(old) != "" || !arrow.IsInteger(id) && id != arrow.STRING && id != arrow.LARGE_STRING {
		return nil, fmt.Errorf("%s: labels are text or whole numbers, or lists of those, and %q holds %s", f.label(), a.Column, old.Type)
	}
	r, _ := f.find(ctx, a.Column)
	isOwn := a.Classes == nil && r.join == nil && len(table.Classes(old)) == 0
	if isOwn && isHeldOut(d) {
		return nil, fmt.Errorf("%s is for validation or testing, and with other labels than the training data it would number them otherwise: "+
			"pass classes=train.classes(%q), or a list of the names", f.label(), a.Column)
	}
	// All stored samples give the classes, so that both sides of a split number them alike.
	from := f
	if a.Classes == nil && d.Draw == nil {
		from = f.Then(d.Derive(""))
		from.View.Selection, from.View.Samples = nil, d.Stored()
	}
	l := &labelling{rows: view.NewNumbers(d.Stored(), mostLabels), known: map[string]int64{}}
	err = from.Read(ctx, []string{a.Column}, func(record arrow.RecordBatch) error {
		positions := record.Column(1).(*array.Int64)
		return l.add(record.Column(0), func(row int) int64 { return from.View.ID(positions.Value(row)) })
	})
	if err == nil && a.Classes == nil && r.join != nil {
		var all arrow.Array
		if all, err = r.join.added.Values(r.origin, int(r.join.added.Len()), func(i int) int64 { return int64(i) + 1 }); err == nil {
			err = l.add(all, nil)
		}
	}
	if err != nil {
		return nil, err
	}
	numeric := arrow.IsInteger(element.ID())
	if isOwn && d.Role() != format.Train {
		if err := checkBeside(ctx, d, cmp.Or(r.origin, a.Column), l.classes(nil, numeric), numeric); err != nil {
			return nil, err
		}
	}
	added, err := l.table(old, a.Classes, numeric, many)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.label(), err)
	}
	others := d.Derive("")
	others.Schema = table.Without(d.Schema, func(field arrow.Field) bool { return field.Name == a.Column })
	joined, err := view.Join(others, added, l.rows, true)
	if err != nil {
		return nil, err
	}
	next := f.Then(joined)
	next.changes = append(next.changes, change{added: added, rows: l.rows})
	next.View.Joined += fmt.Sprintf("labels %q %s", a.Column, added.Schema.Field(0).Metadata)
	return next, nil
}

func isHeldOut(d *dataset.Dataset) bool {
	return d.Role() == format.Validation || d.Role() == format.Test
}

// checkBeside refuses classes that a list in the same folder numbers otherwise, if that has a better claim: it is for
// training, or has some of these labels and others too.
func checkBeside(ctx context.Context, d *dataset.Dataset, column string, own []string, numeric bool) error {
	for _, other := range d.Beside(ctx, column) {
		l := &labelling{known: map[string]int64{}}
		if isHeldOut(other) || Of(other).Read(ctx, []string{column}, func(r arrow.RecordBatch) error { return l.add(r.Column(0), nil) }) != nil {
			continue
		}
		theirs := l.classes(nil, numeric)
		both := len(own) + len(theirs) - len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(own, theirs)))))
		n := min(len(own), len(theirs))
		if !slices.Equal(own[:n], theirs[:n]) && (other.Role() == format.Train || both > 0 && both < len(theirs)) {
			return fmt.Errorf("%s has other labels in %q (%s) than %s beside it (%s), so they would number them differently: "+
				"pass classes=train.classes(%q), or give both one list of the names",
				d.Source.Label, column, format.Listed(own), other.Source.Label, format.Listed(theirs), column)
		}
	}
	return nil
}

func (l *labelling) add(column arrow.Array, idOf func(row int) int64) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for row := range column.Len() {
		if column.IsNull(row) {
			continue
		}
		labels := []string{}
		if lists, ok := column.(array.ListLike); !ok {
			labels = append(labels, column.ValueStr(row))
		} else {
			for i, end := lists.ValueOffsets(row); i < end; i++ {
				if lists.ListValues().IsNull(int(i)) {
					return misuse("a list of labels has a null in it: remove that")
				}
				labels = append(labels, lists.ListValues().ValueStr(int(i)))
			}
		}
		key := fmt.Sprintf("%q", labels)
		if l.known[key] == 0 {
			for i, label := range labels {
				labels[i] = strings.Clone(label) // the array's memory is lent
			}
			if l.values = append(l.values, labels); len(l.values) >= mostLabels {
				return misuse("the column has over %d different values, so it holds no labels", mostLabels)
			}
			l.known[key] = int64(len(l.values))
		}
		if idOf != nil {
			l.rows.Set(idOf(row), l.known[key])
		}
	}
	return nil
}

// table numbers the values. Labels that are numbers with names already go by those names.
func (l *labelling) table(old arrow.Field, classes []string, numeric, many bool) (*view.Table, error) {
	oldNames := table.Classes(old)
	nameOf := func(label string) string {
		if n, err := strconv.Atoi(label); err == nil && n >= 0 && n < len(oldNames) {
			return cmp.Or(oldNames[n], label)
		}
		return label
	}
	if classes == nil {
		classes = l.classes(oldNames, numeric)
		for i, label := range classes {
			classes[i] = nameOf(label)
		}
	}
	numbers := map[string]int64{}
	for i, name := range classes {
		if numbers[name] = int64(i); len(numbers) <= i {
			return nil, fmt.Errorf("two classes are called %q: pass classes= with each name once", name)
		}
	}
	field := table.LabelField(old.Name, classes)
	if many {
		field.Type = arrow.ListOf(field.Type)
	}
	for key, note := range old.Metadata.ToMap() { // such as that it goes with boxes
		if key != table.ClassesKey && key != table.NullsKey {
			field = table.WithNote(field, key, note)
		}
	}
	schema := arrow.NewSchema([]arrow.Field{field}, nil)
	builder := array.NewRecordBuilder(table.Allocator, schema)
	for _, labels := range l.values {
		out := builder.Field(0)
		if list, ok := out.(*array.ListBuilder); ok {
			list.Append(true)
			out = list.ValueBuilder()
		}
		for _, label := range labels {
			number, known := numbers[nameOf(label)]
			if !known {
				return nil, fmt.Errorf("%q has the label %q, which is none of the classes (%s): add it, or filter it out first", old.Name, nameOf(label), format.Listed(classes))
			}
			out.(*array.Int64Builder).Append(number)
		}
	}
	return view.NewTable(schema, builder.NewRecordBatch()), nil
}

// classes sorts the labels that were seen, and those that have a name.
func (l *labelling) classes(oldNames []string, numeric bool) []string {
	seen := map[string]bool{}
	for _, labels := range l.values {
		for _, label := range labels {
			seen[label] = true
		}
	}
	for i, name := range oldNames {
		if name != "" {
			seen[strconv.Itoa(i)] = true
		}
	}
	return slices.SortedFunc(maps.Keys(seen), func(a, b string) int {
		x, _ := strconv.ParseInt(a, 10, 64)
		y, _ := strconv.ParseInt(b, 10, 64)
		if numeric && x != y {
			return cmp.Compare(x, y)
		}
		return cmp.Compare(a, b)
	})
}
