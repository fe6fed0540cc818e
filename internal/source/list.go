package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"headrace/internal/store"
)

// List finds the objects. A name, a folder or a glob that yields none is an error that wraps store.ErrNotFound.
func (s *Source) List(ctx context.Context) (*Listing, error) {
	if s.literal == nil {
		return s.listTerms(ctx)
	}
	// An object whose name looks like a pattern wins. Stars and braces are so seldom meant literally
	// that they cost no request unless the pattern finds nothing.
	if !strings.ContainsAny(s.literal.key, "*{") {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		asPattern := start(func() (*Listing, error) { return s.listTerms(ctx) })
		if listing, err := s.listOne(ctx, *s.literal); !absent(err) {
			return listing, err
		}
		return asPattern()
	}
	listing, err := s.listTerms(ctx)
	if errors.Is(err, store.ErrNotFound) {
		if listing, literalErr := s.listOne(ctx, *s.literal); literalErr == nil {
			return listing, nil
		}
	}
	return listing, err
}

type recordedKey struct{}

// ListAgain is List for a comparison with what an index recorded. An object that is unchanged is that very one, so a
// long listing takes little memory.
func (s *Source) ListAgain(ctx context.Context, recorded *Listing) (*Listing, error) {
	return s.List(context.WithValue(ctx, recordedKey{}, recorded))
}

// listed makes the object for what a store lists.
func listed(ctx context.Context, in store.Store, info store.Info) *store.Object {
	if recorded, ok := ctx.Value(recordedKey{}).(*Listing); ok {
		known := recorded.Find(strings.TrimPrefix(info.Key, recorded.Home.Folder.Prefix))
		if known != nil && known.Size == info.Size && (known.Version == info.Version || known.Recorded.Kinship == store.Copy) {
			return known
		}
	}
	return newObject(in, info)
}

func (s *Source) listTerms(ctx context.Context) (*Listing, error) {
	if len(s.terms) == 1 {
		return s.listOne(ctx, s.terms[0])
	}
	found, err := resolveAll(ctx, s.terms)
	if err != nil {
		return nil, err
	}
	if homes := s.Homes(); len(homes) > 0 {
		return s.listing(homes[0], distinct(found), false), nil
	}
	return s.scattered(found), nil
}

// WholeTar is the remedy for any way to name a part of a tar, which only a mount takes.
const WholeTar = "open the whole tar, and filter on __key__"

func (s *Source) listOne(ctx context.Context, t term) (*Listing, error) {
	objects, folder, err := resolve(ctx, t)
	if errors.Is(err, store.ErrNotFound) && mayBePartial(t) {
		if started, listErr := listPrefix(ctx, t.site, t.key); len(started) > 0 || listErr != nil && !absent(listErr) {
			objects, err = started, listErr
		}
	}
	switch {
	case errors.Is(err, store.ErrNotFound) && slices.ContainsFunc(strings.Split(parent(t.key), "/"), isTar):
		return nil, fmt.Errorf("%w. A path cannot lead into a tar: %s", err, WholeTar)
	case err != nil:
		return nil, err
	case folder:
		return s.listing(s.wholeFolder(t), objects, true), nil
	}
	return s.listing(s.partOfFolder([]term{t}), objects, false), nil
}

// mayBePartial keeps a missing a.tar from matching a.tar.idx, and a mistyped local folder from matching its neighbours.
func mayBePartial(t term) bool {
	if t.isGlob() || t.isFolder() {
		return false
	}
	return strings.ContainsAny(t.key[len(t.key)-1:], "-_.") || !t.site.local && path.Ext(t.key) == ""
}

func (s *Source) listing(home Home, objects []*store.Object, folder bool) *Listing {
	for _, object := range objects {
		if object.Recorded == nil { // the others have theirs, and are being read
			object.Name = object.Key[len(home.Folder.Prefix):]
		}
	}
	return s.Restore(home, objects, folder)
}

// resolve finds a term's objects, and reports whether it is a folder.
func resolve(ctx context.Context, t term) (objects []*store.Object, folder bool, err error) {
	if t.isGlob() {
		objects, err = listGlob(ctx, t)
		return objects, false, err
	}
	if t.isFolder() {
		if objects, err = listPrefix(ctx, t.site, t.key); err == nil && len(objects) == 0 {
			err = fmt.Errorf("%s: %w: the folder is missing or holds no file, so check the path", t.url(), store.ErrNotFound)
		}
		return objects, true, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	asFolder := start(func() ([]*store.Object, error) { return listPrefix(ctx, t.site, t.key+"/") })
	info, statErr := t.site.store.Stat(ctx, t.key)
	if statErr != nil && !absent(statErr) {
		return nil, false, statErr
	}
	// An empty object may be a folder's marker.
	if statErr != nil || info.Size == 0 {
		objects, err = asFolder()
	}
	switch {
	case len(objects) > 0:
		return objects, true, nil
	case err != nil && !absent(err):
		return nil, false, err
	case statErr == nil:
		return []*store.Object{newObject(t.site.store, info)}, false, nil
	case t.site.local && errors.Is(statErr, store.ErrNotFound) && (err == nil || errors.Is(err, store.ErrNotFound)):
		return nil, false, fmt.Errorf("%s: %w: no file or folder has this name, so check the path (data elsewhere needs its whole address, "+
			"such as s3://bucket/folder or hf://datasets/owner/name)", t.url(), store.ErrNotFound)
	case err == nil && errors.Is(statErr, store.ErrNotFound):
		return nil, false, fmt.Errorf("%s: %w: no file or folder has this name, so check the path", t.url(), store.ErrNotFound)
	case errors.Is(statErr, store.ErrNotFound) && (t.site.local || errors.Is(err, store.ErrDenied)):
		return nil, false, err
	}
	return nil, false, statErr
}

// absent reports an answer that rules out one reading of a name, and leaves the others open.
func absent(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) || errors.Is(err, store.ErrUnsupported)
}

// start runs work in the background, and returns a function that waits for its result.
func start[T any](work func() (T, error)) func() (T, error) {
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = work()
	}()
	return func() (T, error) {
		<-done
		return result, err
	}
}
