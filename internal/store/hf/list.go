package hf

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

// List visits the files page by page.
func (s *Store) List(ctx context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	return store.ListPages(ctx, s, prefix, recursive, visit)
}

// Page lists the folder that holds prefix. A token is the address of a page.
func (s *Store) Page(ctx context.Context, prefix string, recursive bool, token string) ([]store.Info, string, error) {
	infos, next, err := s.page(ctx, prefix, recursive, token)
	if errors.Is(err, errNoEntry) && token == "" {
		return nil, "", nil
	}
	return infos, next, remote.Name(s, prefix, err)
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^<]*rel="?next\b`)

func (s *Store) page(ctx context.Context, prefix string, recursive bool, token string) (infos []store.Info, next string, err error) {
	address, err := s.pageAddress(ctx, prefix, recursive, token)
	if err != nil {
		return nil, "", err
	}
	var entries []struct {
		Type, Path, OID string
		Size            int64
		LFS             *struct{ OID string }
	}
	header, err := s.ask(ctx, call{method: http.MethodGet, to: address}, &entries)
	if err != nil {
		return nil, "", err
	}
	var large []store.Info
	for _, entry := range entries {
		if entry.Type != "file" || !strings.HasPrefix(entry.Path, prefix) {
			continue
		}
		info := store.Info{Key: entry.Path, Size: entry.Size, Version: entry.OID}
		if entry.LFS != nil {
			info.Version = entry.LFS.OID
			large = append(large, info)
		}
		infos = append(infos, info)
	}
	if at := s.pinned.Load(); at != nil && strings.Contains(address.Path, at.commit) {
		at.batches.add(large)
	}
	if link := nextLink.FindStringSubmatch(strings.Join(header.Values("Link"), ",")); link != nil {
		if address, err = remote.Refer(address, link[1]); err != nil {
			return nil, "", err
		}
		// A mirror passes on links to the Hub itself.
		address.Scheme, address.Host, address.User = s.endpoint.Scheme, s.endpoint.Host, nil
		if next = address.String(); next == token {
			return nil, "", remote.ErrEndless
		}
	}
	return infos, next, nil
}

func (s *Store) pageAddress(ctx context.Context, prefix string, recursive bool, token string) (*url.URL, error) {
	if token != "" {
		return remote.Refer(s.endpoint, token)
	}
	at, err := s.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	path := s.repo.api() + "/tree/" + at.commit
	if end := strings.LastIndexByte(prefix, '/'); end >= 0 {
		if !plainPath(prefix[:end]) {
			return nil, errNoEntry
		}
		path += "/" + remote.Escape(prefix[:end])
	}
	return s.address(path, url.Values{"recursive": {strconv.FormatBool(recursive)}}), nil
}
