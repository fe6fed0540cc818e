package decode

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/zeebo/xxh3"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// alignment is that of each column's start in the batch's memory.
const alignment = 64

// Tokens are quick, so it takes many to be worth waking a thread, and a thread takes several rows at a time.
const tokenBytesPerThread, tokenRowsTogether = 2 << 20, 16

// Absent stands in a marked column for a sample that is not meant to have it. Its tensor is zeros.
var Absent = []byte("\x00headrace: another dataset's column\x00")

// Stage decodes the marked columns of one schema's batches. One goroutine uses it.
type Stage struct {
	// Output is the schema after decoding.
	Output *arrow.Schema

	columns   []column
	followers []*follower
	stored    []int            // files that may prove to be masks
	decoders  []*image.Decoder // one for each thread, made when first needed
}

type column struct {
	spec
	number   int
	rowBytes int64
}

// New returns a stage that works on so many threads.
func New(input *arrow.Schema, threads int) *Stage {
	s := &Stage{decoders: make([]*image.Decoder, max(1, threads))}
	fields, metadata := input.Fields(), input.Metadata()
	for i, field := range fields {
		if spec, marked := specOf(field); marked && !table.IsBlob(field) && spec.Classes == 0 {
			fields[i], s.followers = spec.output(field), append(s.followers, &follower{spec: spec, number: i})
		} else if marked {
			fields[i] = spec.output(field)
			list := fields[i].Type.(*arrow.FixedSizeListType)
			s.columns = append(s.columns, column{spec, i, int64(list.Len()) * int64(list.Elem().(arrow.FixedWidthDataType).Bytes())})
		} else if table.IsBlob(field) && table.Encoding(field) == "" && noteOf(field, storedKey) == "" {
			s.stored = append(s.stored, i)
		}
	}
	for _, f := range s.followers {
		if at := slices.IndexFunc(s.followers, func(boxes *follower) bool { return boxes.Boxes != nil && boxes.ID == f.Per }); at >= 0 && f.Boxes == nil {
			f.boxes = s.followers[at]
		}
	}
	s.Output = arrow.NewSchema(fields, &metadata)
	return s
}

// Close frees what decoders keep from one image to the next.
func (s *Stage) Close() {
	for i, decoder := range s.decoders {
		if s.decoders[i] = nil; decoder != nil {
			decoder.Close()
		}
	}
}

// Columns numbers the columns that are decoded. They lie in this order in the batch's memory.
func (s *Stage) Columns() []int {
	numbers := []int{}
	for _, c := range s.columns {
		numbers = append(numbers, c.number)
	}
	return numbers
}

// HasImages reports whether a sample can fail to decode.
func (s *Stage) HasImages() bool {
	for _, c := range s.columns {
		if c.Image != nil {
			return true
		}
	}
	return false
}

// Bytes is the memory that Fill needs for so many rows.
func (s *Stage) Bytes(rows int) (size int64) {
	for _, c := range s.columns {
		size += aligned(c.rowBytes * int64(rows))
	}
	return size
}

func aligned(size int64) int64 { return (size + alignment - 1) / alignment * alignment }

// regions cuts the batch's memory into its columns.
func (s *Stage) regions(rows int, out []byte) [][]byte {
	regions := make([][]byte, len(s.columns))
	for i, c := range s.columns {
		size := c.rowBytes * int64(rows)
		regions[i], out = out[:size], out[aligned(size):]
	}
	return regions
}

// Fill decodes every row into out, and returns the fault of each that failed, or nil. Draws has each row's randomness.
func (s *Stage) Fill(ctx context.Context, chunk *table.Chunk, draws []int64, out []byte) (faults map[int]error) {
	regions := s.regions(chunk.Len, out)
	var mutex sync.Mutex
	for _, f := range s.followers {
		f.rows = make([]placed, chunk.Len)
	}
	fillRow := func(thread, row int) {
		if column, err := s.row(thread, chunk, row, uint64(draws[row]), regions); err != nil {
			mutex.Lock()
			defer mutex.Unlock()
			if faults == nil {
				faults = map[int]error{}
			}
			faults[row] = fmt.Errorf("column %q: %w", s.Output.Field(column).Name, err)
		}
	}
	threads, together := min(len(s.decoders), chunk.Len), 1
	if !s.HasImages() {
		threads, together = min(threads, len(out)/tokenBytesPerThread), tokenRowsTogether
	}
	spread(ctx, threads, chunk.Len, together, fillRow)
	return faults
}

// spread does so many items on several threads, each of which takes some together.
func spread(ctx context.Context, threads, items, together int, do func(thread, item int)) {
	var next atomic.Int64
	work := func(thread int) {
		defer publish()
		for {
			end := int(next.Add(int64(together)))
			if end-together >= items || ctx.Err() != nil {
				return
			}
			for item := end - together; item < min(end, items); item++ {
				do(thread, item)
			}
		}
	}
	var group sync.WaitGroup
	for thread := 1; thread < threads; thread++ {
		group.Go(func() { work(thread) })
	}
	work(0)
	group.Wait()
}

// Repeat gives a row the tensors of another, or zeros if from is negative.
func (s *Stage) Repeat(rows int, out []byte, row, from int) {
	for _, f := range s.followers {
		if f.rows[row] = (placed{}); from >= 0 {
			f.rows[row] = f.rows[from]
		}
	}
	for i, region := range s.regions(rows, out) {
		size := int(s.columns[i].rowBytes)
		if into := region[row*size:][:size]; from < 0 {
			clear(into)
		} else {
			copy(into, region[from*size:])
		}
	}
}

// Attach puts the tensors in out, without a copy, in the place of the chunk's marked columns.
func (s *Stage) Attach(chunk *table.Chunk, out []byte) {
	for _, f := range s.followers {
		f.attach(chunk, s.Output.Field(f.number).Type)
	}
	for i, region := range s.regions(chunk.Len, out) {
		list := s.Output.Field(s.columns[i].number).Type.(*arrow.FixedSizeListType)
		values := array.NewData(list.Elem(), chunk.Len*int(list.Len()), []*memory.Buffer{nil, memory.NewBufferBytes(region)}, nil, 0, 0)
		data := array.NewData(list, chunk.Len, []*memory.Buffer{nil}, []arrow.ArrayData{values}, 0, 0)
		chunk.Columns[s.columns[i].number] = table.Column{Array: array.MakeFromData(data)}
	}
}

// Draw is the randomness of the sample at a position of a pass. Runs must repeat, so it never changes.
func Draw(seed, epoch, position int64) int64 {
	return int64(xxh3.Hash(arrow.GetBytes([]int64{seed, epoch, position})) >> 1)
}
