package metadata

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"headrace/internal/table"
)

// A row group is held in memory until it is whole.
const groupRows, groupBytes = 1 << 19, 64 << 20

func (j *job) write(ctx context.Context, pieces []*piece) (path string, err error) {
	defer guard(j.Source.Label, &err)
	c := newConverter(j.columns, pieces)
	if path = j.stem + whole; c.Faults > 0 {
		path = j.stem + marked
		j.notify(fmt.Sprintf("%d bad samples are marked in the metadata table's column %s", c.Faults, errorColumn))
	}
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd),
		parquet.WithMaxRowGroupLength(groupRows), parquet.WithDictionaryPageSizeLimit(256<<10),
		parquet.WithDictionaryFor(table.Key, false),
		parquet.WithDictionaryFor(table.ID, false), parquet.WithEncodingFor(table.ID, parquet.Encodings.DeltaBinaryPacked))
	return path, writeFile(path, func(out *os.File) error {
		buffered := bufio.NewWriterSize(out, 1<<20)
		writer, err := pqarrow.NewFileWriter(c.schema, buffered, properties, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
		if err != nil {
			return fmt.Errorf("%s: cannot make a metadata table of it: %w", j.Source.Label, err)
		}
		var held uint64
		err = inOrder(ctx, min(8, runtime.GOMAXPROCS(0)+1), func(start func(task[arrow.RecordBatch]) bool) error {
			return j.replay(pieces, c, start)
		}, func(record arrow.RecordBatch) error {
			if held > groupBytes {
				writer.NewBufferedRowGroup()
				held = 0
			}
			for _, values := range record.Columns() {
				held += values.Data().SizeInBytes()
			}
			return writer.WriteBuffered(record)
		})
		if err != nil {
			return err
		}
		if err := writer.Close(); err != nil {
			return err
		}
		return buffered.Flush()
	})
}

// replay starts the conversion of each batch of each piece.
func (j *job) replay(pieces []*piece, c *converter, start func(task[arrow.RecordBatch]) bool) error {
	var id int64
	for _, p := range pieces {
		shard, end, going := j.Shards[p.shard], id+p.count, true
		err := p.each(func(record arrow.RecordBatch) bool {
			first := id
			id += record.NumRows()
			going = start(func(context.Context) (_ arrow.RecordBatch, err error) {
				defer guard(shard.URL(), &err)
				return array.NewRecordBatch(c.schema, c.convert(record, shard, first), record.NumRows()), nil
			})
			return going
		})
		if !going {
			return nil
		}
		if err == nil && id != end {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			p.remove()
			return fmt.Errorf("%s, a part of the metadata table, cannot be read (%w): try again", p.path, err)
		}
	}
	return nil
}

func (p *piece) each(visit func(arrow.RecordBatch) bool) error {
	in, err := os.Open(p.path)
	if err != nil {
		return err
	}
	defer in.Close()
	reader, err := ipc.NewReader(bufio.NewReaderSize(in, 256<<10))
	if err != nil {
		return err
	}
	for reader.Next() {
		record := reader.RecordBatch()
		if record.Retain(); !visit(record) {
			break
		}
	}
	return reader.Err()
}
