// Package folder reads loose files as samples. Package zip shares its rules for paths.
package folder

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// parallelFiles is how many files of one span are fetched at once.
const parallelFiles = 32

// Format takes any files at all, so it is the last to be tried.
var Format = format.Format{Name: "files", Detect: detect, Open: open, Settings: Settings}

func detect(_ context.Context, listing *source.Listing) (bool, error) {
	data := slices.DeleteFunc(slices.Clone(format.Data(listing)), format.IsFolderMarker)
	if listing.Inside != "" || len(data) == 0 {
		return false, nil
	}
	if mayBeTokens(data) {
		return false, fmt.Errorf(`%s has no header that tells its format: for tokens, pass format="tokens" with the format option dtype, `+
			`such as uint16; to make each file one sample, pass format="files"`, data[0].URL())
	}
	return true, nil
}

// mayBeTokens holds for one bare .bin, and for several that are too large to be samples.
func mayBeTokens(data []*store.Object) bool {
	const large = 16 << 20
	return !slices.ContainsFunc(data, func(o *store.Object) bool { return !format.HasExtension(o.Name, ".bin") }) &&
		(len(data) == 1 || format.TotalSize(data)/int64(len(data)) > large)
}

func open(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	objects := slices.DeleteFunc(slices.Clone(format.Data(listing)), format.IsFolderMarker)
	names := NamesOf(objects)
	rule, err := NewRule(names, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listing.Label, err)
	}
	if err := rule.Refusal(listing.Label, RootOf(listing), listing.Folder); err != nil {
		return nil, err
	}
	if listing.Home != nil && rule.MayHaveClasses() {
		if err := rule.shareWithSiblings(ctx, listing.Home.Folder); err != nil {
			return nil, err
		}
	}
	plan := rule.Plan(names)
	if plan.Count() == 0 {
		return nil, fmt.Errorf("%s holds no data files: check the path", listing.Label)
	}
	reader := newReader(objects, plan)
	reader.SplitName = format.SplitName(options.Split)
	return reader, nil
}

// RootOf returns what goes before an object's name to open it.
func RootOf(listing *source.Listing) string {
	first := listing.Objects[0]
	return strings.TrimSuffix(first.URL(), first.Name)
}

// WithClassesOf returns the same samples, with their classes numbered among those of the dataset's other splits.
func (r *Reader) WithClassesOf(splits []*format.Split) *Reader {
	rule := r.plan.rule
	if !rule.MayHaveClasses() {
		return r
	}
	others := make([][]string, len(splits))
	for i, s := range splits {
		others[i] = rule.ClassesIn(NamesOf(s.Files))
	}
	rule.Share(others, true)
	return newReader(r.objects, rule.Plan(r.plan.names))
}

// NamesOf returns the objects' names.
func NamesOf(objects []*store.Object) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Name
	}
	return names
}

// Reader reads files as one virtual shard. It is a format.Ranger and a format.Locator.
type Reader struct {
	format.SplitName
	objects []*store.Object
	plan    *Plan
	shards  []*format.Shard
	// extra has a row for each sample, and extraColumns its columns by name.
	extra        *table.Chunk
	extraColumns map[string]int
}

// NewReader makes a sample of each of one or more objects, in their order. The columns are table.Key, content (a
// blob field, for the file's bytes) and those of extra, which has a row for each object, or is nil like its schema.
// A caller whose extra columns come from a file appends that to the shard's Parts.
func NewReader(objects []*store.Object, content arrow.Field, extraSchema *arrow.Schema, extra *table.Chunk) *Reader {
	plan := new(Rule).Plan(NamesOf(objects))
	fields := []arrow.Field{plan.Schema.Field(0), content}
	if extra != nil {
		fields = append(fields, extraSchema.Fields()...)
	}
	plan.content, plan.Schema = content.Name, arrow.NewSchema(fields, nil)
	reader := newReader(objects, plan)
	if extra != nil {
		reader.extra, reader.extraColumns = extra, table.Positions(extraSchema)
	}
	return reader
}

func newReader(objects []*store.Object, plan *Plan) *Reader {
	shard := &format.Shard{Counted: true, Parts: make([]*store.Object, len(plan.Files)),
		Layout: &format.Layout{Count: plan.Count(), Schema: plan.Schema}}
	for i, file := range plan.Files {
		shard.Parts[i] = objects[file]
	}
	return &Reader{objects: objects, plan: plan, shards: []*format.Shard{shard}}
}

// Shards implements format.Reader.
func (r *Reader) Shards() []*format.Shard { return r.shards }

// Scan implements format.Reader. The listing has told all.
func (r *Reader) Scan(context.Context, *format.Shard) (*format.Layout, error) {
	return &format.Layout{Count: r.plan.Count(), Schema: r.plan.Schema}, nil
}

// Locate implements format.Locator.
func (r *Reader) Locate(_ context.Context, _ *format.Shard, from, to int64) ([]int64, error) {
	offsets := make([]int64, 1, to-from+1)
	for sample := from; sample < to; sample++ {
		var size int64
		for _, file := range r.plan.FilesOf(sample, sample+1) {
			size += r.objects[file].Size
			if err := format.CheckSize("a sample", size, format.MaxSample); err != nil {
				return nil, fmt.Errorf("%s: %w", r.objects[file].URL(), err)
			}
		}
		offsets = append(offsets, offsets[sample-from]+size)
	}
	return offsets, nil
}

// Read implements format.Ranger.
func (r *Reader) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	contents, err := r.fetch(ctx, span)
	if err != nil {
		return nil, err
	}
	chunk := r.plan.Build(span.Schema, span.First, span.Len(), contents)
	if r.extra == nil {
		return chunk, nil
	}
	extra := r.extra.Slice(int(span.First), int(span.First)+span.Len())
	for i, field := range span.Schema.Fields() {
		if position, ok := r.extraColumns[field.Name]; ok {
			chunk.Columns[i] = extra.Columns[position]
			chunk.Columns[i].Blobs = slices.Clone(chunk.Columns[i].Blobs)
		}
	}
	for row, fault := range extra.Faults {
		if chunk.Faults == nil {
			chunk.Faults = map[int]error{}
		}
		chunk.Faults[row] = fault
	}
	return chunk, nil
}

func (r *Reader) fetch(ctx context.Context, span format.Span) ([]Content, error) {
	files, needs, buffer := r.plan.FilesOf(span.First, span.First+int64(span.Len())), r.plan.Needs(span.Schema), span.Buffer
	contents := make([]Content, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for i, file := range files {
		object, content := r.objects[file], &contents[i]
		if need := needs(file); !need.Wanted {
			continue
		} else if need.PlainPlace {
			content.Data = format.Place{Part: r.plan.before(span.First) + i, Length: object.Size}.Value()
			continue
		}
		content.Data, buffer = buffer[:object.Size:object.Size], buffer[object.Size:]
		group.Go(func() error {
			if err := object.ReadAt(ctx, content.Data, 0); err != nil {
				return err
			}
			if err := CheckContent(content.Data); err != nil {
				content.Fault = format.At(object, 0, err)
			}
			return nil
		})
	}
	return contents, group.Wait()
}
