package loader_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"headrace/internal/pipeline"
	"headrace/internal/read/fetch"
	"headrace/internal/read/loader"
	"headrace/internal/table"
)

// job is a training job of several ranks.
type job struct {
	plan    pipeline.Plan
	options loader.Options
	from    pipeline.From
}

func (j job) on(ranks, step int64) job {
	j.options.WorldSize, j.options.BatchSize = ranks, step/ranks/j.options.Accumulate
	return j
}

// run returns the sorted samples of each step, up to a limit or the end of the pass, and the gathered state after them.
func (j job) run(t *testing.T, limit int) (steps [][]int64, gathered json.RawMessage) {
	var states []any
	for j.options.Rank = range j.options.WorldSize {
		batches, state := j.rank(t, limit*int(j.options.Accumulate))
		if j.options.Rank == 0 {
			steps = make([][]int64, (len(batches)+int(j.options.Accumulate)-1)/int(j.options.Accumulate))
		}
		for i, batch := range batches {
			steps[i/int(j.options.Accumulate)] = append(steps[i/int(j.options.Accumulate)], batch...)
		}
		states = append(states, state)
	}
	for _, step := range steps {
		slices.Sort(step)
	}
	gathered, err := json.Marshal(states)
	require.NoError(t, err)
	return steps, gathered
}

func (j job) rank(t *testing.T, limit int) (batches [][]int64, state any) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	state, err := j.plan.State(ctx, j.options, j.from)
	require.NoError(t, err)
	j.options.Ahead = j.options.Steps * step // or each start would read hundreds of epochs of so little data ahead
	feed, err := j.plan.Start(ctx, j.options, j.from, func(*fetch.Budget, int64) error { return nil })
	require.NoError(t, err)
	columns := table.Positions(feed.Schema)
	for len(batches) < limit {
		batch, err := feed.Next()
		require.NoError(t, err)
		if batch.Chunk == nil {
			break
		}
		record, numbers := batch.Chunk.Record(feed.Schema), []int64{}
		for row, number := range record.Column(columns["cls"]).(*array.Int64).Int64Values() {
			if text := record.Column(columns["txt"]).ValueStr(row); text != textOf(number) {
				t.Fatalf("sample %d has the text %.40q", number, text)
			}
			if _, masked := columns[table.Pad]; !batch.Repeats[row] {
				numbers = append(numbers, number)
			} else if !masked {
				t.Fatal("a repeat has no mask")
			}
		}
		batches, state = append(batches, numbers), batch.State
	}
	return batches, state
}
