package folder

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// shareWithSiblings finds train/ beside a val/ that was opened by its own path, and takes in its classes.
func (r *Rule) shareWithSiblings(ctx context.Context, home source.Folder) error {
	parts := strings.Split(strings.TrimSuffix(home.Prefix, "/"), "/")
	// The split may be named one folder up, as in val/images, or in both.
	at := len(parts) - 1
	if at > 0 && format.SplitWord(parts[at-1]) != "" && (format.SplitWord(parts[at]) == "" || parts[at] == parts[at-1]) {
		at--
	}
	own := strings.Join(parts[at:], "/") + "/"
	siblings := format.OtherSplits(own)
	others := make([][]string, len(siblings))
	group, ctx := errgroup.WithContext(ctx)
	for i, sibling := range siblings {
		group.Go(func() (err error) {
			others[i], err = foldersAt(ctx, source.Folder{Store: home.Store, Prefix: strings.TrimSuffix(home.Prefix, own) + sibling}, r.level, r.own)
			if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrUnsupported) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.Share(others, false)
	return nil
}

// folderLister is a store that names a folder's subfolders without listing their files.
type folderLister interface {
	Folders(ctx context.Context, prefix string) ([]string, error)
}

// foldersAt returns the sorted names of the folders at a level below root that hold files. Whether an own class does makes no difference.
func foldersAt(ctx context.Context, root source.Folder, level int, own []string) ([]string, error) {
	if lister, ok := store.As[folderLister](root.Store); ok && level == 0 {
		names, err := lister.Folders(ctx, root.Prefix)
		if names = union(slices.DeleteFunc(names, isHidden), nil); err == nil && len(union(names, own)) == len(own) {
			return names, nil
		} else if err != nil && !errors.Is(err, store.ErrUnsupported) {
			return nil, err
		}
	}
	walker, ok := store.As[store.Walker](root.Store)
	if !ok {
		return nil, nil
	}
	var mutex sync.Mutex
	found := map[string]bool{}
	// Names alone tell all, so no file is kept, which would cost a look at it.
	err := walker.Walk(ctx, root.Prefix, func(key string, isFolder bool) bool {
		name := key[len(root.Prefix):]
		if isFolder {
			return !isHidden(path.Base(name))
		}
		if class, depth := folderAt(name, level); depth > level && !isHidden(class) && !strings.HasSuffix(name, "/") && !format.IsClutter(name) {
			mutex.Lock()
			defer mutex.Unlock()
			found[class] = true
		}
		return false
	}, func(store.Info) error { return nil })
	return slices.Sorted(maps.Keys(found)), err
}

func isHidden(folder string) bool { return folder == "_headrace" || format.IsClutter(folder+"/file") }
