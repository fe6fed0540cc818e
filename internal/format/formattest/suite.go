// Package formattest holds the conformance suite that every format passes, and the helpers of formats' tests.
package formattest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/table"
)

// suite holds a dataset, and the rows that every way of reading it must give.
type suite struct {
	format  format.Format
	path    string
	options format.Options
	scanned *Dataset
	want    [][]line
}

// Run checks that a format keeps the contracts of package format on a sound, local file or folder.
// A dataset that is opened with settings need not be detected: some cannot be read without them.
func Run(t *testing.T, f format.Format, path string, options format.Options) {
	t.Helper()
	detected, err := f.Detect(t.Context(), List(t, path))
	require.NoError(t, err)
	require.True(t, detected || len(options.Settings) > 0, "%s does not detect %s", f.Name, path)
	for key := range options.Settings {
		require.Contains(t, f.Settings, key)
	}

	s := &suite{format: f, path: path, options: options}
	s.scanned, err = Open(t.Context(), f, List(t, path), options)
	require.NoError(t, err)
	require.NotEmpty(t, s.scanned.Layouts)
	require.Equal(t, s.scanned.Reader.Shards(), s.scanned.Reader.Shards())
	for shard, layout := range s.scanned.Layouts {
		checkLayout(t, layout)
		lines, err := s.scanned.lines(t.Context(), shard, s.scanned.Schema, 0, layout.Count)
		require.NoError(t, err)
		require.EqualValues(t, layout.Count, len(lines), "rows of shard %d", shard)
		for _, line := range lines {
			require.NoError(t, line.Fault)
		}
		s.want = append(s.want, lines)
	}
	t.Run("from stored layouts", s.storedLayouts)
	t.Run("random parts at once", s.randomParts)
	t.Run("column subsets", s.columnSubsets)
	if _, ok := format.As[format.Streamer](s.scanned.Reader); ok {
		t.Run("cursors", s.cursors)
		t.Run("sequential", s.sequential)
		t.Run("tilings", s.tilings)
	}
	t.Run("truncated", s.truncated)
}

func checkLayout(t *testing.T, layout *format.Layout) {
	require.GreaterOrEqual(t, layout.Count, int64(0))
	require.Len(t, table.Positions(layout.Schema), layout.Schema.NumFields(), "column names must differ")
	for _, field := range layout.Schema.Fields() {
		checkType(t, field.Name, field.Type)
		if field.Name == table.Key {
			require.Equal(t, arrow.LARGE_STRING, field.Type.ID(), "the type of %s", table.Key)
		}
	}
	if len(layout.Units) == 0 {
		return
	}
	require.Nil(t, layout.Offsets, "a coarse shard has no Offsets")
	var count int64
	for _, unit := range layout.Units {
		require.GreaterOrEqual(t, min(unit.Count, unit.Bytes, unit.Hold), int64(0))
		count += unit.Count
	}
	require.Equal(t, layout.Count, count, "the Units must add up to Count")
}

func checkType(t *testing.T, name string, dataType arrow.DataType) {
	require.NotContains(t, []arrow.Type{arrow.DICTIONARY, arrow.EXTENSION, arrow.STRING_VIEW, arrow.BINARY_VIEW,
		arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW}, dataType.ID(), "the type of %s", name)
	if nested, ok := dataType.(arrow.NestedType); ok {
		for _, field := range nested.Fields() {
			checkType(t, name+"."+field.Name, field.Type)
		}
	}
}

// reopen opens the dataset as a later process does: from the index, without Scan. With indexed false it has none.
func (s *suite) reopen(t *testing.T, indexed bool) *Dataset {
	reader, err := s.format.Open(t.Context(), List(t, s.path), s.options)
	require.NoError(t, err)
	require.Len(t, reader.Shards(), len(s.want))
	for i, shard := range reader.Shards() {
		require.Equal(t, s.scanned.Reader.Shards()[i].URL(), shard.URL())
		if shard.Layout == nil && indexed {
			shard.Layout = stored(s.scanned.Layouts[i])
		}
	}
	return &Dataset{Reader: reader, Layouts: s.scanned.Layouts, Schema: s.scanned.Schema}
}

func (s *suite) storedLayouts(t *testing.T) {
	d := s.reopen(t, true)
	for shard := len(s.want) - 1; shard >= 0; shard-- {
		got, err := d.lines(t.Context(), shard, d.Schema, 0, d.Layouts[shard].Count)
		require.NoError(t, err)
		require.NoError(t, sameLines(s.want[shard], got), "shard %d", shard)
	}
}

