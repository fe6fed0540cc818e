package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/manifest"
	"headrace/internal/store"
	"headrace/internal/table"
)

const (
	// A store limits each connection's speed, so many parts are sent at once.
	remoteParts = 16
	// A file takes parts of any size, and small ones are still in the processor's cache when they are written.
	localPartSize = 512 << 10
	reportedSkips = 10
)

// session is one process's work on a job's shards.
type session struct {
	*Job
	buffers  *partBuffers
	progress *progress
	skipped  atomic.Int64
}

// start gets ready to write these planned shards, or the rest of the writer's.
func (j *Job) start(ctx context.Context, numbers []int, lanes int) (*session, error) {
	if err := j.open(ctx); err != nil {
		return nil, err
	}
	total, err := j.Plan.count(numbers)
	if err != nil {
		return nil, err
	}
	buffers := newPartBuffers(remoteParts, store.PartUnit)
	if j.destination.isLocal() {
		buffers = newPartBuffers(2*max(1, lanes), localPartSize)
	}
	return &session{Job: j, buffers: buffers, progress: newProgress(total, j.Options.Notify)}, nil
}

// count adds up the samples of planned shards.
func (p *Plan) count(numbers []int) (total int64, err error) {
	for _, number := range numbers {
		if number < 0 || number >= len(p.Starts)-1 {
			return 0, fmt.Errorf("the plan has %d shards, so there is no shard %d", max(0, len(p.Starts)-1), number)
		}
		total += p.Starts[number+1] - p.Starts[number]
	}
	return total, nil
}

// feed cuts a stream of rows wherever a shard ends.
type feed struct {
	next    next
	schemas *schemas
	rest    *rows
}

// peek returns rows that are not taken yet, or io.EOF.
func (f *feed) peek() (*rows, error) {
	for f.rest == nil || f.rest.Len == 0 {
		r, err := f.next()
		if err != nil {
			return nil, err
		}
		if err := f.schemas.admit(r); err != nil {
			return nil, err
		}
		f.rest = r
	}
	return f.rest, nil
}

func (s *session) feed(read next) (*feed, error) {
	schemas, err := newSchemas(&s.Plan)
	return &feed{next: read, schemas: schemas}, err
}

// shard is one that is being written. Its upload begins with its first good sample.
type shard struct {
	receipt
	stem    string
	schema  *arrow.Schema
	out     *uploader
	encoder encoder
}

// writeShard writes one, and then its receipt. It reports whether the feed has ended.
func (s *session) writeShard(ctx context.Context, number int, from *feed) (ended bool, err error) {
	w := &shard{stem: s.Plan.stem(s.Writer, number)}
	w.Layout, w.Job, w.Name = manifest.Layout, s.Plan.Job, w.stem+s.Plan.Options.extension()
	defer func() {
		if err != nil && w.out != nil {
			w.out.abort()
		}
	}()
	left, limit := int64(math.MaxInt64), s.Plan.Options.ShardSize
	if s.Plan.Starts != nil {
		left, limit = s.Plan.Starts[number+1]-s.Plan.Starts[number], math.MaxInt64
	}
	for left > 0 {
		r, err := from.peek()
		if w.Last = errors.Is(err, io.EOF) && s.Plan.Starts == nil; w.Last {
			break
		} else if errors.Is(err, io.EOF) {
			return false, fmt.Errorf("%s lacks %d samples, as the source ends early", s.destination.URL(w.Name), left)
		} else if err != nil {
			return false, err
		}
		if s.Plan.Options.Compress && s.Plan.Schema == nil && s.Plan.Compressed == nil && s.Plan.Options.Format == Tar {
			// A writer of its own samples had no probe.
			gainers, err := r.slice(0, min(r.Len, probeSamples)).gainers()
			if err != nil {
				return false, err
			}
			s.Plan.Compressed = append([]string{}, gainers...)
		}
		offered := int(min(left, int64(r.Len)))
		taken, err := s.add(ctx, w, r.slice(0, offered), from.schemas.seen, limit)
		if err != nil {
			return false, err
		}
		if from.rest, left = r.slice(taken, r.Len), left-int64(taken); taken < offered {
			break
		}
	}
	if w.Last && number == 0 && w.Samples == 0 && s.Plan.Writers == 1 {
		return true, fmt.Errorf("%s: there are no samples to write", s.destination.URL(""))
	}
	return w.Last, s.close(ctx, w)
}

func (s *session) add(ctx context.Context, w *shard, r *rows, seen *arrow.Schema, limit int64) (taken int, err error) {
	if taken = r.Len; len(r.Faults) < r.Len {
		if w.out == nil {
			if w.out, err = newUploader(ctx, s.destination.writable, s.destination.Key(w.Name), s.buffers); err != nil {
				return 0, err
			}
			if w.encoder = newTarEncoder(w.out, s.Plan.Compressed, strings.TrimPrefix(w.stem, manifest.ShardPrefix)); s.Plan.Options.Format == Parquet {
				w.encoder, w.schema = newParquetEncoder(w.out, seen, s.Plan.Options.Compress), seen
			}
		}
		before := w.out.size
		if taken, err = w.encoder.add(r, limit); err == nil && taken > 0 {
			w.schema, err = unify(w.schema, r.schema)
		}
		if err != nil {
			return 0, err
		}
		s.progress.add(0, w.out.size-before)
	}
	for row := range taken {
		if fault := r.Faults[row]; fault == nil {
			w.Samples++
		} else if w.Skipped++; !errors.Is(fault, errSkipped) && s.skipped.Add(1) <= reportedSkips {
			s.Options.Notify(fmt.Sprintf("skipped: %v", fault))
		}
	}
	s.progress.add(int64(taken), 0)
	return taken, nil
}

func (s *session) close(ctx context.Context, w *shard) (err error) {
	d := s.destination
	if w.out != nil {
		if err := w.encoder.close(&w.receipt); err != nil {
			return err
		}
		if w.SHA256, err = w.out.complete(); err != nil {
			return err
		}
		w.Size, w.out = w.out.size, nil
		if w.Schema, err = table.EncodeSchema(w.schema); err != nil {
			return err
		}
	}
	if w.small != nil {
		if err := d.Store.Put(ctx, d.Key(smallName(w.Shard)), w.small); err != nil {
			return err
		}
	}
	if err := d.putJSON(ctx, receiptName(w.stem), w.receipt); err != nil {
		return err
	}
	return d.flushIfDue(ctx)
}

// writeAll takes the samples of these planned shards from one stream or, without a plan, all that it has.
func (s *session) writeAll(ctx context.Context, numbers []int, read next) error {
	from, err := s.feed(read)
	for i := 0; err == nil && i < len(numbers); i++ {
		_, err = s.writeShard(ctx, numbers[i], from)
	}
	for number, ended := s.Shards, s.Ended; err == nil && s.Plan.Starts == nil && !ended; number++ {
		ended, err = s.writeShard(ctx, number, from)
	}
	return err
}
