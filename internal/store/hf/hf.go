// Package hf reads and writes a repository of the Hugging Face Hub. All reads see one commit.
package hf

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// Store is one revision of a repository.
type Store struct {
	repo      repository
	endpoint  *url.URL
	transport http.RoundTripper
	login     *remote.Login
	// The Hub limits its API and its resolver apart.
	apiLimit, resolveLimit limit

	pinned  atomic.Pointer[snapshot]
	pinning singleflight.Group

	private bool
	changes changes
}

// snapshot is a commit, and the links to its files.
type snapshot struct {
	commit  string
	links   *remote.Links
	batches batches
}

// New takes a root such as hf://datasets/owner/name@revision, and makes no request.
func New(root string, options store.Options) (*Store, error) {
	repo, _, err := parse(root)
	if err != nil {
		return nil, err
	}
	s := &Store{repo: repo, private: options["private"] != "false"}
	s.login = s.newLogin(options)
	s.endpoint, err = remote.Endpoint(cmp.Or(options["endpoint"], os.Getenv("HF_ENDPOINT"), "huggingface.co"), "the storage option endpoint or HF_ENDPOINT")
	if err != nil {
		return nil, err
	}
	s.transport, err = httpx.Transport(options["ca_bundle"])
	return s, err
}

// URL is the address as the user wrote it.
func (s *Store) URL(key string) string { return s.repo.root + "/" + key }

// Endpoint is the Hub's address.
func (s *Store) Endpoint() string { return s.endpoint.String() }

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

func (s *Store) snapshot(ctx context.Context) (*snapshot, error) {
	if known := s.pinned.Load(); known != nil {
		return known, nil
	}
	return remote.Shared(ctx, &s.pinning, "", func(ctx context.Context) (*snapshot, error) {
		if s.pinned.Load() == nil {
			commit, err := s.head(ctx)
			if err != nil {
				return nil, err
			}
			s.pinned.CompareAndSwap(nil, s.at(commit))
		}
		return s.pinned.Load(), nil
	})
}

// head is the commit that the revision stands for now.
func (s *Store) head(ctx context.Context) (string, error) {
	var info struct{ SHA string }
	// Without expand, the answer would list every file.
	address := s.address(s.repo.api()+"/revision/"+remote.Escape(s.repo.revision), url.Values{"expand": {"sha"}})
	if _, err := s.ask(ctx, call{method: http.MethodGet, to: address}, &info); err != nil {
		return "", err
	}
	if !commitHash.MatchString(info.SHA) {
		return "", fmt.Errorf("%s names no commit for this revision: check the endpoint", s.endpoint)
	}
	return info.SHA, nil
}

func (s *Store) at(commit string) *snapshot {
	at := &snapshot{commit: commit}
	at.links = remote.NewLinks(func(ctx context.Context, key string) (*remote.Link, error) {
		if link := s.batched(ctx, at, key); link != nil {
			return link, nil
		}
		return s.resolve(ctx, commit, key)
	}, s.download)
	return at
}

// resolve asks without a Range, to which the signature would be bound.
func (s *Store) resolve(ctx context.Context, commit, key string) (*remote.Link, error) {
	if !plainPath(key) {
		return nil, errNoEntry
	}
	response, err := s.do(ctx, call{method: http.MethodHead, to: s.address(s.repo.site()+"/resolve/"+commit+"/"+remote.EscapePath(key), nil)})
	if err != nil {
		return nil, err
	}
	response.Body.Close()
	link, header := &remote.Link{URL: response.Request.URL}, response.Header
	link.Key, link.Size = key, response.ContentLength
	link.Version = strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("Etag")), "W/"), `"`)
	if httpx.Redirects(response) {
		if link.URL, err = remote.Refer(link.URL, header.Get("Location")); err != nil {
			return nil, err
		}
		link.Size = -1
	}
	if size, err := strconv.ParseInt(header.Get("X-Linked-Size"), 10, 64); err == nil {
		link.Size = size
	}
	if link.Size < 0 {
		return nil, fmt.Errorf("%s does not tell the file's size: check the endpoint, and any proxy", s.endpoint)
	}
	return link, nil
}

// Stat gives the hash of the content as the version, so a file that a later commit leaves alone keeps it.
func (s *Store) Stat(ctx context.Context, key string) (store.Info, error) {
	at, err := s.snapshot(ctx)
	if err != nil {
		return store.Info{}, remote.Name(s, key, err)
	}
	link, err := at.links.Get(ctx, key)
	if err != nil {
		return store.Info{}, remote.Name(s, key, err)
	}
	return link.Info, nil
}

// Read is one ranged GET of the file's link.
func (s *Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	at, err := s.snapshot(ctx)
	if err != nil {
		return nil, store.Info{}, remote.Name(s, key, err)
	}
	body, info, err := at.links.Read(ctx, key, r, nil)
	return body, info, remote.Name(s, key, err)
}