func (s *suite) randomParts(t *testing.T) {
	d := s.reopen(t, true)
	var group errgroup.Group
	for seed := range uint64(4) {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(seed, 1))
			for range 6 {
				if err := s.randomPart(t.Context(), d, random); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func (s *suite) randomPart(ctx context.Context, d *Dataset, random *rand.Rand) error {
	shard := random.IntN(len(s.want))
	count := d.Layouts[shard].Count
	if count == 0 {
		return nil
	}
	from := random.Int64N(count)
	to := from + 1 + random.Int64N(min(count-from, 1<<random.IntN(8)))
	got, err := d.lines(ctx, shard, d.Schema, from, to)
	if err == nil {
		err = sameLines(s.want[shard][from:to], got)
	}
	if _, ok := format.As[format.Streamer](d.Reader); ok && err == nil {
		if got, _, err = d.stream(ctx, shard, d.Schema, format.Cursor{Row: from}, to, 1+random.IntN(9), 1<<random.IntN(21)); err == nil {
			err = sameLines(s.want[shard][from:to], got)
		}
	}
	if err != nil {
		return fmt.Errorf("shard %d, rows %d to %d: %w", shard, from, to, err)
	}
	return nil
}

func (s *suite) columnSubsets(t *testing.T) {
	d, random := s.reopen(t, true), rand.New(rand.NewPCG(2, 1))
	names := table.Names(d.Schema)
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	subsets := [][]string{names[:(len(names)+1)/2], names}
	for i := range min(len(names), 6) {
		subsets = append(subsets, names[i:i+1])
	}
	for _, subset := range subsets {
		schema, err := table.Select(d.Schema, subset)
		require.NoError(t, err)
		shard := random.IntN(len(s.want))
		got, err := d.lines(t.Context(), shard, schema, 0, min(d.Layouts[shard].Count, 20))
		require.NoError(t, err, "columns %q", subset)
		require.Len(t, got, min(len(s.want[shard]), 20), "columns %q", subset)
		for row, line := range got {
			require.NoError(t, line.Fault, "columns %q", subset)
			part, err := parseRow(line.JSON)
			require.NoError(t, err)
			whole, err := parseRow(s.want[shard][row].JSON)
			require.NoError(t, err)
			for _, field := range schema.Fields() {
				require.Equal(t, whole[field.Name], part[field.Name], "row %d, %q among columns %q", row, field.Name, subset)
			}
		}
	}
}

func (s *suite) cursors(t *testing.T) {
	d, random := s.reopen(t, true), rand.New(rand.NewPCG(3, 1))
	for shard, want := range s.want[:min(len(s.want), 3)] {
		s.resume(t, d, shard, 1+len(want)/5, random)
	}
}

// resume streams a shard twice, and then again from some of the cursors on the way and from the last.
func (s *suite) resume(t *testing.T, d *Dataset, shard, rows int, random *rand.Rand) {
	got, cursors, err := d.stream(t.Context(), shard, d.Schema, format.Cursor{}, -1, rows, 64<<10)
	require.NoError(t, err)
	require.NoError(t, sameLines(s.want[shard], got), "shard %d", shard)
	_, again, err := d.stream(t.Context(), shard, d.Schema, format.Cursor{}, -1, rows, 64<<10)
	require.NoError(t, err)
	require.Equal(t, cursors, again, "chunks must depend on the data alone")
	if len(cursors) == 0 {
		return
	}
	for _, cursor := range []format.Cursor{cursors[random.IntN(len(cursors))], cursors[len(cursors)-1]} {
		for _, from := range []format.Cursor{cursor, {Row: cursor.Row}} {
			got, _, err := d.stream(t.Context(), shard, d.Schema, from, -1, 100, 1<<20)
			require.NoError(t, err, "shard %d from %+v", shard, from)
			require.NoError(t, sameLines(s.want[shard][from.Row:], got), "shard %d from %+v", shard, from)
		}
	}
}

func (s *suite) sequential(t *testing.T) {
	d, random := s.reopen(t, false), rand.New(rand.NewPCG(4, 1))
	for shard, want := range s.want[:min(len(s.want), 2)] {
		if shard == 0 { // the engine probes only a few shards
			streamer, _ := format.As[format.Streamer](d.Reader)
			probed, err := streamer.Probe(t.Context(), d.Reader.Shards()[shard])
			require.NoError(t, err)
			require.NotNil(t, probed.Schema)
			require.Len(t, probed.Units, 1, "Probe gives one Unit")
			require.Subset(t, table.Names(d.Schema), table.Names(probed.Schema))
		}
		s.resume(t, d, shard, 1+len(want)/3, random)
	}
}

func sameLines(want, got []line) error {
	for row := range min(len(want), len(got)) {
		if got[row].Fault != nil {
			return got[row].Fault
		}
		if got[row].JSON != want[row].JSON {
			return fmt.Errorf("row %d of those read differs:\nwant %.500s\ngot  %.500s", row, want[row].JSON, got[row].JSON)
		}
	}
	if len(want) != len(got) {
		return fmt.Errorf("want %d rows, got %d", len(want), len(got))
	}
	return nil
}
