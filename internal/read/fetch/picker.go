package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
)

// chunkBytes is how much is asked of a stream at once, and pickBytes how much if most of it is dropped.
const chunkBytes, pickBytes = 4 << 20, 256 << 10

// picker reads rising ids of one block of counted data, up to end. It opens its stream when first asked.
type picker struct {
	ctx     context.Context
	dataset *dataset.Dataset
	schema  *arrow.Schema
	end     int64
	tally

	stream format.Stream
	// next is the stream's next sample, and last the one before it, which a list may repeat.
	next int64
	last Sample
	// damage ended the stream, and is the fault of every later sample.
	damage error
}

// read returns the samples at positions [first, first+count) of a list. Without one, positions are ids.
func (p *picker) read(ids dataset.List, first, count int64) ([]Sample, error) {
	at := func(i int) int64 { return first + int64(i) }
	if ids != nil {
		at = func(i int) int64 { return ids.At(first + int64(i)) }
	}
	samples, last := make([]Sample, 0, count), at(int(count)-1)
	bytes := int64(chunkBytes)
	if last-at(0) >= 2*count {
		bytes = pickBytes
	}
	for id := at(0); len(samples) < int(count); {
		if p.stream == nil && p.damage == nil && id >= p.next {
			p.next = id
		}
		read, from, before := Sample{}, p.next, len(samples)
		if id >= p.next {
			var err error
			if read, err = p.chunk(last+1-p.next, bytes); err != nil {
				return nil, err
			}
		}
		for id < p.next {
			if id >= from {
				p.last, p.last.Row, p.last.ID = read, int(id-from), id
			}
			if samples = append(samples, p.last); len(samples) == int(count) {
				break
			}
			id = at(len(samples))
		}
		if err := p.keep(read.Chunk, samples[before:]); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

// keep copies the samples of a chunk that is mostly unwanted.
func (p *picker) keep(chunk *table.Chunk, wanted []Sample) error {
	if chunk == nil || 2*len(wanted) >= chunk.Len {
		p.add(chunk)
		return nil
	}
	err := Detach(p.schema, wanted)
	if p.add(nil); err == nil && len(wanted) > 0 {
		p.last = wanted[len(wanted)-1]
		p.add(p.last.Chunk)
	}
	return err
}

// chunk returns the first of the stream's next samples.
func (p *picker) chunk(rows, bytes int64) (first Sample, err error) {
	shard, row, _ := p.dataset.Find(p.next)
	if first.Shard = shard; p.damage == nil {
		first.Chunk, err = p.decode(p.dataset.Shards[shard], row, rows, bytes)
		if corrupt := new(format.Corrupt); errors.As(err, &corrupt) && p.dataset.SkipErrors {
			p.damage = err
		} else if err != nil {
			return first, err
		}
	}
	if p.damage != nil {
		first.Chunk = table.Build(p.schema, int(rows), func(int, *table.Rows) error { return p.damage })
	}
	p.next += int64(first.Chunk.Len)
	return first, nil
}

func (p *picker) decode(shard *format.Shard, row, rows, bytes int64) (chunk *table.Chunk, err error) {
	defer guard(shard.URL, &err)
	if p.stream == nil {
		stream, err := p.dataset.Streamer.Stream(p.ctx, shard, p.schema, format.Cursor{Row: row}, row+p.end-p.next)
		if err != nil {
			return nil, err
		}
		p.stream = stream
	}
	if chunk, err = p.tally.next(p.stream, rows, bytes); errors.Is(err, io.EOF) {
		err = &format.Corrupt{Place: shard.URL(), Err: fmt.Errorf("it ends after %d of its %d samples: copy it again", row, shard.Layout.Count)}
	}
	return chunk, err
}

func (p *picker) close() {
	if p.stream != nil {
		p.stream.Close()
		p.stream = nil
	}
}
