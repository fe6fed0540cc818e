// Package csv reads CSV and TSV as tables, or as tensors with a file of labels.
package csv

import (
	"context"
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

// Format finds each file's delimiter, so it reads TSV too.
var Format = format.Format{
	Name: "csv",
	Detect: func(ctx context.Context, listing *source.Listing) (bool, error) {
		return text.Detect(ctx, listing, text.CSVExtensions, looksLikeTable)
	},
	Open: func(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
		return open(ctx, listing, options, false)
	},
	Settings: settingKeys,
}

// TSV is Format with a preference for tabs, whatever the files are called.
var TSV = format.Format{
	Name: "tsv",
	Detect: func(ctx context.Context, listing *source.Listing) (bool, error) {
		data := format.Data(listing)
		if !slices.ContainsFunc(data, isTSV) || slices.ContainsFunc(data, func(o *store.Object) bool {
			return format.HasExtension(o.Name, ".csv")
		}) {
			return false, nil
		}
		return Format.Detect(ctx, listing)
	},
	Open: func(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
		return open(ctx, listing, options, true)
	},
	Settings: settingKeys,
}

func isTSV(object *store.Object) bool { return format.HasExtension(object.Name, ".tsv", ".tab") }

type reader struct {
	*records.Reader
	format.SplitName
	dialect *dialect
	// counted is the bytes that were read only to number lines.
	counted atomic.Int64
}

func open(ctx context.Context, listing *source.Listing, options format.Options, tabs bool) (format.Reader, error) {
	settings, err := parseSettings(options.Settings)
	if err != nil {
		return nil, err
	}
	files, err := text.Files(listing, text.CSVExtensions, options)
	if err != nil {
		return nil, err
	}
	settings.preferTabs, settings.oneFile = tabs, len(files) == 1
	if options.Settings["data_shape"] != "" {
		return openTensors(ctx, listing, files, settings, options.Settings)
	}
	for _, key := range []string{"label_csv", "label_shape", "dtype"} {
		if options.Settings[key] != "" {
			return nil, fmt.Errorf("the setting %s is for tensors, and needs data_shape too", key)
		}
	}
	d := newDialect(settings)
	return &reader{Reader: records.New(d, format.ShardsOf(files, false)), SplitName: format.SplitName(options.Split), dialect: d}, nil
}

// Read implements format.Ranger.
func (r *reader) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	decoder, err := r.dialect.newDecoder(span.Shard.Layout.Extra, span.Schema)
	if err != nil {
		return nil, format.At(span.Shard.Object, 0, err)
	}
	chunk, err := decoder.strings.Read(ctx, span, decoder.row)
	r.nameLines(ctx, span.Shard, chunk)
	return chunk, err
}

// Revise implements format.Reviser. An older scan made text of numbers with a spreadsheet's errors or debits among them.
func (r *reader) Revise(layout *format.Layout) bool {
	h, err := habitsOf(layout.Extra)
	return err == nil && h.Version < scanVersion &&
		slices.ContainsFunc(layout.Schema.Fields(), func(field arrow.Field) bool { return kindsOf(field) == kindText })
}

// Unify implements format.Unifier. Types that no number covers without loss become text.
func (r *reader) Unify(a, b arrow.Field) (arrow.Field, error) {
	return (kindsOf(a) | kindsOf(b)).field(a.Name), nil
}
