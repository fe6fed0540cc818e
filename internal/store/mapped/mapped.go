// Package mapped reads local files through memory maps.
package mapped

import (
	"context"
	"path/filepath"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/store"
)

const (
	maxMappings = 512
	// piece is the most that one read keeps resident.
	piece = 2 << 20
	// Dropping pages leaves their page tables, about 4 KiB a piece. Only unmapping frees those.
	piecesBetweenUnmaps = 4096
)

var (
	// mappings holds nil for an object that cannot be mapped.
	mappings, _ = lru.NewWithEvict(maxMappings, func(_ *store.Object, m *mapping) { m.release() })
	pieces      atomic.Int64
)

// ReadAt is Object.ReadAt, but copies out of a memory map if the object is a file on a local file system.
func ReadAt(ctx context.Context, object *store.Object, p []byte, offset int64) error {
	if len(p) > 0 && offset >= 0 && offset <= object.Size-int64(len(p)) && object.Outdated() == nil {
		if m := acquire(ctx, object); m != nil {
			defer m.release()
			if copyOut(ctx, m, p, offset) && m.unchanged() {
				return nil
			}
			mappings.Remove(object)
		}
	}
	// Whatever went wrong with a map, the store knows how to say it.
	return object.ReadAt(ctx, p, offset)
}

// IsLocal reports whether ReadAt maps the object, so that small reads are cheap.
func IsLocal(ctx context.Context, object *store.Object) bool {
	m := acquire(ctx, object)
	m.release()
	return m != nil
}

func acquire(ctx context.Context, object *store.Object) *mapping {
	if !filepath.IsAbs(object.Key) || object.URL() != object.Key {
		return nil
	}
	if m, ok := mappings.Get(object); ok && (m == nil || m.retain()) {
		return m
	}
	m, err := newMapping(ctx, object)
	if err != nil {
		return nil
	}
	if m != nil {
		m.retain()
	}
	if found, _ := mappings.ContainsOrAdd(object, m); found {
		m.release()
	}
	return m
}

func copyOut(ctx context.Context, m *mapping, p []byte, offset int64) bool {
	for len(p) > 0 {
		n := min(len(p), piece)
		if ctx.Err() != nil || !m.copy(p[:n], offset) {
			return false
		}
		p, offset = p[n:], offset+int64(n)
		if pieces.Add(1)%piecesBetweenUnmaps == 0 {
			mappings.Purge()
		}
	}
	return true
}
