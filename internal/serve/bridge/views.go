package bridge

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"os"
)

func init() {
	register("is_selection", func(_ context.Context, x *exchange, _ struct{}) (any, error) { return x.dataset.Selection != nil, nil })
	register("write_ids", writeIDs)
}

// writeIDs fills the caller's file with the id at each position, as int64.
func writeIDs(_ context.Context, x *exchange, r struct{ Path string }) (any, error) {
	file, err := os.OpenFile(r.Path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	for position := range x.dataset.Samples {
		_, _ = out.Write(binary.LittleEndian.AppendUint64(out.AvailableBuffer(), uint64(x.dataset.ID(position)))) // Flush has the error
	}
	return true, errors.Join(out.Flush(), file.Close())
}
