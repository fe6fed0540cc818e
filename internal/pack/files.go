package pack

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/format/folder"
	"headrace/internal/table"
)

const mostColumns = 256

// files makes samples anew from a view in which each file is one.
type files struct {
	view   *dataset.Dataset
	plan   *folder.Plan
	schema *arrow.Schema
	keys   []string
	// kept, if set, has the samples that are packed.
	kept []int64
}

func newFiles(view *dataset.Dataset, names []string, sample string) (*files, error) {
	if !(&input{Dataset: view}).isFiles() {
		return nil, fmt.Errorf("a %s as one sample needs loose files or a zip, each file a sample, and %s is read as %s: "+
			"if it holds such files, pass --format files", sample, view.Source.Label, view.Format)
	}
	rule, err := folder.NewRule(names, format.Options{Split: format.AllSplits, Settings: map[string]string{"sample": sample}})
	if err != nil {
		return nil, err
	}
	f := &files{view: view, plan: rule.Plan(names)}
	if f.schema = f.plan.Schema; f.schema.NumFields() > mostColumns {
		return nil, fmt.Errorf("the files have %d different extensions, too many for columns: make each file a sample", f.schema.NumFields()-1)
	}
	for n := range f.plan.Count() {
		f.keys = append(f.keys, f.plan.Key(n))
	}
	return f, nil
}

func (f *files) count() int64 {
	if f.kept != nil {
		return int64(len(f.kept))
	}
	return f.plan.Count()
}

func (f *files) sample(position int64) int64 {
	if f.kept != nil {
		return f.kept[position]
	}
	return position
}

// of returns a sample's files, as positions in the view.
func (f *files) of(position int64) []int {
	return f.plan.FilesOf(f.sample(position), f.sample(position)+1)
}

func (f *files) take(ctx context.Context, positions []int64) (*rows, error) {
	var wanted []int64
	for _, position := range positions {
		for _, file := range f.of(position) {
			wanted = append(wanted, int64(file))
		}
	}
	schema, err := table.Select(f.view.Schema, []string{dataColumn})
	if err != nil {
		return nil, err
	}
	read, err := takeFrom(ctx, f.view, schema, wanted)
	if err != nil {
		return nil, err
	}
	contents := make([]folder.Content, read.Len)
	for i := range contents {
		contents[i] = folder.Content{Data: read.Columns[0].Blobs[i], Fault: read.Faults[i]}
	}
	samples := make([]*table.Chunk, len(positions))
	for row, position := range positions {
		own := contents[:len(f.of(position))]
		samples[row], contents = f.plan.Build(f.schema, f.sample(position), 1, own), contents[len(own):]
	}
	chunk, err := table.Concat(f.schema, samples...) // a large sample comes alone, and is spared a copy
	if err != nil {
		return nil, err
	}
	return &rows{schema: f.schema, Chunk: chunk}, nil
}
