package bridge

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"headrace/internal/transform/pointer"
)

// largestBlobRead is also in python/headrace/_blob.py.
const largestBlobRead = 64 << 20

func init() { register("blob", readBlob) }

type blobRequest struct {
	Target []byte `json:"target"`
	At     int64  `json:"at"`
	Length int    `json:"length"`
}

// readBlob replies with shared memory that holds the range.
func readBlob(ctx context.Context, x *exchange, r blobRequest) (any, error) {
	if r.Length <= 0 || r.Length > largestBlobRead {
		return nil, fmt.Errorf("a read of a blob takes from 1 to %d bytes, not %d", largestBlobRead, r.Length)
	}
	file, err := anonymousFile()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(r.Length)); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, r.Length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Munmap(memory) }() // fails only for what is not mapped
	if err := pointer.Read(ctx, x.dataset, r.Target, memory, r.At); err != nil {
		return nil, err
	}
	return nil, x.reply(r.Length, file)
}
