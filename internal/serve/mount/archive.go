package mount

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"headrace/internal/format/tar"
	"headrace/internal/format/zip"
	"headrace/internal/store"
)

// archive is an object that is shown as a folder. Its members are listed when somebody first looks inside.
type archive struct {
	blob *blob
	// inside, if set, chooses a file, a folder or a glob of members.
	inside string

	mutex   sync.Mutex
	attempt *attempt
}

type attempt struct {
	done chan struct{}
	err  error
}

// enter makes sure that a folder has its children. The listing goes on if the caller gives up.
func (fs *fileSystem) enter(n *node, cancel <-chan struct{}) error {
	a := n.archive
	if a == nil {
		return nil
	}
	a.mutex.Lock()
	if a.attempt == nil {
		a.attempt = &attempt{done: make(chan struct{})}
		go func(current *attempt) {
			defer close(current.done)
			// A corrupt archive stays so, but a store may come back.
			if current.err = fs.listArchive(n); store.Failed(current.err) {
				a.mutex.Lock()
				defer a.mutex.Unlock()
				a.attempt = nil
			}
		}(a.attempt)
	}
	current := a.attempt
	a.mutex.Unlock()
	if err := (caller{interrupted: cancel}).wait(current.done); err != nil {
		return err
	}
	return current.err
}

func (fs *fileSystem) listArchive(n *node) error {
	a := n.archive
	url := a.blob.object.URL()
	if store.Whole(a.blob.object.Store) {
		return fmt.Errorf("%s: its server ignores Range, so members cannot be read in place: download it, or mount it without --archives", url)
	}
	members, links, err := fs.fetcher.members(a.blob)
	if err != nil {
		return err
	}
	if members = choose(members, a.inside); len(members) == 0 && a.inside != "" {
		return fmt.Errorf("%s has no member at %q: give the path from the archive's root, or a glob such as **/*.jpg", url, a.inside)
	}
	if links > 0 {
		fs.notify(fmt.Sprintf("%s holds %d links, which are left out: make the archive again with the files in their place", url, links))
	}
	fs.grow(n, members, url)
	return nil
}

// members lists a zip or a tar. The name does not decide alone, as PyTorch writes zips that are often named .tar.
func (f *fetcher) members(b *blob) (members []*node, links int, err error) {
	whole := &spanReader{fetcher: f, file: span{b, 0, b.size}}
	isZip := strings.EqualFold(path.Ext(b.object.Name), ".zip")
	if !isZip {
		head := make([]byte, min(4, b.size))
		if _, err := whole.ReadAt(head, 0); err != nil {
			return nil, 0, err
		}
		isZip = bytes.Equal(head, []byte("PK\x03\x04"))
	}
	if isZip {
		files, links, err := zip.Files(f.ctx, b.object)
		for i, file := range files {
			from, to := file.Extent()
			members = append(members, &node{name: file.Name(), size: file.Size(), span: span{b, from, to}, zipped: &files[i]})
		}
		return members, links, err
	}
	// A tar has no directory, so it is passed over, with the speed of read-ahead.
	files, links, err := tar.Files(f.ctx, &store.Object{Store: pooled{b.object.Store, whole}, Key: b.object.Key, Size: b.size})
	for _, file := range files {
		members = append(members, &node{name: file.Name, size: file.Size, span: span{b, file.Offset, file.Offset + file.Size}})
	}
	return members, links, err
}

// pooled is a store of one object, which it reads through the pool.
type pooled struct {
	store.Store
	reader *spanReader
}

func (p pooled) Read(_ context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	return io.NopCloser(io.NewSectionReader(p.reader, r.Offset, r.Length)), store.Info{Key: key, Size: p.reader.file.to}, nil
}

// choose keeps the members that inside names, under the paths that extracting gives them: without empty and "."
// segments, and the last of those that share one.
func choose(members []*node, inside string) (chosen []*node) {
	inside = tidy(inside)
	seen := make(map[string]bool, len(members))
	for _, m := range slices.Backward(members) {
		if m.name = tidy(m.name); seen[m.name] {
			continue
		}
		seen[m.name] = true
		switch below, isBelow := strings.CutPrefix(m.name, inside+"/"); {
		case inside == "":
		case isBelow:
			m.name = below
		case m.name == inside:
			m.name = path.Base(inside)
		case !doublestar.MatchUnvalidated(inside, m.name):
			continue
		}
		chosen = append(chosen, m)
	}
	return chosen
}

func tidy(name string) string {
	segments := strings.Split(name, "/")
	return strings.Join(slices.DeleteFunc(segments, func(s string) bool { return s == "" || s == "." }), "/")
}
