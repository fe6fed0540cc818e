package gcs

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

// Parts go up at once as objects of their own, and the server composes them, up to 32 at a time.
const mostSources = 32

const contentType = "application/octet-stream"

var partName = regexp.MustCompile(`\.headrace-part-[A-Z2-7]{26}-\d+-\d+$`)

// Put is one request.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	return remote.Name(s, key, s.put(ctx, key, data))
}

func (s *Store) put(ctx context.Context, key string, data []byte) error {
	call := s.service.Objects.Insert(s.bucket, &storage.Object{Name: key}).Context(ctx)
	return remote.Outcome(call.Media(bytes.NewReader(data), googleapi.ChunkSize(0), googleapi.ContentType(contentType)).Do())
}

// Delete removes the live generation.
func (s *Store) Delete(ctx context.Context, key string) error {
	err := remote.Outcome(nil, s.service.Objects.Delete(s.bucket, key).Context(ctx).Do())
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return remote.Name(s, key, err)
}

func (s *Store) deleteAll(ctx context.Context, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, key := range keys {
		group.Go(func() error { return s.Delete(ctx, key) })
	}
	return group.Wait()
}

// AbortUploads deletes the parts that lie under prefix.
func (s *Store) AbortUploads(ctx context.Context, prefix string) error {
	var parts []string
	for token := ""; ; {
		objects, next, err := s.page(ctx, prefix, true, token)
		if err != nil {
			return remote.Name(s, prefix, err)
		}
		for _, o := range objects {
			if at := partName.FindStringIndex(o.Name); at != nil && at[0] >= len(prefix) {
				parts = append(parts, o.Name)
			}
		}
		if token = next; token == "" {
			return s.deleteAll(ctx, parts)
		}
	}
}

// Begin makes no request.
func (s *Store) Begin(ctx context.Context, key string) (store.Upload, error) {
	return &upload{store: s, key: key, id: rand.Text()[:26], parts: map[string]bool{}}, ctx.Err()
}

type upload struct {
	store   *Store
	key, id string
	// composed lets a retried Complete go on with the clearing up.
	composed bool

	mu sync.Mutex
	// parts holds the objects that may exist, and true for those that do.
	parts map[string]bool
}

func (u *upload) name(tier, number int) string {
	return fmt.Sprintf("%s.headrace-part-%s-%d-%d", u.key, u.id, tier, number)
}

func (u *upload) write(name string, send func() error) error {
	u.mu.Lock()
	sent := u.parts[name]
	u.parts[name] = sent
	u.mu.Unlock()
	if err := send(); err != nil {
		return remote.Name(u.store, u.key, err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.parts[name] = true
	return nil
}

func (u *upload) PutPart(ctx context.Context, number int, _ int64, data []byte) error {
	name := u.name(0, number)
	return u.write(name, func() error { return u.store.put(ctx, name, data) })
}

func (u *upload) Complete(ctx context.Context, parts int) error {
	if !u.composed {
		if err := u.composeAll(ctx, parts); err != nil {
			return err
		}
		u.composed = true
	}
	return u.Abort(ctx)
}

func (u *upload) composeAll(ctx context.Context, parts int) error {
	sources := make([]string, parts)
	for number := range sources {
		u.mu.Lock()
		sources[number] = u.name(0, number)
		sent := u.parts[sources[number]]
		u.mu.Unlock()
		if !sent {
			return fmt.Errorf("%s: part %d was never sent", u.store.URL(u.key), number)
		}
	}
	if parts == 0 {
		return u.store.Put(ctx, u.key, nil)
	}
	for tier := 1; len(sources) > mostSources; tier++ {
		var joined []string
		for some := range slices.Chunk(sources, mostSources) {
			name := u.name(tier, len(joined))
			if err := u.write(name, func() error { return u.store.compose(ctx, name, some) }); err != nil {
				return err
			}
			joined = append(joined, name)
		}
		sources = joined
	}
	return remote.Name(u.store, u.key, u.store.compose(ctx, u.key, sources))
}

func (s *Store) compose(ctx context.Context, key string, sources []string) error {
	request := &storage.ComposeRequest{Destination: &storage.Object{ContentType: contentType}}
	for _, name := range sources {
		request.SourceObjects = append(request.SourceObjects, &storage.ComposeRequestSourceObjects{Name: name})
	}
	return remote.Outcome(s.service.Objects.Compose(s.bucket, key, request).Context(ctx).Do())
}

func (u *upload) Abort(ctx context.Context) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if err := u.store.deleteAll(ctx, slices.Collect(maps.Keys(u.parts))); err != nil {
		return err
	}
	clear(u.parts)
	return nil
}
