// Package jsonl reads JSON Lines, and JSON files that hold an array or a run of objects.
package jsonl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/records"
	"headrace/internal/format/text"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// Format is JSON Lines.
var Format = format.Format{
	Name: "jsonl",
	Detect: func(ctx context.Context, listing *source.Listing) (bool, error) {
		return text.Detect(ctx, listing, text.JSONExtensions, startsWithObject)
	},
	Open:     open,
	Settings: []string{"column", "encoding", "skip_rows", "surrogates", "types"},
}

type dialect struct {
	text.Encoding
	skipRows int
	// column, unless empty, is the one column that takes each whole value.
	column            string
	types             map[string]arrow.Field
	replaceSurrogates bool
	lastPlan          atomic.Pointer[plan]
}

type reader struct {
	*records.Reader
	format.SplitName
	dialect *dialect
}

func open(_ context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	d := &dialect{column: options.Settings["column"]}
	var surrogates string
	var errs [4]error
	d.Encoding, errs[0] = text.ParseEncoding(options.Settings)
	d.skipRows, errs[1] = text.Count(options.Settings, "skip_rows")
	d.types, errs[2] = text.ParseTypes(options.Settings)
	surrogates, errs[3] = text.Choice(options.Settings, "surrogates", "error", "replace")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	d.replaceSurrogates = surrogates == "replace"
	files, err := text.Files(listing, text.JSONExtensions, options)
	if err != nil {
		return nil, err
	}
	lines := slices.IndexFunc(files, func(o *store.Object) bool { return format.HasExtension(o.Name, text.LinesExtensions...) })
	whole := slices.IndexFunc(files, func(o *store.Object) bool { return format.HasExtension(o.Name, ".json") })
	if listing.Folder && lines >= 0 && whole >= 0 {
		return nil, fmt.Errorf("%s holds %s beside %s, and it may be data or a description: choose with a glob, such as *.jsonl",
			listing.Label, files[whole].Name, files[lines].Name)
	}
	return &reader{Reader: records.New(d, format.ShardsOf(files, false)), SplitName: format.SplitName(options.Split), dialect: d}, nil
}

func startsWithObject(head []byte) bool {
	s := scanner{data: head}
	if s.peek() == '[' {
		s.at++
	}
	if s.peek() != '{' {
		return false
	}
	err := s.skip(0)
	return err == nil || errors.Is(err, errEnd)
}

// Read implements format.Ranger.
func (r *reader) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	decoder, err := r.dialect.newDecoder(span.Schema)
	if err != nil {
		return nil, format.At(span.Shard.Object, 0, err)
	}
	return decoder.strings.Read(ctx, span, decoder.row)
}

// Unify implements format.Unifier. Types that no Arrow type covers without loss become JSON text.
func (r *reader) Unify(a, b arrow.Field) (arrow.Field, error) {
	if isOpen(a) {
		return b, nil
	} else if isOpen(b) {
		return a, nil
	}
	merged := shapeOf(a)
	merged.merge(shapeOf(b))
	return merged.column(), nil
}
