// Package stage makes the views that change the number of samples as they are read: a front end's functions, windows
// of a stream of tokens, and batches by size. Each lane runs its own chain: it takes runs of samples from its blocks,
// has the functions applied to each, and packs a pool of the results into items. Package order specifies it.
package stage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/order"
	"headrace/internal/table"
	"headrace/internal/transform/decode"
)

// Made is the column of samples that the functions have made, which only the front end can open.
const Made = "__made__"

type settings struct {
	Functions *functions       `json:"functions,omitempty"`
	Windows   *windowsSettings `json:"windows,omitempty"`
	Batches   *batchSettings   `json:"batches,omitempty"`
}

// stage is a format.Streamer.
type stage struct {
	settings
	parent *dataset.Dataset
	source source
	// read are the parent's columns that are read, and schema those of the items.
	read, schema *arrow.Schema
	// A lane takes takeRows samples of a block in turn, until it has runRows.
	takeRows, runRows int
}

// These are part of order.Version. Windows take long stretches of few blocks, so that the first comes soon.
const (
	sampleRunRows, sampleRunBytes, sampleTakeRows, sampleTakeBytes = 64, 1 << 20, 4, 16 << 10
	windowRunRows, windowRunBytes, windowTakes                     = 2048, 512 << 10, 4
	// A front end stops a run early once it has made mostMade bytes of it.
	mostMade = 4 << 20
	// All lanes' pools take about poolsBytes.
	poolsBytes, mostLanes = 64 << 20, 32
)

// Step makes the view.
func Step(_ context.Context, parent *dataset.Dataset, arguments json.RawMessage) (_ *dataset.Dataset, err error) {
	s := &stage{parent: parent}
	if err := json.Unmarshal(arguments, &s.settings); err != nil {
		return nil, err
	} else if parent.Staged() || parent.Samples == 0 {
		return nil, fmt.Errorf("%s has no stored samples to go through", parent.Source.Label)
	} else if err := s.chooseColumns(); err != nil {
		return nil, err
	}
	var blocks *order.Uncounted
	if s.Windows != nil {
		s.source, blocks = sourceOf(parent, windowReadBytes)
	} else {
		s.source, blocks = sourceOf(parent, sampleReadBytes)
	}
	rows := func(most, bytes int64) int { return int(max(1, min(most, bytes/s.sampleBytes(blocks)))) }
	s.runRows, s.takeRows = rows(sampleRunRows, sampleRunBytes), rows(sampleTakeRows, sampleTakeBytes)
	stages := blocks.Stages
	switch {
	case s.Windows != nil:
		stages.Pool, stages.Narrow = 4*int64(s.Windows.poolTokens()), true
		stages.Lanes, stages.LaneBytes = min(mostLanes, max(1, poolsBytes/stages.Pool)), stages.Pool
		s.runRows = rows(windowRunRows, min(windowRunBytes, stages.Pool/4))
		s.takeRows = max(1, s.runRows/windowTakes)
	case s.Batches != nil:
		stages.Lanes, stages.LaneBytes, stages.Pool = mostLanes/4, 1, poolsBytes/8
	default:
		stages.Lanes, stages.LaneBytes, stages.Pool = mostLanes, 1, max(sampleRunBytes, blocks.SampleBytes)
	}
	view := parent.Stage(s.change(), s.schema, blocks, s)
	view.ShowKey = parent.ShowKey && s.Windows == nil
	return view, nil
}

// change leaves out what the functions are, so that a run can go on after a fault in one of them was mended.
func (s *stage) change() string {
	change := "stage"
	if s.Functions != nil {
		change += " " + s.Functions.Identity
	}
	if w := s.Windows; w != nil {
		change += fmt.Sprintf(" windows %d %s %t %t %t", w.Length, w.Fit, w.Shift, w.Separator != nil, w.EOS != nil)
	}
	if b := s.Batches; b != nil {
		change += fmt.Sprintf(" batches %d %g %t %q", b.Rows, b.Budget, b.Whole, b.Columns)
	}
	return change
}

func (s *stage) chooseColumns() (err error) {
	stored := s.parent.Schema
	var names []string
	switch {
	case s.makes() && slices.ContainsFunc(stored.Fields(), decode.IsMixed):
		return errors.New("mixup blends the samples of a batch, and these functions make new samples before there is one: " +
			"leave out mixup, or use map with no flat_map, filter or buckets after it")
	case s.Windows != nil:
		if s.schema, err = s.Windows.schema(); err == nil && !s.makes() {
			names, err = s.Windows.chooseColumns(s.parent)
		}
	case s.makes():
		keys, _ := stored.FieldsByName(table.Key)
		if s.Functions.Anonymous {
			keys = nil
		}
		s.schema = arrow.NewSchema(append(keys, table.Field(Made, arrow.BinaryTypes.LargeBinary)), nil)
	default:
		s.schema, s.read = stored, stored
	}
	if f := s.Functions; f != nil && err == nil {
		if f.sent, err = table.Select(stored, f.Reads); f.Reads == nil {
			s.read = stored
		}
		names = slices.Compact(slices.Sorted(slices.Values(append(names, f.Reads...))))
	}
	if s.read == nil && err == nil {
		s.read, err = table.Select(stored, names)
	}
	return err
}

// makes reports whether the samples are the functions' own, and not some of those that were stored.
func (s *stage) makes() bool { return s.Functions != nil && s.Functions.Makes }

func (s *stage) newPacker() packer {
	if s.Windows != nil {
		return &tokenPool{stage: s, windowsSettings: s.Windows}
	}
	return &samplePool{stage: s}
}

func (s *stage) Probe(context.Context, *format.Shard) (*format.Layout, error) {
	return nil, s.errNoLane()
}

func (s *stage) Stream(ctx context.Context, _ *format.Shard, schema *arrow.Schema, _ format.Cursor, _ int64) (format.Stream, error) {
	course := dataset.CourseOf(ctx)
	if course == nil || !slices.Equal(table.Names(schema), table.Names(s.schema)) {
		return nil, s.errNoLane()
	} else if s.Functions != nil && runnerOf(ctx) == nil {
		return nil, errors.New("the view has functions of Python's, so only Python can read it")
	}
	return s.startLane(ctx, course), nil
}

func (s *stage) errNoLane() error {
	return fmt.Errorf("the samples of this view of %s are made as they are read: take this step before its functions and windows", s.parent.Source.Label)
}
