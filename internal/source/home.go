package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"headrace/internal/store"
)

// Home is the folder that a dataset's names start from, and where its published index lies.
type Home struct {
	Folder Folder
	// Selection says which files of the folder were named, and is empty for all of them. It holds no secret,
	// and is the same on a copy of the data, and for braces and the list that they stand for.
	Selection string
}

// Homes returns where a published index may lie, without a request. A remote name may be a prefix
// or a file, so it has two. A source in several stores has none.
func (s *Source) Homes() []Home {
	first := s.terms[0]
	for _, t := range s.terms {
		if t.site != first.site {
			return nil
		}
	}
	switch {
	case len(s.terms) > 1 || first.isGlob():
	case first.isFolder():
		return []Home{s.wholeFolder(first)}
	case !first.site.local:
		return []Home{s.wholeFolder(first), s.partOfFolder(s.terms)}
	}
	return []Home{s.partOfFolder(s.terms)}
}

func (s *Source) wholeFolder(t term) Home {
	return Home{Folder{t.site.store, asPrefix(t.key)}, insideSuffix(s.inside)}
}

func (s *Source) partOfFolder(terms []term) Home {
	prefix := commonFolder(terms)
	relative := func(t term) string {
		if t.isGlob() {
			return t.key[len(prefix):]
		}
		return strings.TrimSuffix(t.key[len(prefix):], "/")
	}
	selection := relative(terms[0])
	if len(terms) > 1 {
		hash := xxh3.New()
		for _, t := range terms {
			_, _ = hash.WriteString(relative(t) + "\x00")
		}
		selection = fmt.Sprintf("%s to %s (%d names, %016x)", selection, relative(terms[len(terms)-1]), len(terms), hash.Sum64())
	}
	return Home{Folder{terms[0].site.store, prefix}, selection + insideSuffix(s.inside)}
}

// commonFolder is the deepest folder that holds the fixed parts of all terms.
func commonFolder(terms []term) string {
	var common string
	for i, t := range terms {
		fixed := t.key[:t.fixed]
		if t.isFolder() && fixed != "/" {
			fixed = strings.TrimSuffix(fixed, "/")
		}
		if i == 0 {
			common = fixed
		}
		common = commonPrefix(common, fixed)
	}
	return parent(common)
}

// OnlyNames reports that the source is several names, with no folder or glob among them.
func (s *Source) OnlyNames() bool {
	return len(s.terms) > 1 && !slices.ContainsFunc(s.terms, func(t term) bool { return t.isGlob() || t.isFolder() })
}

// ManyNames returns the source's names from home, if it is more plain names than one page of a listing shows.
func (s *Source) ManyNames(home Home) []string {
	if len(s.terms) <= keysPerPage || !s.OnlyNames() {
		return nil
	}
	names := make([]string, len(s.terms))
	for i, t := range s.terms {
		names[i] = t.key[len(home.Folder.Prefix):]
	}
	return names
}

// Restore makes a Listing of the objects that an index recorded, without a request.
// An object that has no Store gets its Store and Key from home and its Name.
func (s *Source) Restore(home Home, objects []*store.Object, folder bool) *Listing {
	for _, object := range objects {
		if object.Store == nil {
			object.Store, object.Key = home.Folder.Store, home.Folder.Key(object.Name)
		}
	}
	return &Listing{
		Objects: objects, Folder: folder, Label: s.Label, Inside: s.inside, Home: &home,
		Sibling: func(ctx context.Context, name string) (*store.Object, error) {
			return sibling(ctx, home.Folder, name)
		},
	}
}

func sibling(ctx context.Context, folder Folder, name string) (*store.Object, error) {
	info, err := folder.Store.Stat(ctx, folder.Key(name))
	// A presigned URL, and S3 without the right to list, deny what is not there.
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	object := newObject(folder.Store, info)
	object.Name = name
	return object, nil
}

func newObject(in store.Store, info store.Info) *store.Object {
	return &store.Object{Store: in, Key: info.Key, Size: info.Size, Version: info.Version}
}
