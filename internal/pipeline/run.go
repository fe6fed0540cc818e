package pipeline

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/read/fetch"
	"headrace/internal/read/loader"
	"headrace/internal/table"
	"headrace/internal/transform/decode"
)

// Options are the loader's, and those of the steps after it.
type Options struct {
	loader.Options
	// WithDraws adds table.Draw.
	WithDraws bool `json:"with_draws"`
	// StatesOnly gives each batch's state, and no samples.
	StatesOnly bool `json:"states_only"`
	// LocalRanks is how many ranks share this machine's cores.
	LocalRanks int `json:"local_ranks"`
}

// Batch is one rank's samples for one step, or the end of a pass if Chunk is nil.
type Batch struct {
	// Chunk is valid until the next call of Next.
	Chunk *table.Chunk
	// Repeats marks the slots that hold a repeat.
	Repeats []bool
	// Row i is sample First + i*Stride of what pass number Epoch has taken on all ranks.
	Epoch, First, Stride int64
	// Bundled means that the whole batch is that one item, First.
	Bundled bool
	// State is the place after this batch. Following is set on the last of a pass, and is the start of the next.
	State, Following any
}

// Run reads and decodes. One goroutine uses it, and closes it.
type Run struct {
	// Schema is that of the batches.
	Schema *arrow.Schema
	// Decoded numbers its columns that lie in the Room, each from a multiple of 64 bytes.
	Decoded []int
	Budget  *fetch.Budget

	ctx     context.Context
	options Options
	feed    *Feed
	stage   *decode.Stage
	kept    []int // of the feed's columns
	own     []byte

	skipped            int64
	fetching, decoding time.Duration
}

// Room returns memory for a batch's decoded columns. Rest is what the batch's other blobs and text take.
type Room func(decoded, rest int64) ([]byte, error)

// Start begins to read ahead, until ctx ends. Prepare, if set, runs before any memory is spent, and is told
// what a batch is expected to take.
func Start(ctx context.Context, plan Plan, o Options, from From, prepare func(budget *fetch.Budget, batchBytes int64) error) (*Run, error) {
	r := &Run{ctx: ctx, options: o}
	samples, inner := decode.New(plan.Schema(), 1), o.Options
	// Ids name a broken image, unless they would take the place of stored columns.
	inner.WithIDs = o.WithIDs || samples.HasImages() && !slices.ContainsFunc([]string{table.ID, table.Source, table.Part}, plan.Schema().HasField)
	var err error
	r.feed, err = plan.Start(ctx, inner, from, func(budget *fetch.Budget, sampleBytes int64) error {
		r.Budget = budget
		expected := samples.Bytes(int(o.BatchSize))
		if prepare == nil {
			return budget.SetHandover(expected, 0)
		} else if expected == 0 {
			expected = sampleBytes * o.BatchSize
		}
		return prepare(budget, expected)
	})
	if err != nil {
		return nil, err
	}
	sharers := max(1, o.LocalRanks)
	r.stage = decode.New(r.feed.Schema, (runtime.GOMAXPROCS(0)+sharers-1)/sharers)
	r.chooseColumns(inner.WithIDs && !o.WithIDs)
	return r, nil
}

func (r *Run) chooseColumns(dropIDs bool) {
	var fields []arrow.Field
	r.Decoded = []int{}
	for i, field := range r.stage.Output.Fields() {
		marks := field.Name == table.ID || field.Name == table.Source ||
			field.Name == table.Key && !r.feed.ShowKey || field.Name == table.Part && !r.feed.ShowPart
		if dropIDs && marks || r.options.WithDraws && field.Name == table.Draw {
			continue
		}
		if slices.Contains(r.stage.Columns(), i) {
			r.Decoded = append(r.Decoded, len(fields))
		}
		r.kept, fields = append(r.kept, i), append(fields, field)
	}
	if r.options.WithDraws {
		fields = append(fields, table.Field(table.Draw, arrow.PrimitiveTypes.Int64))
	}
	r.Schema = arrow.NewSchema(fields, nil)
}

// Close frees the decoders. Reading ends with the context.
func (r *Run) Close() { r.stage.Close() }

// Next returns a batch or the end of a pass, and then io.EOF unless the stream is endless. Room is asked once for
// each batch. If it is nil, the run uses memory of its own.
func (r *Run) Next(room Room) (Batch, error) {
	began := time.Now()
	batch, err := r.feed.Next()
	if r.fetching += time.Since(began); err != nil || batch.Chunk == nil {
		return batch, err
	} else if r.options.StatesOnly {
		return Batch{State: batch.State}, nil
	}
	if room == nil {
		room = r.ownRoom
	}
	out, err := room(r.stage.Bytes(batch.Chunk.Len), r.otherBytes(batch.Chunk))
	if err != nil {
		return Batch{}, err
	}
	var draws []int64
	if len(r.Decoded) > 0 || r.options.WithDraws {
		draws = make([]int64, batch.Chunk.Len)
		if batch.Bundled {
			batch.First, batch.Stride = batch.First<<24, 1
		}
		for i := range draws {
			draws[i] = decode.Draw(r.feed.Seed, batch.Epoch, batch.First+int64(i)*batch.Stride)
		}
	}
	if len(r.Decoded) > 0 {
		began = time.Now()
		faults := r.stage.Fill(r.ctx, batch.Chunk, draws, out)
		if r.ctx.Err() != nil {
			return Batch{}, r.ctx.Err()
		}
		if err := r.replace(&batch, faults, out); err != nil {
			return Batch{}, err
		}
		if err := r.stage.Mix(r.ctx, draws, out); err != nil {
			return Batch{}, err
		}
		r.decoding += time.Since(began)
		r.stage.Attach(batch.Chunk, out)
	}
	chunk := &table.Chunk{Len: batch.Chunk.Len}
	for _, i := range r.kept {
		chunk.Columns = append(chunk.Columns, batch.Chunk.Columns[i])
	}
	if r.options.WithDraws {
		chunk.Columns = append(chunk.Columns, table.Int64s(draws))
	}
	batch.Chunk = chunk
	return batch, nil
}

func (r *Run) ownRoom(decoded, _ int64) ([]byte, error) {
	if int64(len(r.own)) < decoded {
		r.own = make([]byte, decoded)
	}
	return r.own, nil
}

func (r *Run) otherBytes(chunk *table.Chunk) int64 {
	other := table.Chunk{}
	for n, i := range r.kept {
		if !slices.Contains(r.Decoded, n) {
			other.Columns = append(other.Columns, chunk.Columns[i])
		}
	}
	return other.Bytes()
}

// Stats are the loader's, and where this run's time went.
type Stats struct {
	loader.Stats
	// StoreSeconds were spent waiting for samples to be read, and DecodeSeconds on decoding.
	StoreSeconds  float64 `json:"store_seconds"`
	DecodeSeconds float64 `json:"decode_seconds"`
}

// Stats returns the figures so far.
func (r *Run) Stats() Stats {
	stats := Stats{r.feed.Stats(), r.fetching.Seconds(), r.decoding.Seconds()}
	stats.Skipped += r.skipped
	return stats
}
