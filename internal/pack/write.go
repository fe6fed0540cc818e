package pack

import (
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"headrace/internal/catalog/dataset"
)

const (
	mostLanes = 4
	// readingBytes bounds the samples that are read ahead, in chunks of which this many are under way.
	readingBytes              = 64 << 20
	localChunks, remoteChunks = 2, 24
)

// Run packs a view from start to end, in this process.
func Run(ctx context.Context, d *dataset.Dataset, o Options) (*Summary, error) {
	j, err := Begin(ctx, d, nil, o)
	if err != nil {
		return nil, err
	}
	if written := j.Written(); !j.Done && !written.Done {
		if err := written.Write(ctx, d, written.Pending); err != nil {
			return nil, err
		}
	}
	return j.Finish(ctx)
}

// Write writes these planned shards of the view or, where the plan does not cut them, all that remain.
func (j *Job) Write(ctx context.Context, d *dataset.Dataset, numbers []int) error {
	if j.input == nil {
		quiet := j.Options
		quiet.Notify = func(string) {} // Begin has said it all
		var err error
		if j.input, err = newInput(ctx, d, quiet); err != nil {
			return err
		}
	}
	lanes := min(len(numbers), mostLanes)
	if j.Plan.Options.Format == Parquet || j.input.Source.Local && j.destination != nil && j.destination.isLocal() {
		lanes = min(lanes, runtime.GOMAXPROCS(0))
	}
	s, err := j.start(ctx, numbers, lanes)
	if err != nil {
		return err
	}
	defer s.progress.close()
	if j.input.byPosition() {
		err = s.writeByPosition(ctx, numbers, lanes)
	} else {
		err = s.writeInOrder(ctx, numbers)
	}
	if err != nil {
		return err
	}
	return j.destination.Flush(ctx)
}

// WriteBatches is Write for supplied samples. Batches come in the order of Positions, and end with io.EOF.
func (j *Job) WriteBatches(ctx context.Context, numbers []int, batches func() (arrow.RecordBatch, error)) error {
	s, err := j.start(ctx, numbers, 1)
	if err != nil {
		return err
	}
	defer s.progress.close()
	err = s.writeAll(ctx, numbers, func() (*rows, error) {
		record, err := batches()
		if err != nil {
			return nil, err
		}
		return rowsOf(record)
	})
	if err != nil {
		return err
	}
	return j.destination.Flush(ctx)
}

// Positions returns the view's positions that these planned shards hold.
func (j *Job) Positions(numbers []int) (positions []int64, err error) {
	if _, err := j.Plan.count(numbers); err != nil || len(numbers) == 0 {
		return []int64{}, err
	}
	starts := j.Plan.Starts
	position := j.Plan.order(starts[len(starts)-1])
	for _, number := range numbers {
		for place := starts[number]; place < starts[number+1]; place++ {
			positions = append(positions, position(place))
		}
	}
	return positions, nil
}

// writeInOrder gives each run of neighbouring shards one stream.
func (s *session) writeInOrder(ctx context.Context, numbers []int) error {
	write := func(first int64, numbers []int) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		read, err := s.input.stream(ctx, first, s.Batch, max(streamMemory, 32*s.Plan.Estimate.Held))
		if err != nil {
			return err
		}
		return s.writeAll(ctx, numbers, read)
	}
	if s.Plan.Starts == nil && !s.Ended {
		return write(s.Taken, nil)
	}
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		if err := write(s.Plan.Starts[numbers[0]], numbers[:n]); err != nil {
			return err
		}
		numbers = numbers[n:]
	}
	return nil
}

func (s *session) writeByPosition(ctx context.Context, numbers []int, lanes int) error {
	if err := s.input.measure(ctx); err != nil || lanes == 0 {
		return err
	}
	ahead := remoteChunks / lanes
	if s.input.Source.Local {
		ahead = max(localChunks, runtime.GOMAXPROCS(0)/lanes)
	}
	memory := semaphore.NewWeighted(readingBytes)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lanes)
	for _, number := range numbers {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return s.writeAll(ctx, []int{number}, s.readAhead(ctx, number, ahead, memory))
		})
	}
	return group.Wait()
}
