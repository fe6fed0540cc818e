// Package verify reads all of a dataset, and reports what is damaged or would hurt training.
package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/index"
	"headrace/internal/format"
	"headrace/internal/read/fetch"
	"headrace/internal/store"
	"headrace/internal/store/retry"
	"headrace/internal/table"
)

const readBytes, readRows = 4 << 20, 4096

// Run verifies a source. Progress hears the bytes that were read, of those to read.
func Run(ctx context.Context, options dataset.Options, progress func(done, total int64)) (*Report, error) {
	r := newReport()
	options.SkipErrors, options.Damaged = true, func(damage error) { r.addBroken("", damage.Error()) }
	d, err := dataset.Open(ctx, options)
	if err != nil {
		return sumsAlone(ctx, options, r, err)
	}
	sums, err := findSums(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, url := range sums.missing {
		r.addBroken(url, url+" is in SHA256SUMS, but missing: copy it again")
	}
	r.Format, r.Shards, r.Bytes = d.Format, len(d.Shards), d.Bytes
	total, done := d.Bytes, atomic.Int64{}
	for object := range sums.byObject {
		total += object.Size
	}
	c := &checker{Dataset: d, report: r, sums: sums, samples: newSamples(d.Schema), advance: func(bytes int64) { progress(min(done.Add(bytes), total), total) }}
	group, running := errgroup.WithContext(ctx)
	if group.SetLimit(16); d.Source.Local {
		group.SetLimit(min(16, 2*runtime.GOMAXPROCS(0)))
	}
	for number, shard := range d.Shards {
		for _, object := range shard.Objects() {
			if sum, ok := sums.byObject[object]; ok {
				group.Go(func() error { return c.note(shard, c.checksum(running, object, sum)) })
			}
		}
		for _, read := range c.readers(running, number) {
			group.Go(func() error { return c.note(shard, read()) })
		}
		group.Go(func() error { return c.note(shard, c.endMarker(running, shard)) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// The fields of a tar's samples are files, so a gap there is a lost file, unless we wrote it so.
	c.samples.conclude(r, d.Format == "webdataset" && !sums.packed)
	return r.finish(), ctx.Err()
}

type checker struct {
	*dataset.Dataset
	report  *Report
	sums    *sums
	samples *samples
	advance func(bytes int64)
}

// note makes a finding of a shard that cannot be read.
func (c *checker) note(shard *format.Shard, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, store.ErrDenied) || retry.GaveUp(err) {
		return err
	}
	c.report.addBroken(shard.URL(), err.Error())
	return nil
}

// readers cuts the reading of a shard into tasks, as a folder of files is one shard.
func (c *checker) readers(ctx context.Context, number int) (tasks []func() error) {
	shard := c.Shards[number]
	if !c.Ranged() {
		return append(tasks, func() error { return c.stream(ctx, shard) })
	}
	first, count := c.FirstID(number), shard.Layout.Count
	each := max(1, index.Size(shard)/max(1, count))
	for from, step := int64(0), min(readRows, max(1, readBytes/each)); from < count; from += step {
		tasks = append(tasks, func() error {
			ids := make([]int64, min(step, count-from))
			for i := range ids {
				ids[i] = first + from + int64(i)
			}
			samples, err := fetch.Take(ctx, c.Dataset, c.Schema, ids)
			for _, sample := range samples {
				c.samples.note(c.report, sample.Ref, shard)
			}
			c.advance(each * int64(len(ids)))
			return err
		})
	}
	return tasks
}

func (c *checker) stream(ctx context.Context, shard *format.Shard) (err error) {
	defer c.advance(index.Size(shard))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: the reader failed on it: %v", shard.URL(), cause)
		}
	}()
	end := int64(-1)
	if c.Counted() {
		if end = shard.Layout.Count; end == 0 {
			return nil
		}
	}
	stream, err := c.Streamer.Stream(ctx, shard, c.Schema, format.Cursor{}, end)
	if err != nil {
		return err
	}
	defer stream.Close()
	for read := int64(0); ; {
		chunk, err := stream.Next(readRows, readBytes)
		if errors.Is(err, io.EOF) && read < end {
			return fmt.Errorf("%s ends after %d of its %d samples: it is truncated, so copy it again", shard.URL(), read, end)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for row := range chunk.Len {
			c.samples.note(c.report, table.Ref{Chunk: chunk, Row: row}, shard)
		}
		read += int64(chunk.Len)
	}
}

// endMarker finds a tar that was cut between two members, which reads without an error.
func (c *checker) endMarker(ctx context.Context, shard *format.Shard) error {
	const blockSize = 512
	if c.Format != "webdataset" || !strings.HasSuffix(strings.ToLower(shard.Object.Name), ".tar") || shard.Object.Size == 0 {
		return nil
	}
	head, err := shard.Object.Bytes(ctx, 0, 16)
	if err != nil || format.SniffCodec(head) != nil {
		return err
	}
	// Some writers leave old bytes in the last record, after the marker.
	tail, err := shard.Object.Bytes(ctx, max(0, shard.Object.Size-22*blockSize)&^(blockSize-1), 23*blockSize)
	if err != nil || strings.Contains(string(tail), strings.Repeat("\x00", 2*blockSize)) {
		return err
	}
	return fmt.Errorf("%s has no end marker: it is truncated, so copy it again", shard.URL())
}
