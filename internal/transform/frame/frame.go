// Package frame makes the views that go by samples' values: filters, splits, joins and draws by a column.
// It reads only the columns that a view names, and keeps none of them.
package frame

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/base/explain"
	"headrace/internal/base/progress"
	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
	"headrace/internal/transform/expression"
	"headrace/internal/transform/metadata"
	"headrace/internal/transform/view"
)

// Frame is a view with its metadata: the stored columns, as its steps have renamed, joined and selected them.
type Frame struct {
	View *dataset.Dataset

	source  *source
	changes []change
	// sides is the version of a split that names none, and splits counts those that made this view.
	sides, splits int64
	// finders holds a *finder for each column that Find was asked about.
	finders *sync.Map
}

// source is what all frames of one dataset share.
type source struct {
	mutex  sync.Mutex
	reader *metadata.Reader
}

// change is a rename or a join.
type change struct {
	names map[string]string
	added *view.Table
	rows  *view.Numbers
}

// Of starts from a dataset as it was opened.
func Of(root *dataset.Dataset) *Frame {
	return &Frame{View: root, source: &source{}, sides: LatestSides, finders: &sync.Map{}}
}

// Then is the frame of a view that was derived from this one's.
func (f *Frame) Then(view *dataset.Dataset) *Frame {
	next := *f
	next.View, next.changes, next.finders = view, slices.Clip(f.changes), &sync.Map{}
	return &next
}

// Renamed is Then for a view whose columns have new names.
func (f *Frame) Renamed(view *dataset.Dataset, names map[string]string) *Frame {
	next := f.Then(view)
	next.changes = append(next.changes, change{names: names})
	return next
}

// OnSides makes the splits that follow those of a version.
func (f *Frame) OnSides(version int64) *Frame {
	next := f.Then(f.View)
	next.sides = version
	return next
}

// Splits counts the splits that made this view.
func (f *Frame) Splits() int64 { return f.splits }

func (f *Frame) label() string { return f.View.Source.Label }

func (f *Frame) reader(ctx context.Context) (_ *metadata.Reader, err error) {
	s := f.source
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.reader == nil {
		s.reader, err = metadata.Open(ctx, f.View)
	}
	return s.reader, err
}

// column is one of a frame's. Its origin is its name in the metadata, or in the table that was joined.
type column struct {
	name, origin string
	join         *change
	// field is what a stream is asked for.
	field arrow.Field
}

func (f *Frame) columns(ctx context.Context) ([]column, error) {
	switch d := f.View; {
	case !d.Counted():
		return f.streamColumns(), nil
	case d.Reshaped():
		return nil, fmt.Errorf("these samples are cut from those of %s, and have no metadata: filter it first", f.label())
	case d.Draw != nil:
		return nil, fmt.Errorf("each epoch draws these samples of %s anew, so they have no metadata: "+
			"filter, split and join before balance and weight, and look keys up in the view from before", f.label())
	}
	reader, err := f.reader(ctx)
	if err != nil {
		return nil, err
	}
	columns := []column{{name: table.ID, origin: table.ID}}
	for _, name := range reader.Names {
		columns = append(columns, column{name: name, origin: name})
	}
	for _, c := range f.changes {
		taken := slices.Collect(maps.Values(c.names))
		if c.added != nil {
			taken = namesIn(c.added.Schema.Fields())
		}
		columns = slices.DeleteFunc(columns, func(old column) bool { return c.names[old.name] == "" && slices.Contains(taken, old.name) })
		for i, old := range columns {
			columns[i].name = cmp.Or(c.names[old.name], old.name)
		}
		for i := 0; c.added != nil && i < len(taken); i++ {
			columns = append(columns, column{name: taken[i], origin: taken[i], join: &c})
		}
	}
	return columns, nil
}

// part is some samples of a view.
type part struct {
	rows    int
	columns map[string]values
	// Counted data has positions and ids. A stream has a shard, and the samples' rows in it as ids.
	positions, ids []int64
	shard          *format.Shard
	// room lends what is only needed until the part has been visited.
	room *expression.Room
}

