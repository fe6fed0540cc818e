package dataset

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/store/retry"
	"headrace/internal/table"
)

// mostServedBytes bounds the rows that one Fetch is asked for, unless a single span is larger.
const mostServedBytes = 16 << 20

// Served is the Ranger of external data whose rows the caller supplies on request.
type Served struct {
	label    string
	rowBytes int64
	asks     chan *ask
	servers  atomic.Int64
}

// Rows are rows [From, To).
type Rows struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Fetch returns one record for each of spans.
type Fetch func(columns []string, spans []Rows) ([]arrow.RecordBatch, error)

type ask struct {
	ctx     context.Context
	columns []string
	rows    Rows
	done    chan struct{}
	record  arrow.RecordBatch
	err     error
}

// External describes data that the caller reads itself, such as Lance in Python.
type External struct {
	Label    string `json:"label"`
	Format   string `json:"format"`
	Identity string `json:"identity"`
	Samples  int64  `json:"samples"`
	Bytes    int64  `json:"bytes"`
}

// Open returns a dataset whose Ranger is a Served. It does not count as local: a waiting read blocks no thread, and
// the more that wait, the more share one Fetch.
func (e External) Open(schema *arrow.Schema, notify func(string)) *Dataset {
	served := &Served{label: e.Label, rowBytes: max(1, e.Bytes/max(1, e.Samples)), asks: make(chan *ask, 1024)}
	return &Dataset{
		Source: &source.Source{Label: e.Label, Counters: &retry.Counters{}},
		Format: e.Format, Kind: Indexed, Schema: schema, ShowKey: true, Samples: e.Samples, Bytes: e.Bytes, Notify: notify,
		Shards: []*format.Shard{{Object: &store.Object{Store: labelOnly{label: e.Label}}, Layout: &format.Layout{Count: e.Samples}}},
		Ranger: served, locator: served, starts: []int64{0, e.Samples}, identity: e.Identity,
	}
}

// Locate gives all rows the mean size, from which read-ahead is planned.
func (s *Served) Locate(_ context.Context, _ *format.Shard, from, to int64) ([]int64, error) {
	offsets := make([]int64, to-from+1)
	for i := range offsets {
		offsets[i] = int64(i) * s.rowBytes
	}
	return offsets, nil
}

// Read waits for a server to fetch the span.
func (s *Served) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	if span.Schema.NumFields() == 0 {
		return &table.Chunk{Len: span.Len()}, nil
	}
	if s.servers.Load() == 0 {
		return nil, fmt.Errorf("%s is read by Python, and no thread there is reading it", s.label)
	}
	a := &ask{ctx: ctx, rows: Rows{From: span.First, To: span.First + int64(span.Len())}, done: make(chan struct{})}
	for _, field := range span.Schema.Fields() {
		a.columns = append(a.columns, field.Name)
	}
	select {
	case s.asks <- a:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case <-a.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.err != nil {
		return nil, a.err
	}
	if a.record.NumRows() != int64(span.Len()) {
		return nil, fmt.Errorf("%s gave %d rows from row %d, where %d were asked for", s.label, a.record.NumRows(), span.First, span.Len())
	}
	return table.Conform(a.record, span.Schema)
}

// Serve starts a server, which passes all asks that wait to one call of fetch, and so on for as long as the process runs.
func (s *Served) Serve(fetch Fetch) {
	s.servers.Add(1)
	go func() {
		for other := (*ask)(nil); ; {
			if other == nil {
				other = <-s.asks
			}
			var asks []*ask
			if asks, other = s.gather(other); len(asks) > 0 {
				answer(asks, fetch)
			}
		}
	}()
}

// gather takes the waiting asks for the same columns as first, and returns the one that ended the run, if any.
func (s *Served) gather(first *ask) (asks []*ask, other *ask) {
	for a, rows := first, int64(0); ; {
		if !slices.Equal(a.columns, first.columns) {
			return asks, a
		}
		if a.ctx.Err() == nil {
			asks, rows = append(asks, a), rows+a.rows.To-a.rows.From
		}
		if rows*s.rowBytes >= mostServedBytes {
			return asks, nil
		}
		select {
		case a = <-s.asks:
		default:
			return asks, nil
		}
	}
}

func answer(asks []*ask, fetch Fetch) {
	spans := make([]Rows, len(asks))
	for i, a := range asks {
		spans[i] = a.rows
	}
	records, err := fetch(asks[0].columns, spans)
	for i, a := range asks {
		if a.err = err; err == nil {
			a.record = records[i]
		}
		close(a.done)
	}
}

// labelOnly lets errors name the shard. It has no bytes, so nothing reads it.
type labelOnly struct {
	store.Store
	label string
}

func (l labelOnly) URL(string) string { return l.label }
