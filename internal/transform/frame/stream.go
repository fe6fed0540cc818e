package frame

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
	"headrace/internal/transform/metadata"
	"headrace/internal/transform/view"
)

// streamColumns are the view's own, and those that columns= leaves out.
func (f *Frame) streamColumns() (columns []column) {
	root, fields := f.View.Root(), f.View.Schema.Fields()
	for _, field := range cmp.Or(root.AllColumns, root.Schema).Fields() {
		if !root.Schema.HasField(field.Name) && !f.View.Schema.HasField(field.Name) {
			fields = append(fields, field)
		}
	}
	for _, field := range fields {
		columns = append(columns, column{name: field.Name, origin: field.Name, field: field})
	}
	return columns
}

// stage is a view of uncounted data, which judges each sample as it passes.
type stage struct {
	parent format.Streamer
	refs   []*ref
	// judge says which samples to keep, or nil for all, and gives each one's row of added.
	judge func(p *part) (keep []bool, rows []int64, err error)
	added *view.Table
	// needsRows makes a shard one range, as a row's number is known only from the shard's start.
	needsRows bool
	// asked has the parent's schema for each of ours, as readers keep their plans by a schema's address.
	asked sync.Map
}

// streamed checks a stage on no samples, and returns its view.
func (f *Frame) streamed(change string, s *stage) (*Frame, error) {
	for _, r := range s.refs {
		if table.Encoding(r.field) == format.EncodingPointer {
			return nil, fmt.Errorf("%s is not counted, so a view cannot name %q after hr.Blob: call decode last", f.label(), r.name)
		}
	}
	asked := s.ask(arrow.NewSchema(nil, nil))
	p, err := s.partOf(asked, table.Build(asked, 0, nil), f.View.Shards[0], nil)
	if err == nil {
		_, _, err = s.judge(p)
	}
	view, metadata := f.View.Derive(change), f.View.Schema.Metadata()
	if s.parent, view.Streamer = f.View.Streamer, s; s.added != nil {
		view.Schema = arrow.NewSchema(append(view.Schema.Fields(), s.added.Schema.Fields()...), &metadata)
	}
	if s.needsRows {
		whole := *view.Uncounted
		whole.Enterable, view.Uncounted = false, &whole
	}
	return f.Then(view), err
}

func (s *stage) adds(field arrow.Field) bool {
	return s.added != nil && s.added.Schema.HasField(field.Name)
}

// ask returns the parent's columns among those of schema, and then the others that are named.
func (s *stage) ask(schema *arrow.Schema) *arrow.Schema {
	if asked, ok := s.asked.Load(schema); ok {
		return asked.(*arrow.Schema)
	}
	fields, metadata := slices.DeleteFunc(schema.Fields(), s.adds), schema.Metadata()
	for _, r := range s.refs {
		if !slices.ContainsFunc(fields, func(field arrow.Field) bool { return field.Name == r.name }) {
			fields = append(fields, r.field)
		}
	}
	asked, _ := s.asked.LoadOrStore(schema, arrow.NewSchema(fields, &metadata))
	return asked.(*arrow.Schema)
}

func (s *stage) partOf(asked *arrow.Schema, chunk *table.Chunk, shard *format.Shard, rows []int64) (*part, error) {
	p := &part{rows: chunk.Len, columns: map[string]values{}, shard: shard, ids: rows}
	for _, r := range s.refs {
		number, err := table.Find(asked, r.name)
		if err != nil {
			return nil, err
		}
		p.columns[r.name] = values{field: r.field, array: metadata.Of(r.field, chunk.Columns[number], shard)}
	}
	return p, nil
}

func (s *stage) Probe(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	return s.parent.Probe(ctx, shard)
}

func (s *stage) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	asked := s.ask(schema)
	inner, err := s.parent.Stream(ctx, shard, asked, from, to)
	if err != nil {
		return nil, err
	}
	return &stream{Stream: inner, stage: s, shard: shard, schema: schema, asked: asked}, nil
}

type stream struct {
	format.Stream
	stage         *stage
	shard         *format.Shard
	schema, asked *arrow.Schema
}

func (s *stream) Next(rows int, bytes int64) (*table.Chunk, error) {
	chunk, _, err := s.numbered(rows, bytes)
	return chunk, err
}

// numbered also gives each sample's row in the shard, which an earlier stage may have left gaps in.
func (s *stream) numbered(most int, bytes int64) (*table.Chunk, []int64, error) {
	for {
		chunk, rows, err := s.read(most, bytes)
		if err == nil {
			chunk, rows, err = s.pass(chunk, rows)
		}
		if err != nil || chunk != nil {
			return chunk, rows, err
		}
	}
}

