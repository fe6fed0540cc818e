package pack

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/bmatcuk/doublestar/v4"

	"headrace/internal/catalog/dataset"
	"headrace/internal/read/fetch"
	"headrace/internal/read/loader"
	"headrace/internal/table"
)

var errSkipped = errors.New("skipped")

const (
	// streamMemory is the cap of a loader that reads streamed or uncounted data for us, unless its samples need more.
	streamMemory = 384 << 20
	// mostSized bounds the samples whose own sizes are kept. Of more, the mean is close enough.
	mostSized = 8 << 20
)

// input is the samples to pack, by position: a view, after globs, grouping and labels.
type input struct {
	*dataset.Dataset
	// files, if set, groups the view's samples.
	files  *files
	labels *labels
	// sizes, if set, has the stored size of each stored sample.
	sizes []float32
}

func newInput(ctx context.Context, d *dataset.Dataset, o Options) (*input, error) {
	in := &input{Dataset: d.Derive("")}
	in.ShowKey = true
	if o.Sample == "stem" && (d.Format == "files" || d.Format == "zip") && !d.Root().Schema.HasField(dataColumn) {
		o.Sample = "file" // the files were grouped on opening
	}
	if len(o.Include)+len(o.Exclude) == 0 && o.Sample == "file" && o.Labels == "" {
		return in, nil
	}
	keys, err := in.keys(ctx)
	if err != nil {
		return nil, err
	}
	var kept []int64
	for position, key := range keys {
		if (len(o.Include) == 0 || matchesAny(o.Include, key)) && !matchesAny(o.Exclude, key) {
			keys[len(kept)], kept = key, append(kept, int64(position))
		}
	}
	if len(kept) == 0 {
		return nil, fmt.Errorf("the globs leave none of the %d samples of %s: they are matched against keys", d.Samples, d.Source.Label)
	} else if len(kept) < len(keys) {
		o.Notify(fmt.Sprintf("the globs keep %d of %d", len(kept), len(keys)))
		in.keep(kept)
	}
	// A stray file that the globs take out may have hidden the classes.
	if keys = keys[:len(kept)]; o.Sample != "file" || in.isFiles() && !d.Schema.HasField("label") && in.Samples < d.Samples {
		if in.files, err = newFiles(in.Dataset, keys, o.Sample); err != nil {
			return nil, err
		}
		keys = in.files.keys
	}
	if o.Labels != "" {
		err = in.label(ctx, keys, o)
	}
	return in, err
}

// matchesAny tries a glob without a slash on each part of the key, and any other on the key and its folders.
func matchesAny(globs []string, key string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		glob = strings.TrimSuffix(strings.TrimPrefix(glob, "./"), "/")
		for rest := key; rest != "." && rest != "/"; rest = path.Dir(rest) {
			if doublestar.MatchUnvalidated(glob, rest) || !strings.Contains(glob, "/") && doublestar.MatchUnvalidated(glob, path.Base(rest)) {
				return true
			}
		}
		return false
	})
}

// keep narrows the input to these rising positions.
func (in *input) keep(positions []int64) {
	if in.files != nil {
		in.files.kept = positions
		return
	}
	ids := make(dataset.IDs, len(positions))
	for i, position := range positions {
		ids[i] = in.ID(position)
	}
	var sorted func() dataset.List
	if !slices.IsSorted(ids) {
		sorted = func() dataset.List { return dataset.IDs(slices.Sorted(slices.Values(ids))) }
	}
	in.Dataset = in.Select("", ids, sorted)
}

func (in *input) isFiles() bool {
	data, ok := in.Schema.FieldsByName(dataColumn)
	return (in.Format == "files" || in.Format == "zip") && ok && table.IsBlob(data[0])
}

// count is -1 where samples can only be taken in order, from the first.
func (in *input) count() int64 {
	switch {
	case in.files != nil:
		return in.files.count()
	case in.Draw != nil:
		return -1
	}
	return in.Samples
}

// byPosition reports whether any sample costs only its own bytes.
func (in *input) byPosition() bool { return in.Kind == dataset.Indexed && in.count() >= 0 }

func (in *input) keys(ctx context.Context) ([]string, error) {
	if err := in.NeedCounts("globs, grouping or labels"); err != nil {
		return nil, err
	}
	if !in.Schema.HasField(table.Key) || in.Draw != nil {
		return nil, fmt.Errorf("globs, grouping and labels go by the samples' keys, and those of %s have none, or are drawn anew in each epoch: "+
			"use filter and join in Python", in.Source.Label)
	}
	only := &input{Dataset: in.Derive("")}
	only.ShowKey = true
	only.Schema, _ = table.Select(in.Schema, []string{table.Key}) // never fails for Key
	keys := make([]string, 0, in.Samples)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read, err := only.stream(ctx, 0, 256, 0)
	for err == nil && int64(len(keys)) < in.Samples {
		var r *rows
		if r, err = read(); err == nil {
			for row, own := 0, r.keys(); row < r.Len; row++ {
				keys = append(keys, own.Value(row))
			}
		}
	}
	return keys, err
}

// stream reads in order from a position on, until ctx ends. A memory of zero is the loader's default.
func (in *input) stream(ctx context.Context, first, batch, memory int64) (next, error) {
	options, epoch := loader.Options{BatchSize: batch, Accumulate: 1, WorldSize: 1, Memory: memory}, int64(0)
	if in.count() >= 0 && first >= batch {
		// In an endless stream whose passes are one batch long, the epoch is the batch to start from.
		options.Steps, epoch, first = 1, first/batch, first%batch
	}
	state, err := loader.StartOf(ctx, in.Dataset, options.Order, epoch)
	if err != nil {
		return nil, err
	}
	run, err := loader.Start(ctx, in.Dataset, options, state, nil)
	return func() (*rows, error) {
		for {
			got, err := run.Next()
			if err != nil {
				return nil, err
			} else if got.Chunk == nil {
				continue
			} else if first >= int64(got.Chunk.Len) {
				first -= int64(got.Chunk.Len)
				continue
			}
			r, err := rowsOf(got.Chunk.Record(run.Schema))
			if err != nil {
				return nil, err
			}
			r, first = r.slice(int(first), r.Len), 0
			return r, in.labels.attach(r)
		}
	}, err
}

// take needs byPosition.
func (in *input) take(ctx context.Context, positions []int64) (r *rows, err error) {
	if in.files != nil {
		r, err = in.files.take(ctx, positions)
	} else {
		r, err = takeFrom(ctx, in.Dataset, in.Schema, positions)
	}
	if err != nil {
		return nil, err
	}
	for row := range r.Len {
		if fault := r.Faults[row]; fault != nil && (!in.SkipErrors || errors.Is(fault, table.ErrUnseen)) {
			return nil, fmt.Errorf(`%w (to pack without such samples, use --on-error skip, or on_error="skip")`, fault)
		}
	}
	return r, in.labels.attach(r)
}

func takeFrom(ctx context.Context, d *dataset.Dataset, schema *arrow.Schema, positions []int64) (*rows, error) {
	samples, err := fetch.Take(ctx, d, schema, positions)
	if err != nil {
		return nil, err
	}
	refs := make([]table.Ref, len(samples))
	for row, sample := range samples {
		refs[row] = sample.Ref
	}
	chunk, err := table.Collect(schema, refs)
	if err != nil {
		return nil, err
	}
	return &rows{schema: arrow.NewSchema(schema.Fields(), nil), Chunk: chunk}, nil
}
