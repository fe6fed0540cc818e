// Package files turns a column of paths or URLs into one of the files' bytes. docs/python.md describes it.
package files

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/format/listed"
	"headrace/internal/format/zip"
	"headrace/internal/read/fetch"
	"headrace/internal/source"
	"headrace/internal/table"
)

const (
	// entryBytes is about what is kept of a file beside its path. measuredSamples tell the mean size of all.
	entryBytes      = 400
	measuredSamples = 32
)

// Step adds or replaces columns of files. Columns hold whole paths, and Templates make them.
func Step(ctx context.Context, parent *dataset.Dataset, arguments json.RawMessage) (*dataset.Dataset, error) {
	var step struct {
		Columns   []string          `json:"columns"`
		Templates map[string]string `json:"templates"`
	}
	if err := json.Unmarshal(arguments, &step); err != nil {
		return nil, err
	} else if err := parent.NeedCounts("list of files"); err != nil {
		return nil, err
	} else if parent.Reshaped() || parent.Samples == 0 {
		return nil, fmt.Errorf("%s has no rows here that could name files", parent.Source.Label)
	}
	templates, err := templatesOf(parent.Schema, step.Columns, step.Templates)
	if err != nil {
		return nil, err
	}
	reach, err := parent.Reach(ctx)
	if err != nil {
		return nil, err
	}
	list, err := readList(ctx, parent, templates)
	if err != nil {
		return nil, err
	}
	r := &listed.Reader{Rows: list.rows, FirstID: list.firstID, Label: parent.Source.Label}
	fields, metadata := parent.Schema.Fields(), parent.Schema.Metadata()
	f := &follower{list: list, parent: parent, finder: newFinder(reach), local: true}
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		column, err := f.follow(name, templates[name])
		if err != nil {
			return nil, err
		}
		field := listed.Field(name, templates[name].list >= 0)
		if r.Columns = append(r.Columns, column); parent.Schema.HasField(name) {
			fields[parent.Schema.FieldIndices(name)[0]] = field
		} else {
			fields = append(fields, field)
		}
	}
	mean, err := meanSize(ctx, parent, r)
	if err != nil {
		return nil, err
	}
	fetch.Reside(r, list.bytes+f.bytes)
	return parent.WithFiles(arrow.NewSchema(fields, &metadata), mean*parent.Samples, f.local, r), nil
}

func templatesOf(schema *arrow.Schema, columns []string, texts map[string]string) (_ map[string]*template, err error) {
	templates := map[string]*template{}
	for _, name := range columns {
		templates[name] = &template{parts: []part{{column: name}}}
	}
	for name, text := range texts {
		if templates[name], err = parseTemplate(text); err != nil {
			return nil, fmt.Errorf("files, for %q: %w", name, err)
		}
	}
	for name, t := range templates {
		if name == "" || table.IsReserved(name) {
			return nil, fmt.Errorf("a column of files cannot be called %q", name)
		} else if err := t.check(schema); err != nil {
			return nil, fmt.Errorf("files, for %q: %w", name, err)
		}
	}
	return templates, nil
}

// follower turns a list's paths into entries.
type follower struct {
	*list
	parent *dataset.Dataset
	finder *finder
	local  bool
	bytes  int64
}

func (f *follower) follow(name string, t *template) (listed.Column, error) {
	var names []listed.Name
	starts, nulls := make([]int, 1, len(f.refs)+1), make([]bool, len(f.refs))
	positions, reach := table.Positions(f.schema), f.finder.reach
	shard, base := -1, source.Spot{}
	for i, ref := range f.refs {
		number, row, _ := f.parent.Find(f.ids[i])
		if number != shard {
			shard, base = number, baseOf(reach, f.parent.Shards[number])
		}
		var paths []string
		if ref.Chunk.Faults[ref.Row] == nil {
			paths = t.paths(func(column string) arrow.Array { return ref.Chunk.Columns[positions[column]].Array }, ref.Row)
		}
		for _, path := range paths {
			spot, err := reach.Follow(base, path)
			if err != nil {
				err = fmt.Errorf("%s, row %d: %w", f.parent.Shards[shard].URL(), row, err)
				if f.parent.Draw == nil {
					return listed.Column{}, err
				}
				names = append(names, refused{err}) // an earlier filter may have left the row out
				continue
			}
			names = append(names, f.finder.entry(spot))
			f.local, f.bytes = f.local && reach.Local(spot), f.bytes+entryBytes+int64(len(spot.Key)+len(spot.Member))
		}
		starts, nulls[i] = append(starts, len(names)), paths == nil
	}
	ids := f.ids
	return listed.Column{Name: name, Of: func(id int64) []listed.Name {
		switch i, chosen := slices.BinarySearch(ids, id); {
		case !chosen || nulls[i]:
			return nil
		case starts[i] == starts[i+1]:
			return []listed.Name{}
		default:
			return names[starts[i]:starts[i+1]]
		}
	}}, nil
}

// refused is a listed.Name that lies out of reach.
type refused struct{ err error }

func (refused) URL() string                                  { return "a refused file" }
func (refused) Found() *listed.File                          { return nil }
func (r refused) Find(context.Context) (*listed.File, error) { return nil, r.err }

// baseOf is the list that a shard's relative paths start from.
func baseOf(reach *source.Reach, shard *format.Shard) source.Spot {
	object, member := shard.Objects()[0], "."
	if holder := zip.Holder(object); holder != nil {
		object, member = holder, object.Key
	} else if !format.HasExtension(object.Key, ".zip") {
		if member = ""; shard.Object == nil {
			return reach.Root()
		}
	}
	spot := reach.SpotOf(object)
	spot.Member = member
	return spot
}

// meanSize measures evenly spaced samples. The order goes by it, so a store's failure is no reason to guess.
func meanSize(ctx context.Context, parent *dataset.Dataset, r *listed.Reader) (int64, error) {
	n := min(measuredSamples, parent.Samples)
	sizes := make([]int64, n)
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() error {
			shard, row, _ := parent.Find(parent.ID(i * parent.Samples / n))
			offsets, err := r.Locate(ctx, parent.Shards[shard], row, row+1)
			if err == nil {
				sizes[i] = offsets[1] - offsets[0]
			}
			return err
		})
	}
	err := group.Wait()
	var total int64
	for _, size := range sizes {
		total += size
	}
	return max(1, total/n), err
}
