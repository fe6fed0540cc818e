package metadata

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"headrace/internal/base/jsontree"
	"headrace/internal/format"
	"headrace/internal/table"
)

// piece is a run of one shard's rows, kept as an Arrow stream with JSON as text and places as bytes.
// Its findings are written beside it, last, so that an interrupted build goes on.
type piece struct {
	shard            int
	row, count, hold int64
	path             string
	findings
}

// findings are what decides the table's types, by a column's position.
type findings struct {
	Size   int64          `json:"size"`
	Faults int64          `json:"faults"`
	Shapes map[int]*shape `json:"shapes"`
	Nulls  map[int]bool   `json:"nulls"`
}

func newFindings() findings { return findings{Shapes: map[int]*shape{}, Nulls: map[int]bool{}} }

func (f *findings) shape(position int) *shape {
	if f.Shapes[position] == nil {
		f.Shapes[position] = &shape{}
	}
	return f.Shapes[position]
}

func (p *piece) load() bool {
	text, err := os.ReadFile(p.path + ".json")
	if err != nil || json.Unmarshal(text, &p.findings) != nil {
		return false
	}
	info, err := os.Stat(p.path)
	return err == nil && info.Size() == p.Size
}

func (p *piece) remove() {
	_, _ = os.Remove(p.path+".json"), os.Remove(p.path) // what stays behind only takes room
}

// records gives a piece's rows in order, and notes its findings.
func (r *reading) records(ctx context.Context, p *piece, visit func(row int64, record arrow.RecordBatch) error) error {
	p.findings = newFindings()
	row := p.row
	return r.chunks(ctx, p, func(chunk *table.Chunk) error {
		record, err := r.record(p, row, chunk)
		if err != nil {
			return err
		}
		row += int64(chunk.Len)
		r.advance(int64(chunk.Len))
		return visit(row-int64(chunk.Len), record)
	})
}

func (r *reading) save(ctx context.Context, p *piece) error {
	err := writeFile(p.path, func(out *os.File) error {
		buffered := bufio.NewWriterSize(out, 256<<10)
		writer := ipc.NewWriter(buffered, ipc.WithSchema(r.columns.piece))
		err := r.records(ctx, p, func(_ int64, record arrow.RecordBatch) error { return writer.Write(record) })
		if err != nil {
			return err
		}
		if err := writer.Close(); err != nil {
			return err
		}
		if err := buffered.Flush(); err != nil {
			return err
		}
		p.Size, err = out.Seek(0, io.SeekCurrent)
		return err
	})
	if err != nil {
		return err
	}
	return writeFile(p.path+".json", func(out *os.File) error { return json.NewEncoder(out).Encode(p.findings) })
}

// record makes a piece's rows of a chunk, and adds to the findings.
func (r *reading) record(p *piece, first int64, chunk *table.Chunk) (_ arrow.RecordBatch, err error) {
	faults := map[int]error{}
	maps.Copy(faults, chunk.Faults)
	for _, c := range r.columns.all {
		if c.role != typed {
			continue
		}
		texts, shape := chunk.Columns[c.position].Array.(*array.LargeString), p.shape(c.position)
		var parser jsontree.Parser
		for row := range chunk.Len {
			if faults[row] != nil || texts.IsNull(row) {
				continue
			}
			parser.Reset()
			if value, ok := parser.Parse(texts.Value(row)); ok {
				shape.note(value, 0)
			} else {
				faults[row] = fmt.Errorf("%s, row %d: column %q is not JSON: repair or skip the sample", r.Shards[p.shard].URL(), first+int64(row), c.Name)
			}
		}
	}
	messages := noErrors(chunk.Len)
	if len(faults) > 0 && !r.SkipErrors {
		return nil, fmt.Errorf(`%w (with on_error="skip", or --on-error skip, the metadata table marks such samples)`,
			faults[slices.Min(slices.Collect(maps.Keys(faults)))])
	} else if len(faults) > 0 {
		builder := array.NewLargeStringBuilder(table.Allocator)
		if chunk, err = r.blank(chunk, faults, builder); err != nil {
			return nil, fmt.Errorf("%s: %w", r.Shards[p.shard].URL(), err)
		}
		messages = builder.NewArray()
	}
	p.Faults += int64(len(faults))

	arrays := make([]arrow.Array, 0, len(chunk.Columns)+1)
	for _, c := range r.columns.all {
		switch c.role {
		case placed:
			arrays = append(arrays, encodePlaces(chunk.Columns[c.position]))
		case copied, typed:
			values := chunk.Columns[c.position].Array
			arrays, p.Nulls[c.position] = append(arrays, values), p.Nulls[c.position] || values.NullN() > 0
		}
	}
	return array.NewRecordBatch(r.columns.piece, append(arrays, messages), int64(chunk.Len)), nil
}

// zeros are never written.
var zeros [8 * (pieceRows + 1)]byte

// noErrors is errorColumn for sound samples.
func noErrors(rows int) arrow.Array {
	if rows > pieceRows {
		return array.MakeArrayOfNull(table.Allocator, arrow.BinaryTypes.LargeString, rows)
	}
	buffers := []*memory.Buffer{memory.NewBufferBytes(zeros[:(rows+7)/8]), memory.NewBufferBytes(zeros[:8*(rows+1)]), memory.NewBufferBytes(nil)}
	return array.MakeFromData(array.NewData(arrow.BinaryTypes.LargeString, rows, buffers, nil, rows, 0))
}

// blank makes nulls of bad rows, whose values mean nothing.
func (r *reading) blank(chunk *table.Chunk, faults map[int]error, messages *array.LargeStringBuilder) (*table.Chunk, error) {
	null := table.Build(r.columns.asked, 1, func(int, *table.Rows) error { return nil })
	refs := make([]table.Ref, chunk.Len)
	for row := range refs {
		if refs[row] = (table.Ref{Chunk: chunk, Row: row}); faults[row] == nil {
			messages.AppendNull()
		} else {
			refs[row] = table.Ref{Chunk: null}
			messages.Append(strings.ToValidUTF8(faults[row].Error(), "\ufffd"))
		}
	}
	return table.Gather(r.columns.asked, refs)
}

// encodePlaces takes blobs, or lists of them. Where a reader gave the bytes, only their length is known.
func encodePlaces(column table.Column) arrow.Array {
	if list, ok := column.Array.(*array.List); ok {
		return withElements(list, encodePlaces(table.ColumnOf(list.ListValues())))
	}
	out := array.NewBinaryBuilder(table.Allocator, arrow.BinaryTypes.LargeBinary)
	var room [format.PlaceSize]byte
	for _, blob := range column.Blobs {
		place, ok := format.PlaceOf(blob)
		if !ok {
			place = format.Place{Offset: format.Unknown, Length: int64(len(blob))}
		}
		if blob == nil {
			out.AppendNull()
		} else {
			out.Append(place.Append(room[:0]))
		}
	}
	return array.MakeFromData(out.NewArray().Data())
}

func withElements(list *array.List, elements arrow.Array) arrow.Array {
	data := list.Data()
	return array.MakeFromData(array.NewData(arrow.ListOf(elements.DataType()), data.Len(), data.Buffers(),
		[]arrow.ArrayData{elements.Data()}, data.NullN(), data.Offset()))
}
