package pack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/index"
	"headrace/internal/catalog/manifest"
	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/store/local"
)

const (
	requestsAtOnce = 32
	// betweenFlushes keeps a store where each flush is a commit within its limits.
	betweenFlushes = 2 * time.Minute
)

// destination is the folder that is written.
type destination struct {
	source.Folder
	writable store.Writable
	notify   func(string)
	// sizes has what the folder held when it was last listed.
	sizes map[string]int64

	mutex   sync.Mutex
	flushed time.Time
}

func openDestination(ctx context.Context, o Options) (*destination, error) {
	folder, err := source.Access{Options: o.StorageOptions, Others: []string{o.Scratch}, Notify: o.Notify}.OpenFolder(ctx, o.Destination)
	if err != nil {
		return nil, err
	}
	writable, ok := store.As[store.Writable](folder.Store)
	if !ok {
		return nil, fmt.Errorf("%s cannot be written: name a folder or a bucket", folder.URL(""))
	}
	if stat, err := os.Stat(strings.TrimSuffix(folder.Prefix, "/")); err == nil && !stat.IsDir() && filepath.IsAbs(folder.URL("")) {
		return nil, fmt.Errorf("the destination %s is a file: name a folder, after the sources", strings.TrimSuffix(folder.Prefix, "/"))
	}
	// Receipts and the manifest vouch for what was written before them.
	if disk, ok := store.As[*local.Store](folder.Store); ok {
		disk.Durable = !o.NoSync
	}
	return &destination{Folder: folder, writable: writable, notify: o.Notify, flushed: time.Now()}, nil
}

func (d *destination) isLocal() bool { return filepath.IsAbs(d.URL("")) }

func (d *destination) list(ctx context.Context) error {
	sizes := map[string]int64{}
	err := d.Store.List(ctx, d.Prefix, true, func(info store.Info) error {
		sizes[info.Key[len(d.Prefix):]] = info.Size
		return nil
	})
	if d.sizes = sizes; errors.Is(err, store.ErrUnsupported) {
		return fmt.Errorf("%s cannot be written: name a folder or a bucket", d.URL(""))
	} else if errors.Is(err, store.ErrNotFound) {
		return nil // if the bucket is missing, the first write says so
	}
	return err
}

// names returns those of the last listing that pass, sorted.
func (d *destination) names(pass func(name string) bool) (names []string) {
	for name := range d.sizes {
		if pass(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// isOurs holds for all that a pack writes.
func isOurs(name string) bool {
	return manifest.IsShard(name) || strings.HasPrefix(name, index.PublishedFolder+"/")
}

func isData(name string) bool {
	return !format.IsClutter(name) && !strings.HasSuffix(name, "/") && name != "" && !strings.HasPrefix(name, manifest.WorkFolder)
}

func (d *destination) putJSON(ctx context.Context, name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.Store.Put(ctx, d.Key(name), append(text, '\n'))
}

// each runs work for many names at once.
func each(ctx context.Context, count int, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for i := range count {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

func (d *destination) remove(ctx context.Context, names ...string) error {
	err := each(ctx, len(names), func(ctx context.Context, i int) error { return d.writable.Delete(ctx, d.Key(names[i])) })
	for _, name := range names {
		delete(d.sizes, name)
	}
	return err
}

// abortUploads drops what a killed run has left of the names with these starts.
func (d *destination) abortUploads(ctx context.Context, starts ...string) error {
	for _, start := range starts {
		if err := d.writable.AbortUploads(ctx, d.Key(start)); errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrUnsupported) {
			d.notify(fmt.Sprintf("uploads that an interrupted run has left cannot be cleared: %v", err))
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// removeWork deletes the plan last, as it marks what is left for the next run to delete.
func (d *destination) removeWork(ctx context.Context) error {
	if err := d.abortUploads(ctx, manifest.ShardPrefix, index.PublishedFolder+"/"); err != nil {
		return err
	}
	if err := d.remove(ctx, d.names(func(name string) bool {
		return strings.HasPrefix(name, manifest.WorkFolder) && name != manifest.PlanName
	})...); err != nil {
		return err
	}
	if err := d.remove(ctx, manifest.PlanName); err != nil {
		return err
	}
	if d.isLocal() {
		removeEmpty(d.Key(manifest.WorkFolder))
	}
	return d.Flush(ctx)
}

func removeEmpty(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmpty(filepath.Join(folder, entry.Name()))
		}
	}
	_ = os.Remove(folder) // a folder that holds something stays
}

// flushIfDue bounds the work that a kill loses on a store that holds changes back.
func (d *destination) flushIfDue(ctx context.Context) error {
	d.mutex.Lock()
	due := time.Since(d.flushed) >= betweenFlushes
	if due {
		d.flushed = time.Now()
	}
	d.mutex.Unlock()
	if !due {
		return nil
	}
	return d.Flush(ctx)
}
