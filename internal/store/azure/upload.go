package azure

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

// Put is one request.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	return remote.Name(s, key, remote.Outcome(s.client.NewBlockBlobClient(key).Upload(ctx, streaming.NopCloser(bytes.NewReader(data)), nil)))
}

// Delete also drops the blob's uncommitted blocks.
func (s *Store) Delete(ctx context.Context, key string) error {
	if key == "" {
		return remote.Name(s, key, errFolder)
	}
	if err := remote.Outcome(s.client.NewBlobClient(key).Delete(ctx, nil)); !errors.Is(err, store.ErrNotFound) {
		return remote.Name(s, key, err)
	}
	return nil
}

var withUncommitted = container.ListBlobsHierarchyOptions{Include: container.ListBlobsInclude{UncommittedBlobs: true}}

// AbortUploads deletes the blobs that have nothing but uncommitted blocks.
func (s *Store) AbortUploads(ctx context.Context, prefix string) error {
	var empty []string
	for token := ""; ; {
		infos, next, err := s.page(ctx, prefix, true, token, withUncommitted)
		if err != nil {
			return remote.Name(s, prefix, err)
		}
		for _, info := range infos {
			if info.Size == 0 {
				empty = append(empty, info.Key)
			}
		}
		if token = next; token == "" {
			break
		}
	}
	for _, key := range empty {
		if err := s.dropBlocks(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// dropBlocks leaves a blob that exists alone. Azure drops its spare blocks at the next write, or after a week.
func (s *Store) dropBlocks(ctx context.Context, key string) error {
	if _, err := s.Stat(ctx, key); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return s.Delete(ctx, key)
}

// Begin makes no request.
func (s *Store) Begin(ctx context.Context, key string) (store.Upload, error) {
	return &upload{store: s, key: key, id: rand.Text()[:16]}, ctx.Err()
}

// upload stages blocks, and commits their list.
type upload struct {
	store   *Store
	key, id string
}

// block names are all of one length, as Azure demands, and differ from those that an earlier upload left.
func (u *upload) block(number int) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s%08d", u.id, number))
}

func (u *upload) PutPart(ctx context.Context, number int, _ int64, data []byte) error {
	blob := u.store.client.NewBlockBlobClient(u.key)
	return remote.Name(u.store, u.key, remote.Outcome(blob.StageBlock(ctx, u.block(number), streaming.NopCloser(bytes.NewReader(data)), nil)))
}

func (u *upload) Complete(ctx context.Context, parts int) error {
	blocks := make([]string, parts)
	for number := range blocks {
		blocks[number] = u.block(number)
	}
	return remote.Name(u.store, u.key, remote.Outcome(u.store.client.NewBlockBlobClient(u.key).CommitBlockList(ctx, blocks, nil)))
}

func (u *upload) Abort(ctx context.Context) error { return u.store.dropBlocks(ctx, u.key) }
