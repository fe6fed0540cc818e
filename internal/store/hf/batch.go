package hf

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

const (
	// mostBatched is what the Hub's own client sends at once. Fewer than fewestBatched files are resolved, as that has the larger quota.
	fewestBatched, mostBatched = 16, 256
	// batchAgain keeps links that have left the cache, or that a batch cannot give, from costing a batch each.
	batchAgain = 10 * time.Minute
)

// batches lets neighbouring files in LFS get their links from one request to Git LFS's batch API. Resolving each file
// on each rank would take hours of the Hub's quota.
type batches struct {
	byKey  sync.Map // of *batch
	flight singleflight.Group
}

type batch struct {
	files []store.Info
	asked atomic.Pointer[time.Time]
}

func (b *batches) add(files []store.Info) {
	for some := range slices.Chunk(files, mostBatched) {
		if len(some) < fewestBatched {
			return
		}
		group := &batch{files: some}
		for _, file := range some {
			b.byKey.LoadOrStore(file.Key, group)
		}
	}
}

// batched returns nil if the key must be resolved, which also tells what is wrong. Mirrors have no batch API.
func (s *Store) batched(ctx context.Context, at *snapshot, key string) *remote.Link {
	found, ok := at.batches.byKey.Load(key)
	if !ok {
		return nil
	}
	group := found.(*batch)
	links, _ := remote.Shared(ctx, &at.batches.flight, group.files[0].Key, func(ctx context.Context) (map[string]*remote.Link, error) {
		if last := group.asked.Load(); last != nil && time.Since(*last) < batchAgain {
			return nil, nil
		}
		links, err := s.askLinks(ctx, group.files)
		if !errors.As(err, new(*store.TransientError)) {
			group.asked.Store(new(time.Now()))
		}
		for _, link := range links {
			at.links.Add(link)
		}
		return links, nil
	})
	return links[key]
}

func (s *Store) askLinks(ctx context.Context, files []store.Info) (map[string]*remote.Link, error) {
	objects := make([]map[string]any, len(files))
	for i, file := range files {
		objects[i] = map[string]any{"oid": file.Version, "size": file.Size}
	}
	var answer struct {
		Objects []struct {
			OID     string
			Actions struct{ Download action }
		}
	}
	address := s.address(s.repo.site()+".git/info/lfs/objects/batch", nil)
	err := s.post(ctx, address, lfsType, remote.JSON(map[string]any{
		"operation": "download", "transfers": []string{"basic"}, "hash_algo": "sha256", "objects": objects,
	}), &answer)
	if err != nil {
		return nil, err
	}
	actions, links := map[string]action{}, map[string]*remote.Link{}
	for _, object := range answer.Objects {
		actions[object.OID] = object.Actions.Download
	}
	for _, file := range files {
		// A link is read with no header but Range.
		if to, err := remote.Refer(address, actions[file.Version].Href); err == nil && len(actions[file.Version].Header) == 0 {
			links[file.Key] = &remote.Link{Info: file, URL: to}
		}
	}
	return links, nil
}
