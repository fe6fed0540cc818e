// Package web reads files from an HTTP or HTTPS server by range.
package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
)

// Kind is http(s)://host/path.
var Kind = store.Kind{
	Schemes:   []string{"http", "https"},
	Wildcards: "*",
	Options:   store.Vocabulary{Prefixes: []string{"http_"}, Texts: []string{"ca_bundle", "auth_header"}, Spellings: map[string]string{"aws_ca_bundle": "ca_bundle"}},
	Queries:   true,
	Split:     Split,
	Open: func(_ context.Context, root string, options store.Options) (store.Store, error) {
		s, err := New(root, options["ca_bundle"])
		if err != nil || options["auth_header"] == "" {
			return s, err
		}
		name, value, _ := strings.Cut(options["auth_header"], ":")
		if value = strings.TrimSpace(value); value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New(`the storage option auth_header, or a DVC remote's custom_auth_header, is malformed: write "Name: value"`)
		}
		s.login = http.Header{http.CanonicalHeaderKey(name): {value}}
		return s, nil
	},
}

// Store is one host, with the login and the query string that go with each request. Keys are
// decoded paths without the first slash.
type Store struct {
	root      url.URL
	login     http.Header
	transport http.RoundTripper
	// spellings maps keys and folders to the escapes that the user wrote, which a signature may cover.
	spellings sync.Map
	unranged  atomic.Bool
	paused    paused
}

// Split cuts an address into a root for New and a key. The root may hold secrets.
func Split(address string) (root, key string, err error) {
	u, err := parse(address)
	if err != nil {
		return "", "", err
	}
	return (&url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, RawQuery: u.RawQuery}).String(), strings.TrimPrefix(u.Path, "/"), nil
}

// New returns the host of root, without a request. CABundle, if not empty, names more certificates to trust.
func New(root, caBundle string) (*Store, error) {
	u, err := parse(root)
	if err != nil {
		return nil, err
	}
	transport, err := httpx.Transport(caBundle)
	if err != nil {
		return nil, err
	}
	query := strings.ReplaceAll(u.RawQuery, " ", "%20")
	return &Store{root: url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, RawQuery: query}, transport: transport}, nil
}

func parse(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The parser's error would repeat the address, secrets and all.
		return nil, errors.New("an HTTP address is malformed: write http(s)://host/path, and percent-encode special characters (% is %25)")
	}
	return u, nil
}

// Spell makes requests for the address's key, and for keys beside it, use the address's own escapes.
func (s *Store) Spell(address string) {
	u, err := parse(address)
	if err != nil || u.RawPath == "" {
		return
	}
	raw := u.EscapedPath()
	s.spellings.Store(u.Path, raw)
	raw = raw[:strings.LastIndexByte(raw, '/')+1]
	if folder, err := url.PathUnescape(raw); err == nil {
		s.spellings.Store(folder, raw)
	}
}

// URL leaves out the login and the query string.
func (s *Store) URL(key string) string { return s.root.Scheme + "://" + s.root.Host + "/" + key }

// Stat asks for the first byte.
func (s *Store) Stat(ctx context.Context, key string) (store.Info, error) {
	response, err := s.get(ctx, key, httpx.FirstByte) //nolint:bodyclose // Size and Discard close it.
	if err != nil {
		return store.Info{}, s.name(key, err)
	}
	info := store.Info{Key: key, Version: version(response)}
	switch response.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		if ignoresRange(response, httpx.FirstByte) {
			s.unranged.Store(true)
		}
		info.Size, err = httpx.Size(response)
	case http.StatusRequestedRangeNotSatisfiable:
		// Only an empty file has no first byte.
		httpx.Discard(response)
	default:
		err = s.refusal(response)
	}
	return info, s.name(key, err)
}

// Read compares the answer's version too, because many servers ignore If-Match.
func (s *Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	if s.Unranged() {
		return s.readOn(ctx, key, r)
	}
	return s.read(ctx, key, r)
}

func (s *Store) read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	response, err := s.get(ctx, key, r) //nolint:bodyclose // The caller closes it.
	if err != nil {
		return nil, store.Info{}, s.name(key, err)
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		return nil, store.Info{}, s.name(key, s.refusal(response))
	}
	info := store.Info{Key: key, Version: version(response)}
	if modified := response.Header.Get("Last-Modified"); modified != "" && modified == r.Version {
		// A cache may add an ETag that the first answer lacked.
		info.Version = modified
	}
	take := httpx.Body
	if ignoresRange(response, r) {
		s.unranged.Store(true)
		take = cutOut
	}
	body, size, err := take(response, r, info.Version)
	info.Size = size
	return body, info, s.name(key, err)
}

// List always fails.
func (s *Store) List(_ context.Context, prefix string, _ bool, _ func(store.Info) error) error {
	return s.name(prefix, fmt.Errorf("%w: HTTP has no listing, so name the files with braces (shard-{000..099}.tar) or a list", store.ErrUnsupported))
}

// Put always fails.
func (s *Store) Put(_ context.Context, key string, _ []byte) error {
	return s.name(key, fmt.Errorf("%w: HTTP is read-only here, so write to a local folder or a bucket", store.ErrUnsupported))
}

func (s *Store) get(ctx context.Context, key string, r store.Range) (*http.Response, error) {
	u := s.root
	u.Path = "/" + key
	u.RawPath = s.spelling(u.Path)
	request := (&http.Request{Method: http.MethodGet, URL: &u, Header: make(http.Header, 5)}).WithContext(ctx)
	maps.Copy(request.Header, s.login)
	if u.User != nil {
		password, _ := u.User.Password()
		request.SetBasicAuth(u.User.Username(), password)
	}
	httpx.AskRange(request.Header, r)
	response, err := httpx.Send(s.transport, request)
	if err != nil {
		return nil, err
	}
	return httpx.Follow(s.transport, request, response)
}

func (s *Store) spelling(path string) string {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end-1], '/') + 1 {
		if raw, ok := s.spellings.Load(path[:end]); ok {
			return raw.(string) + (&url.URL{Path: path[end:]}).EscapedPath()
		}
	}
	return ""
}

func (s *Store) refusal(response *http.Response) error {
	httpx.Discard(response)
	status := httpx.Status(response)
	switch response.StatusCode {
	case http.StatusNotFound, http.StatusGone:
		return fmt.Errorf("%w (%s): check the URL", store.ErrNotFound, status)
	case http.StatusUnauthorized, http.StatusForbidden:
		if s.root.RawQuery != "" {
			return fmt.Errorf("%w (%s): if the URL is presigned, it may have expired, so sign it again", store.ErrDenied, status)
		}
		return fmt.Errorf("%w (%s): check the URL and the login, or use a presigned URL", store.ErrDenied, status)
	case http.StatusPreconditionFailed, http.StatusRequestedRangeNotSatisfiable:
		return store.ErrChanged
	}
	return httpx.Retryable(response, fmt.Errorf("the server answered %s: check the URL and the server", status))
}

func (s *Store) name(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.URL(key), err)
}

// version is a strong ETag, or else the time of the last change. A weak ETag never satisfies If-Match.
func version(response *http.Response) string {
	if etag := response.Header.Get("Etag"); strings.HasPrefix(etag, `"`) {
		return etag
	}
	if modified := response.Header.Get("Last-Modified"); modified != "" {
		return modified
	}
	return response.Header.Get("Etag")
}