// each gives work no samples, which show the types, and then all in parts, in any order and from several goroutines.
func (f *Frame) each(ctx context.Context, refs []*ref, q metadata.Query, work func(*part) error) error {
	reader, err := f.reader(ctx)
	if err != nil {
		return err
	}
	for _, r := range refs {
		if r.join == nil && r.origin != table.ID {
			q.Paths = append(q.Paths, append([]string{r.origin}, r.fields...))
		}
	}
	meter := progress.New("reading the columns of a view", false, f.View.Notify)
	defer meter.Close()
	sorted := sortedPositions(f.View)
	q.Progress, q.Wanted = meter.Set, func(first, end int64) bool { return sorted.before(first) < sorted.before(end) }
	err = reader.Each(ctx, q, func(first int64, record arrow.RecordBatch) error {
		p := &part{columns: map[string]values{}, room: expression.NewRoom()}
		defer p.room.Release()
		p.positions, p.ids = sorted.within(first, first+record.NumRows(), p.room)
		if p.rows = len(p.ids); p.rows == 0 && record.NumRows() > 0 {
			return nil
		}
		var rows []int64
		if f.View.Selection != nil && p.rows > 0 {
			rows = p.room.Ints(p.rows)
			for i, id := range p.ids {
				rows[i] = id - first
			}
		}
		for _, r := range refs {
			if _, done := p.columns[r.name]; !done {
				v, err := p.read(r.column, record)
				if err != nil {
					return err
				} else if r.join == nil && r.origin != table.ID {
					v.rows = rows
				}
				p.columns[r.name] = v
			}
		}
		return work(p)
	})
	for _, r := range refs {
		if err == nil {
			err = r.checkSeen()
		}
	}
	return err
}

func (p *part) read(c column, record arrow.RecordBatch) (v values, err error) {
	switch {
	case c.join != nil:
		fields, _ := c.join.added.Schema.FieldsByName(c.origin)
		v.field = fields[0]
		v.array, err = c.join.added.Values(c.origin, p.rows, func(i int) int64 { return c.join.rows.At(p.ids[i]) })
		return v, err
	case c.origin == table.ID:
		return values{field: table.Field(table.ID, arrow.PrimitiveTypes.Int64), array: table.Int64s(slices.Clone(p.ids)).Array}, nil
	}
	number, err := table.Find(record.Schema(), c.origin)
	if err != nil {
		return v, err
	}
	return values{field: record.Schema().Field(number), array: record.Column(number)}, nil
}

// byID is a view's positions in the order of their ids. Order is nil where that is their own.
type byID struct {
	view  *dataset.Dataset
	order []int64
}

func sortedPositions(d *dataset.Dataset) byID {
	s := byID{view: d}
	if d.Selection != nil && !d.Selection.Rising {
		ids := make([]int64, d.Samples)
		s.order = make([]int64, d.Samples)
		for position := range d.Samples {
			s.order[position], ids[position] = position, d.ID(position)
		}
		slices.SortFunc(s.order, func(a, b int64) int { return cmp.Compare(ids[a], ids[b]) })
	}
	return s
}

func (s byID) position(rank int64) int64 {
	if s.order == nil {
		return rank
	}
	return s.order[rank]
}

// before counts the positions with a smaller id.
func (s byID) before(id int64) int64 {
	if s.view.Selection == nil {
		return id
	}
	return int64(sort.Search(int(s.view.Samples), func(rank int) bool { return s.view.ID(s.position(int64(rank))) >= id }))
}

func (s byID) within(first, end int64, room *expression.Room) (positions, ids []int64) {
	from, to := s.before(first), s.before(end)
	if s.order != nil {
		positions = s.order[from:to]
	} else {
		positions = room.Ints(int(to - from))
		view.Count(from, positions)
	}
	if s.view.Selection == nil {
		return positions, positions
	}
	ids = room.Ints(len(positions))
	copy(ids, positions)
	view.Lookup(s.view, ids)
	return positions, ids
}

func (f *Frame) keep(bits view.Array) (*Frame, error) {
	kept, err := view.Keep(f.View, view.Mask{Mask: bits})
	return f.Then(kept), err
}

func misuse(format string, arguments ...any) error {
	return explain.Coded("argument", format, arguments...)
}