func (s *stream) read(most int, bytes int64) (*table.Chunk, []int64, error) {
	if earlier, ok := s.Stream.(*stream); ok {
		return earlier.numbered(most, bytes)
	}
	first := s.Cursor().Row
	chunk, err := s.Stream.Next(most, bytes)
	if err != nil {
		return nil, nil, err
	} else if s.stage.needsRows && s.Cursor().Row != first+int64(chunk.Len) {
		return nil, nil, fmt.Errorf("%s: an earlier view hides which rows it has dropped: split before rename and hr.Blob, or name a group", s.shard.URL())
	}
	rows := make([]int64, chunk.Len)
	for i := range rows {
		rows[i] = first + int64(i)
	}
	return chunk, rows, nil
}

// pass returns no chunk if it keeps no sample. Bad samples cannot be judged, and go on to be reported.
func (s *stream) pass(chunk *table.Chunk, rows []int64) (*table.Chunk, []int64, error) {
	var sound []int
	for row := range chunk.Len {
		if chunk.Faults[row] == nil {
			sound = append(sound, row)
		}
	}
	judged, err := s.taken(chunk, sound)
	if err != nil {
		return nil, nil, err
	}
	p, err := s.stage.partOf(s.asked, judged, s.shard, picked(rows, sound))
	if err != nil {
		return nil, nil, err
	}
	keep, soundRows, err := s.stage.judge(p)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", s.shard.URL(), err)
	}
	var kept []int
	var joinedRows []int64
	for row, i := 0, 0; row < chunk.Len; row++ {
		keeps, joined := true, int64(0)
		if chunk.Faults[row] == nil {
			if keeps = keep == nil || keep[i]; soundRows != nil {
				joined = soundRows[i]
			}
			i++
		}
		if keeps {
			kept, joinedRows = append(kept, row), append(joinedRows, joined)
		}
	}
	if len(kept) == 0 {
		return nil, nil, nil
	}
	own, err := s.taken(chunk, kept)
	if err != nil {
		return nil, nil, err
	}
	out := &table.Chunk{Len: own.Len, Faults: own.Faults, Starts: picked(rows, kept)}
	if chunk.Starts != nil {
		out.Starts = picked(chunk.Starts, kept)
	}
	rest := own.Columns
	for _, field := range s.schema.Fields() {
		var column table.Column
		if !s.stage.adds(field) {
			column, rest = rest[0], rest[1:]
		} else if column, err = s.stage.added.Column(field.Name, out.Len, func(i int) int64 { return joinedRows[i] }); err != nil {
			return nil, nil, err
		}
		out.Columns = append(out.Columns, column)
	}
	return out, picked(rows, kept), nil
}

// taken copies blobs, which would otherwise hold on to the bytes of the rows that were dropped.
func (s *stream) taken(chunk *table.Chunk, rows []int) (*table.Chunk, error) {
	if len(rows) == chunk.Len {
		return chunk, nil
	} else if len(rows) == 0 {
		return chunk.Slice(0, 0), nil
	}
	refs := make([]table.Ref, len(rows))
	for i, row := range rows {
		refs[i] = table.Ref{Chunk: chunk, Row: row}
	}
	out, err := table.Collect(s.asked, refs)
	for i := 0; err == nil && i < len(out.Columns); i++ {
		for row, blob := range out.Columns[i].Blobs {
			out.Columns[i].Blobs[row] = bytes.Clone(blob)
		}
	}
	return out, err
}

func picked(all []int64, rows []int) []int64 {
	out := make([]int64, len(rows))
	for i, row := range rows {
		out[i] = all[row]
	}
	return out
}

// glance gives work the first samples of a few shards.
func (f *Frame) glance(ctx context.Context, refs []*ref, work func(*part) error) error {
	const shards, rows, size = 4, 1024, 4 << 20
	s := &stage{parent: f.View.Streamer, refs: refs, judge: func(p *part) ([]bool, []int64, error) { return nil, nil, work(p) }}
	schema, _ := table.Select(arrow.NewSchema(nil, nil), []string{table.Key}) // no columns, marked as a choice
	for i, count := 0, min(shards, len(f.View.Shards)); i < count; i++ {
		stream, err := s.Stream(ctx, f.View.Shards[i*len(f.View.Shards)/count], schema, format.Cursor{}, -1)
		if err == nil {
			_, err = stream.Next(rows, size)
			err = cmp.Or(err, stream.Close())
		}
		if err != nil && !errors.Is(err, io.EOF) && (!f.View.SkipErrors || !errors.As(err, new(*format.Corrupt))) {
			return err
		}
	}
	return nil
}
