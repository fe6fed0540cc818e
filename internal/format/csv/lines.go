package csv

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/table"
)

// Lines are counted from a file's start, so a reader does that for mostCounted bytes in all, and each time costs it
// leastCounted or more. Past that, a fault names only its byte.
const mostCounted, leastCounted = 256 << 20, 1 << 20

// badCell is a fault that people mend in an editor, so its line is named.
type badCell string

func (b badCell) Error() string { return string(b) }

// Stream implements format.Streamer.
func (r *reader) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	stream, err := r.Reader.Stream(ctx, shard, schema, from, to)
	if err != nil {
		return nil, err
	}
	return namingStream{stream, func(chunk *table.Chunk) { r.nameLines(ctx, shard, chunk) }}, nil
}

type namingStream struct {
	format.Stream
	nameLines func(*table.Chunk)
}

func (s namingStream) Next(rows int, bytes int64) (*table.Chunk, error) {
	chunk, err := s.Stream.Next(rows, bytes)
	s.nameLines(chunk)
	return chunk, err
}

// nameLines adds its line to the place of each bad cell.
func (r *reader) nameLines(ctx context.Context, shard *format.Shard, chunk *table.Chunk) {
	if chunk == nil || len(chunk.Faults) == 0 {
		return
	}
	var faults []*format.Corrupt
	for _, err := range chunk.Faults {
		if fault := new(format.Corrupt); errors.As(err, &fault) && errors.As(err, new(badCell)) && fault.Offset < mostCounted {
			faults = append(faults, fault)
		}
	}
	slices.SortFunc(faults, func(a, b *format.Corrupt) int { return cmp.Compare(a.Offset, b.Offset) })
	if len(faults) > 0 && r.counted.Add(max(leastCounted, faults[len(faults)-1].Offset)) <= mostCounted {
		_ = r.countLines(ctx, shard, faults) // the fault matters more than its line
	}
}

func (r *reader) countLines(ctx context.Context, shard *format.Shard, faults []*format.Corrupt) error {
	body, err := shard.Object.Open(ctx, 0, shard.Object.Size)
	if err != nil {
		return err
	}
	defer body.Close()
	in := bufio.NewReaderSize(body, 64<<10)
	head, _ := in.Peek(512) // a short file has less, and a failed read fails again
	if codec := r.dialect.Codec(shard, head); codec != nil {
		var plain io.ReadCloser
		if plain, err = codec.Reader(in); err != nil {
			return err
		}
		defer plain.Close()
		in = bufio.NewReader(plain)
	}
	line, at, previous := 1, int64(0), byte(0)
	for _, fault := range faults {
		for ; at < fault.Offset; at++ {
			c, err := in.ReadByte()
			if err != nil {
				return err
			} else if c == '\r' || c == '\n' && previous != '\r' {
				line++
			}
			previous = c
		}
		fault.Place += fmt.Sprintf(", line %d", line)
	}
	return nil
}
