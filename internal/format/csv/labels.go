package csv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/format/records"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

const (
	labelColumn = "label"
	// labelReadAhead is the most that a stream of labels holds of rows not yet asked for.
	labelReadAhead = 4 << 20
)

// labelled reads one file of tensors, and the same rows of a file of labels.
type labelled struct {
	data, labels *records.Reader
	labelSchema  *arrow.Schema

	// The index has room for the data's offsets alone, so each process finds those of the labels once.
	scanning    sync.Mutex
	labelLayout *format.Layout
}

func openTensors(ctx context.Context, listing *source.Listing, files []*store.Object, s settings, given map[string]string) (format.Reader, error) {
	data, err := newTensorDialect(s, given, "data")
	if err != nil {
		return nil, err
	}
	name := given["label_csv"]
	if name == "" {
		if given["label_shape"] != "" {
			return nil, errors.New("the setting label_shape needs label_csv too")
		}
		return records.New(data, format.ShardsOf(files, false)), nil
	}
	labels, err := newTensorDialect(s, given, labelColumn)
	if err != nil {
		return nil, err
	}
	object, err := listing.Beside(ctx, path.Clean(name))
	if err != nil {
		return nil, err
	} else if object == nil {
		return nil, fmt.Errorf("label_csv=%s: there is no such file beside %s: give its name from the data's folder", name, listing.Label)
	}
	files = slices.DeleteFunc(files, func(o *store.Object) bool { return o.Name == object.Name })
	if len(files) != 1 {
		return nil, fmt.Errorf("label_csv goes with one file of data, and %s has %d: name that file", listing.Label, len(files))
	}
	return &labelled{
		data:        records.New(data, []*format.Shard{{Object: files[0], Parts: []*store.Object{object}}}),
		labels:      records.New(labels, nil),
		labelSchema: labels.schema(),
	}, nil
}

func (l *labelled) Shards() []*format.Shard { return l.data.Shards() }

func (l *labelled) scanLabels(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	l.scanning.Lock()
	defer l.scanning.Unlock()
	if l.labelLayout == nil {
		layout, err := l.labels.Scan(ctx, &format.Shard{Object: shard.Parts[0]})
		if err != nil {
			return nil, err
		}
		l.labelLayout = layout
	}
	return l.labelLayout, nil
}

func (l *labelled) Scan(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	labels, err := l.scanLabels(ctx, shard)
	if err != nil {
		return nil, err
	}
	data, err := l.data.Scan(ctx, shard)
	if err != nil {
		return nil, err
	} else if data.Count != labels.Count {
		return nil, unevenRows(shard, fmt.Sprintf("%d rows and %d", data.Count, labels.Count))
	}
	return joinLayouts(shard, data, labels), nil
}

func (l *labelled) Probe(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	labels, err := l.labels.Probe(ctx, &format.Shard{Object: shard.Parts[0]})
	if err != nil {
		return nil, err
	}
	data, err := l.data.Probe(ctx, shard)
	if err != nil {
		return nil, err
	}
	return joinLayouts(shard, data, labels), nil
}

func unevenRows(shard *format.Shard, counts string) error {
	return fmt.Errorf("%s and its label_csv, %s, have %s: they must have a row each for every sample", shard.URL(), shard.Parts[0].URL(), counts)
}

// joinLayouts makes the shard streamed if either file is.
func joinLayouts(shard *format.Shard, data, labels *format.Layout) *format.Layout {
	data.Schema = arrow.NewSchema(append(data.Schema.Fields(), labels.Schema.Field(0)), nil)
	if data.Units == nil && labels.Units == nil {
		return data
	}
	unit := format.Unit{Count: data.Count, Hold: min(shard.Parts[0].Size, labelReadAhead)}
	for i, layout := range []*format.Layout{data, labels} {
		part := format.Unit{Bytes: []*store.Object{shard.Object, shard.Parts[0]}[i].Size, Hold: 128 << 10}
		if layout.Units != nil {
			part = layout.Units[0]
		}
		unit.Bytes, unit.Hold = unit.Bytes+part.Bytes, unit.Hold+part.Hold
	}
	data.Offsets, data.Units = nil, []format.Unit{unit}
	return data
}

func (l *labelled) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	columns := span.Schema.FieldIndices(labelColumn)
	if len(columns) == 0 {
		return l.data.Read(ctx, span)
	}
	var data, labels *table.Chunk
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		labels, err = l.readLabels(ctx, span)
		return err
	})
	group.Go(func() (err error) {
		data, err = l.data.Read(ctx, span)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return joinChunks(data, labels, columns[0]), nil
}

func (l *labelled) readLabels(ctx context.Context, span format.Span) (*table.Chunk, error) {
	layout, err := l.scanLabels(ctx, span.Shard)
	if err != nil {
		return nil, err
	} else if int64(len(layout.Offsets)) != span.Shard.Layout.Count+1 {
		return nil, unevenRows(span.Shard, fmt.Sprintf("%d rows and %d", span.Shard.Layout.Count, layout.Count))
	}
	offsets := layout.Offsets[span.First:][:len(span.Offsets)]
	return l.labels.Read(ctx, format.Span{Shard: &format.Shard{Object: span.Shard.Parts[0], Layout: layout}, First: span.First,
		Offsets: offsets, Schema: l.labelSchema, Buffer: make([]byte, offsets[span.Len()]-offsets[0])})
}

func joinChunks(data, labels *table.Chunk, column int) *table.Chunk {
	data.Columns[column] = labels.Columns[0]
	if labels.Faults != nil {
		maps.Copy(labels.Faults, data.Faults)
		data.Faults = labels.Faults
	}
	return data
}

type labelledStream struct {
	format.Stream
	labels format.Stream
	shard  *format.Shard
	column int
}

func (l *labelled) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	data, err := l.data.Stream(ctx, shard, schema, from, to)
	columns := schema.FieldIndices(labelColumn)
	if err != nil || len(columns) == 0 {
		return data, err
	}
	labels, err := l.labels.Stream(ctx, &format.Shard{Object: shard.Parts[0]}, l.labelSchema, format.Cursor{Row: from.Row}, to)
	if err != nil {
		data.Close()
		return nil, err
	}
	return &labelledStream{Stream: data, labels: labels, shard: shard, column: columns[0]}, nil
}

func (s *labelledStream) Next(rows int, bytes int64) (*table.Chunk, error) {
	data, err := s.Stream.Next(rows, bytes)
	if errors.Is(err, io.EOF) {
		if _, err = s.labels.Next(1, 1); err == nil {
			err = unevenRows(s.shard, "rows that end before the labels do")
		}
	}
	if err != nil {
		return nil, err
	}
	labels, err := s.labels.Next(data.Len, format.MaxSample)
	if err == nil && labels.Len < data.Len {
		_, err = s.labels.Next(1, 1) // tells why it stopped short
		err = cmp.Or(err, io.EOF)
	}
	if errors.Is(err, io.EOF) {
		return nil, unevenRows(s.shard, "labels that end before the rows do")
	} else if err != nil {
		return nil, err
	}
	return joinChunks(data, labels, s.column), nil
}

func (s *labelledStream) Close() error { return errors.Join(s.Stream.Close(), s.labels.Close()) }
