package bridge

import (
	"context"
	"os"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"headrace/internal/transform/frame"
)

type findRequest struct {
	Column  string   `json:"column"`
	Keys    []string `json:"keys"`
	AreText []bool   `json:"are_text"`
}

func init() {
	register("column_names", func(ctx context.Context, x *exchange, _ struct{}) (any, error) { return x.frame.Names(ctx) })
	register("columns", columns)
	register("find", func(ctx context.Context, x *exchange, r findRequest) (any, error) {
		return x.frame.Find(ctx, r.Column, r.Keys, r.AreText)
	})
	register("resumed_sides", func(_ context.Context, x *exchange, _ struct{}) (any, error) {
		if x.server.views(x.source).Resumed.Load() {
			return frame.FirstSides, nil
		}
		return 0, nil
	})
}

// columns replies with a pipe, writes an Arrow stream into it, and then replies with how that ended.
// Notices go out meanwhile, and an error only once the pipe is closed, so neither side waits for the other.
func columns(ctx context.Context, x *exchange, r struct{ Names []string }) (any, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	err = x.reply(true, theirs)
	if theirs.Close(); err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	var writer *ipc.Writer
	err = x.frame.Read(ctx, r.Names, func(record arrow.RecordBatch) error {
		mutex.Lock()
		defer mutex.Unlock()
		if writer == nil {
			writer = ipc.NewWriter(ours, ipc.WithSchema(record.Schema()))
		}
		return writer.Write(record)
	})
	if err != nil {
		return nil, err
	}
	return true, writer.Close()
}
