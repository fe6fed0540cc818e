package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"headrace/internal/store"
)

// Braces are expanded by now, so those that are left are plain characters, as is the backslash.
var (
	quoteBraces    = strings.NewReplacer(`\`, `\\`, `{`, `\{`, `}`, `\}`)
	quoteWildcards = strings.NewReplacer(`\`, `\\`, `{`, `\{`, `}`, `\}`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)
)

// pattern is the glob from the last folder of its fixed part.
func (t term) pattern() string {
	return quoteWildcards.Replace(t.key[len(parent(t.key[:t.fixed])):t.fixed]) + quoteBraces.Replace(t.key[t.fixed:])
}

// listGlob returns the files that match or, if there are none, all that lies in the folders that match.
func listGlob(ctx context.Context, t term) ([]*store.Object, error) {
	pattern := t.pattern()
	patterns := []string{pattern, pattern + "/**/*"}
	if strings.HasSuffix(pattern, "/") {
		patterns = []string{pattern + "**/*"}
	}
	if folder := parent(t.key); !t.site.local && t.fixed < len(folder) && folder != t.key && !strings.Contains(folder, "*") {
		// A remote folder may have brackets in its name.
		literal := quoteWildcards.Replace(folder[len(parent(t.key[:t.fixed])):]) + quoteBraces.Replace(t.key[len(folder):])
		patterns = slices.Insert(patterns, 0, literal)
	}
	for _, pattern := range patterns {
		if objects, err := listMatches(ctx, t, pattern); err != nil || len(objects) > 0 {
			return objects, err
		}
	}
	return nil, fmt.Errorf("%s: %w: no file matches, so check the pattern (* stays in one folder, and **/* enters all)", t.url(), store.ErrNotFound)
}

func listMatches(ctx context.Context, t term, pattern string) ([]*store.Object, error) {
	prefix := t.key[:t.fixed]
	root, segments := len(parent(prefix)), strings.Split(pattern, "/")
	flat := len(segments) == 1 && pattern != "**"
	return collect(ctx, t.site, prefix, flat, func(key string, folder bool) bool {
		if folder {
			return mayHoldMatches(segments, key[root:])
		}
		return doublestar.MatchUnvalidated(pattern, key[root:])
	})
}

func mayHoldMatches(segments []string, folder string) bool {
	for i, name := range strings.Split(folder, "/") {
		if segments[i] == "**" {
			return true
		}
		if i == len(segments)-1 || !doublestar.MatchUnvalidated(segments[i], name) {
			return false
		}
	}
	return true
}

func listPrefix(ctx context.Context, at *site, prefix string) ([]*store.Object, error) {
	return collect(ctx, at, prefix, false, func(string, bool) bool { return true })
}

// collect lists, in order, the files under prefix that wanted accepts. If flat, they lie in no deeper folder.
func collect(ctx context.Context, at *site, prefix string, flat bool, wanted func(key string, folder bool) bool) ([]*store.Object, error) {
	root := len(parent(prefix))
	keep := func(key string, folder bool) bool { return !passedOver(key[root:], folder) && wanted(key, folder) }
	var objects []*store.Object
	visit := func(info store.Info) error {
		objects = append(objects, listed(ctx, at.store, info))
		return nil
	}
	var err error
	if flat && !at.local {
		err = at.store.List(ctx, prefix, false, func(info store.Info) error {
			if !keep(info.Key, false) {
				return nil
			}
			return visit(info)
		})
	} else {
		err = walk(ctx, at.store, prefix, keep, visit)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b *store.Object) int { return strings.Compare(a.Key, b.Key) })
	return withoutMarkers(objects), nil
}

// passedOver reports our own indexes, a NAS's snapshots, and the objects that stand for folders in a bucket.
func passedOver(name string, folder bool) bool {
	if !folder && (name == "" || strings.HasSuffix(name, "/") || strings.HasSuffix(name, "_$folder$")) {
		return true
	}
	if !folder {
		name = parent(name)
	}
	for segment := range strings.SplitSeq(name, "/") {
		if segment == "_headrace" || segment == ".snapshot" {
			return true
		}
	}
	return false
}

// withoutMarkers drops, from sorted objects, the empty ones that have a folder's name.
func withoutMarkers(objects []*store.Object) []*store.Object {
	kept := objects[:0]
	for i, object := range objects {
		if object.Size == 0 {
			later, folder := objects[i+1:], object.Key+"/"
			j, _ := slices.BinarySearchFunc(later, folder, func(o *store.Object, key string) int { return strings.Compare(o.Key, key) })
			if j < len(later) && strings.HasPrefix(later[j].Key, folder) {
				continue
			}
		}
		kept = append(kept, object)
	}
	return kept
}

// walk lists in ranges where it can, unless it only checks an index, which nobody waits for.
func walk(ctx context.Context, in store.Store, prefix string, keep func(string, bool) bool, visit func(store.Info) error) error {
	if lister, ok := in.(store.RangeLister); ok && ctx.Value(recordedKey{}) == nil {
		infos, err := lister.ListRanges(ctx, prefix, func(key string) bool { return keep(key, false) })
		for i := 0; i < len(infos) && err == nil; i++ {
			err = visit(infos[i])
		}
		if !errors.Is(err, store.ErrUnsupported) {
			return err
		}
	}
	return in.(store.Walker).Walk(ctx, prefix, keep, visit)
}
