package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"headrace/internal/base/progress"
	"headrace/internal/pipeline"
	"headrace/internal/read/fetch"
	"headrace/internal/store/local"
)

// consumer takes the first rows of a batch.
type consumer func(run *pipeline.Run, batch pipeline.Batch, rows int) error

// begin starts to read from the state's file, or the epoch. Batches is -1 where their number is unknown.
func (f *readFlags) begin(ctx context.Context, sources []string) (run *pipeline.Run, state any, batches int64, err error) {
	plan, err := f.openViews(ctx, sources)
	if err == nil {
		err = plan.Check(f.loader)
	}
	from := pipeline.From{Epoch: f.epoch}
	if err == nil && f.state != "" {
		from.State, err = os.ReadFile(f.state)
		from.State = append(from.State, '\n') // an empty file is a broken state, and not the lack of one
	}
	if err != nil {
		return nil, nil, 0, err
	}
	fetch.ManageHeap()
	if state, err = plan.State(ctx, f.loader, from); err != nil && f.state != "" {
		return nil, nil, 0, fmt.Errorf("%s: %w", f.state, err)
	}
	if batches, err = plan.Len(f.loader); err != nil {
		batches = -1
	}
	run, err = pipeline.Start(ctx, plan, pipeline.Options{Options: f.loader}, from, nil)
	return run, state, batches, err
}

// read runs one pass, up to --limit, and then saves the state.
func (f *readFlags) read(ctx context.Context, sources []string, showProgress bool, consume consumer) (pipeline.Stats, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run, state, batches, err := f.begin(ctx, sources)
	if err != nil {
		return pipeline.Stats{}, err
	}
	defer run.Close()
	meter, total := progress.New("samples", false, nil), int64(-1)
	defer meter.Close()
	if batches >= 0 {
		total = batches * f.loader.BatchSize
	}
	for samples := int64(0); samples != f.limit; {
		batch, err := run.Next(nil)
		if err != nil {
			return pipeline.Stats{}, err
		}
		if batch.Chunk == nil {
			// As in Python, a state from the end of a pass resumes with nothing left, unless the stream is endless.
			if f.loader.Steps > 0 {
				state = batch.State
			}
			break
		}
		rows := batch.Chunk.Len
		if f.limit >= 0 && f.limit-samples < int64(rows) {
			if rows = int(f.limit - samples); f.saveState != "" {
				notify(fmt.Sprintf("--limit ends inside a batch, so a resume gives its %d samples again: use a multiple of --batch-size", rows))
			}
		} else {
			state = batch.State
		}
		if err := consume(run, batch, rows); err != nil {
			return pipeline.Stats{}, err
		}
		if samples += int64(rows); showProgress {
			meter.Set(samples, total)
		}
	}
	stats := run.Stats()
	if stats.Skipped > 0 {
		notify(fmt.Sprintf("bad samples skipped: %d", stats.Skipped))
	}
	return stats, f.save(ctx, state)
}

func (f *readFlags) save(ctx context.Context, state any) error {
	if f.saveState == "" {
		return nil
	}
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	path, err := filepath.Abs(f.saveState)
	if err != nil {
		return err
	}
	return (&local.Store{Durable: true}).Put(ctx, path, append(text, '\n'))
}
