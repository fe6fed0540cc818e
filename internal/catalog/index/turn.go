package index

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"headrace/internal/format"
)

const (
	lockRetry = 20 * time.Millisecond
	quietWait = 30 * time.Second
)

// turn lets one process at a time scan some shards, so that the others find its records in the cache folder.
// The kernel frees the lock of a process that is killed.
type turn struct {
	shards []*format.Shard
	once   sync.Once
	lock   *flock.Flock
}

// awaitTurn returns when no other process scans these shards, or at once where the cache folder has no locks.
func (s *scanner) awaitTurn(ctx context.Context) {
	s.turn.once.Do(func() {
		names := make([]any, len(s.turn.shards))
		for i, shard := range s.turn.shards {
			names[i] = RecordName(s.variant, shard)
		}
		path := s.cache.Key("locks/" + digest(names...))
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil {
			return
		}
		s.turn.lock = flock.New(path, flock.SetPermissions(0o600))
		notice := time.AfterFunc(quietWait, func() {
			s.Notify("another process is indexing the same data, so this one waits for its index. It holds " + path)
		})
		defer notice.Stop()
		_, _ = s.turn.lock.TryLockContext(ctx, lockRetry) // without the lock, the scan is only repeated
	})
}

// end is called once no shard is being scanned. With the file gone, two waiters may each get a lock,
// which costs nothing once the records are saved.
func (t *turn) end() {
	if t.lock != nil && t.lock.Locked() {
		_ = os.Remove(t.lock.Path())
		_ = t.lock.Close()
	}
}
