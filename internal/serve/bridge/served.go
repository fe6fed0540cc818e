package bridge

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"headrace/internal/catalog/dataset"
	"headrace/internal/store/retry"
	"headrace/internal/table"
)

// These calls are for data that Python reads. python/headrace/_lance/serving.py is the other side.
func init() {
	register("open_served", openServed)
	register("serve", serve)
}

type servedRequest struct {
	External dataset.External `json:"external"`
	// Each is an Arrow stream with no batches: of the samples' columns, and of those that views may name.
	Schema   []byte `json:"schema"`
	Metadata []byte `json:"metadata"`
}

func openServed(_ context.Context, x *exchange, r servedRequest) (any, error) {
	reader, err := ipc.NewReader(bytes.NewReader(r.Schema))
	if err != nil {
		return nil, fmt.Errorf("%s has a column that cannot be read (%w): leave it out with columns=", r.External.Label, err)
	}
	d := r.External.Open(reader.Schema(), x.server.notify)
	if reader, err = ipc.NewReader(bytes.NewReader(r.Metadata)); err == nil { // else views name only the samples' own
		d.AllColumns = reader.Schema()
	}
	return x.opened(d)
}

// serve replies with a socket, on which the caller is then asked for rows.
func serve(_ context.Context, x *exchange, _ struct{}) (any, error) {
	label := x.dataset.Source.Label
	served, ok := x.dataset.Root().Ranger.(*dataset.Served)
	if !ok {
		return nil, fmt.Errorf("%s is read by the engine itself", label)
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "rows")
	defer theirs.Close()
	conn, err := unixConn(ends[0])
	if err != nil {
		return nil, err
	}
	served.Serve(rowSocket{label: label, counters: x.dataset.Source.Counters, channel: &channel{conn: conn}}.fetch)
	return nil, x.reply(true, theirs)
}

type rowSocket struct {
	label    string
	counters *retry.Counters
	channel  *channel
}

// fetch sends an ask. The answer is an error, or the size of an Arrow stream that follows, with a batch for each span.
func (s rowSocket) fetch(columns []string, spans []dataset.Rows) ([]arrow.RecordBatch, error) {
	var answer struct {
		Error string `json:"error"`
		Size  int64  `json:"size"`
		// Python's counts since it opened the data.
		Bytes    int64 `json:"bytes_read"`
		Requests int64 `json:"requests"`
	}
	err := s.channel.send(map[string]any{"columns": columns, "spans": spans}, nil)
	if err == nil {
		err = s.channel.receive(&answer)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the Python thread that reads it has ended (%w): open it again", s.label, err)
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	s.counters.Bytes.Store(answer.Bytes)
	s.counters.Requests.Store(answer.Requests)
	body := bufio.NewReaderSize(io.LimitReader(s.channel.conn, answer.Size), 64<<10)
	records, err := readRecords(body, len(spans))
	_, _ = io.Copy(io.Discard, body) // up to the next answer; if the socket is broken, that one says so
	if err != nil {
		return nil, fmt.Errorf("%s: its rows did not reach the engine: %w", s.label, err)
	}
	return records, nil
}

// readRecords gives each record memory of its own, so that one which waits long pins no other.
func readRecords(stream io.Reader, count int) ([]arrow.RecordBatch, error) {
	reader, err := ipc.NewReader(stream, ipc.WithAllocator(table.Allocator))
	if err != nil {
		return nil, err
	}
	records := make([]arrow.RecordBatch, count)
	for i := range records {
		if records[i], err = reader.Read(); err != nil {
			return nil, err
		}
		records[i].Retain()
	}
	return records, nil
}
