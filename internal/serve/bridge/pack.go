package bridge

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	packing "headrace/internal/pack"
)

// python/headrace/_pack is the other side. Only pack_begin of a view, and pack_write, need an open dataset.
func init() {
	register("pack_begin", func(ctx context.Context, x *exchange, r beginRequest) (any, error) {
		r.Options.Notify = x.notifyNow
		return packing.Begin(ctx, x.dataset, r.Supplied, r.Options)
	})
	registerJob("pack_write", func(ctx context.Context, x *exchange, r jobRequest) (any, error) {
		return true, r.Job.Written().Write(ctx, x.dataset, r.Shards)
	})
	registerJob("pack_positions", func(_ context.Context, _ *exchange, r jobRequest) (any, error) {
		return r.Job.Written().Positions(r.Shards)
	})
	registerJob("pack_batches", packBatches)
	registerJob("pack_finish", func(ctx context.Context, _ *exchange, r jobRequest) (any, error) {
		summary, err := r.Job.Finish(ctx)
		if errors.Is(err, packing.ErrUnfinished) && r.IfWhole {
			return false, nil
		} else if err != nil {
			return nil, err
		}
		return map[string]any{"summary": summary, "text": summary.String()}, nil
	})
}

type beginRequest struct {
	Options  packing.Options   `json:"options"`
	Supplied *packing.Supplied `json:"supplied"`
}

type jobRequest struct {
	Job    packing.Job `json:"job"`
	Shards []int       `json:"shards"`
	// IfWhole is set by one of several writers, of which the last one finishes.
	IfWhole bool `json:"if_whole"`
}

func registerJob(name string, call func(context.Context, *exchange, jobRequest) (any, error)) {
	register(name, func(ctx context.Context, x *exchange, r jobRequest) (any, error) {
		r.Job.Listen(x.notifyNow)
		return call(ctx, x, r)
	})
}

// packBatches replies with a socket. On that come Arrow streams of one batch, each after its length in 8 bytes,
// and then a length of zero. Each is answered with "taken", and the end with "written".
func packBatches(ctx context.Context, x *exchange, r jobRequest) (any, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "batches")
	conn, err := unixConn(ends[0])
	if err == nil {
		defer conn.Close()
		err = x.reply(true, theirs)
	}
	if theirs.Close(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	in, ended := bufio.NewReader(conn), false
	next := func() (arrow.RecordBatch, error) {
		var size int64
		if err := binary.Read(in, binary.LittleEndian, &size); err != nil {
			return nil, errAbandoned
		} else if ended = size == 0; ended {
			return nil, io.EOF
		} else if err := format.CheckSize("a batch", size, 2*format.MaxSample); err != nil {
			return nil, err
		}
		stream := make([]byte, size)
		if _, err := io.ReadFull(in, stream); err != nil {
			return nil, errAbandoned
		}
		if err := x.reply("taken", nil); err != nil {
			return nil, err
		}
		return packing.ReadBatch(stream)
	}
	if err := r.Job.Written().WriteBatches(ctx, r.Shards, next); err != nil {
		return nil, err
	}
	if !ended {
		if _, err := next(); err != io.EOF {
			return nil, cmp.Or(err, errors.New("more samples came than the plan has"))
		}
	}
	return "written", nil
}

var errAbandoned = errors.New("the samples broke off")
