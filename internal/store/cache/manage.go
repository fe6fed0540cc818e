package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"headrace/internal/store"
)

// Usage is what a cache folder holds.
type Usage struct {
	// Cap is the last one that was set, or zero. Bytes is the disk that the files take.
	Cap      int64   `json:"cap"`
	Bytes    int64   `json:"bytes"`
	Datasets []Share `json:"datasets"`
}

// Share is one dataset's part of a cache.
type Share struct {
	Source string    `json:"source"`
	Bytes  int64     `json:"bytes"`
	Open   bool      `json:"open"`
	Used   time.Time `json:"used"`
}

// inspect runs visit under the lock. Where there is no cache, it does nothing and makes none.
func inspect(dir string, visit func(f *folder, h header, u users) error) error {
	if _, err := os.Stat(filepath.Join(folderIn(dir), stateName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f, err := openFolder(dir)
	if err == nil {
		defer f.close()
		err = f.locked(func() error {
			h, valid, headerErr := f.header()
			u, usersErr := f.users()
			if err := errors.Join(headerErr, usersErr); err != nil {
				return err
			}
			if !valid {
				h = header{}
			}
			return visit(f, h, u)
		})
	}
	if err != nil {
		return fmt.Errorf("the cache in %s: %w", dir, err)
	}
	return nil
}

// Show describes the cache in dir, largest dataset first.
func Show(dir string) (Usage, error) {
	usage := Usage{Datasets: []Share{}}
	err := inspect(dir, func(f *folder, h header, u users) error {
		usage.Cap, usage.Bytes = h.cap, f.onDisk()
		records, err := f.records(h)
		shares := map[uint64]Share{}
		for _, r := range records {
			if r.fill > 0 {
				before := shares[r.owner]
				shares[r.owner] = Share{Source: r.label, Bytes: before.Bytes + r.fill, Open: u.owners[r.owner], Used: time.Unix(max(r.used, before.Used.Unix()), 0)}
			}
		}
		for _, share := range shares {
			usage.Datasets = append(usage.Datasets, share)
		}
		return err
	})
	slices.SortFunc(usage.Datasets, func(a, b Share) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Source, b.Source)) })
	return usage, err
}

func (f *folder) paths() []string {
	data, _ := f.dataFiles()
	var paths []string
	for _, path := range data {
		paths = append(paths, path)
	}
	return append(paths, f.index.Name(), f.state.Name())
}

func (f *folder) onDisk() (bytes int64) {
	for _, path := range f.paths() {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			bytes += stat.Blocks * 512
		}
	}
	return bytes
}

// Clear empties the cache in dir, and returns the disk that it took. Jobs that use it go on, and fill it anew.
// If there are none, its files are removed too.
func Clear(dir string) (freed int64, err error) {
	err = inspect(dir, func(f *folder, _ header, u users) (err error) {
		if freed = f.onDisk(); u.cap > 0 {
			return f.cut(newHeader(u.cap))
		}
		for _, path := range f.paths() {
			err = errors.Join(err, os.Remove(path))
		}
		os.Remove(f.path) // it stays if it holds anything else
		return err
	})
	return freed, err
}

// Warm reads objects, which are wrapped in c, until all are cached or the cache is full. It returns how many bytes
// it got through, with those that were there already.
func (c *Cache) Warm(ctx context.Context, objects []*store.Object, progress func(done, total int64)) (done, total int64, err error) {
	const partBytes, partsAtOnce = 16 << 20, 64
	for _, object := range objects {
		total += object.Size
	}
	var passed atomic.Int64
	var full atomic.Bool
	goesOn := func() bool {
		if c.Full() {
			full.Store(true)
		}
		return c.on.Load() && !full.Load()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for _, object := range objects {
		part := int64(partBytes)
		if store.Whole(object.Store) {
			part = object.Size
		}
		for from := int64(0); from < object.Size && object.Version != "" && goesOn() && ctx.Err() == nil; from += part {
			group.Go(func() error {
				body, err := object.Open(ctx, from, min(from+part, object.Size))
				if err != nil {
					return err
				}
				defer body.Close()
				buffer := newSlot()
				defer slots.Put(buffer)
				for n := 0; err == nil && goesOn(); {
					if n, err = body.Read(*buffer); goesOn() {
						progress(passed.Add(int64(n)), total)
					}
				}
				if err == io.EOF {
					return nil
				}
				return err
			})
		}
	}
	interrupted := ctx.Err()
	err = cmp.Or(group.Wait(), interrupted)
	if err == nil && c.Err() != nil {
		err = fmt.Errorf("the cache in %s cannot be filled: %w", c.dir, c.Err())
	}
	return passed.Load(), total, err
}
