// Package kaggle reads Kaggle's datasets and competitions in place, through the signed links that its API gives.
package kaggle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// Store is one version of a dataset, or a competition's data.
type Store struct {
	bundle    bundle
	endpoint  *url.URL
	transport http.RoundTripper
	login     *remote.Login
	links     *remote.Links

	version atomic.Int64
	pinning singleflight.Group
	// etags pin the files of a competition, which has no versions, and whose listing has no ETags.
	etags sync.Map
}

// New takes a root such as kaggle://datasets/owner/name, which ends in .zip for the archive. It makes no request.
func New(root string, options store.Options) (*Store, error) {
	b, _, err := parse(root)
	if err != nil {
		return nil, err
	}
	s := &Store{bundle: b}
	s.version.Store(int64(b.version))
	s.links = remote.NewLinks(s.resolve, s.download)
	s.endpoint, err = remote.Endpoint(cmp.Or(options["endpoint"], os.Getenv("KAGGLE_API_ENDPOINT"), "api.kaggle.com"), "the storage option endpoint or KAGGLE_API_ENDPOINT")
	if err != nil {
		return nil, err
	}
	if s.transport, err = httpx.Transport(options["ca_bundle"]); err != nil {
		return nil, err
	}
	s.login, err = s.newLogin(options)
	return s, err
}

// URL is the address as the user wrote it.
func (s *Store) URL(key string) string {
	if s.bundle.archive && (key == "" || key == s.bundle.archiveKey()) {
		return s.bundle.root
	}
	return s.bundle.root + "/" + key
}

// Endpoint is the API's address.
func (s *Store) Endpoint() string { return s.endpoint.String() }

// Stat gives the ETag as the version. For a file that Kaggle serves zipped, it describes key.zip.
func (s *Store) Stat(ctx context.Context, key string) (store.Info, error) {
	link, err := s.links.Get(ctx, key)
	if err != nil {
		return store.Info{}, remote.Name(s, key, err)
	}
	return link.Info, nil
}

// Read is one ranged GET of the file's link.
func (s *Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	link, err := s.links.Get(ctx, key)
	if err == nil && link.Key != key {
		err = fmt.Errorf("%w: Kaggle serves this file only zipped: open %s::%s, or end its folder's name with a slash", store.ErrUnsupported, s.bundle.root, key)
	}
	if err != nil {
		return nil, store.Info{}, remote.Name(s, key, err)
	}
	body, info, err := s.links.Read(ctx, key, r, etag)
	return body, info, remote.Name(s, key, err)
}

// Put always fails.
func (s *Store) Put(_ context.Context, key string, _ []byte) error {
	return remote.Name(s, key, fmt.Errorf("%w: Kaggle is read-only here, so write to a local folder or a bucket", store.ErrUnsupported))
}

func etag(response *http.Response) string { return response.Header.Get("Etag") }

func (s *Store) download(request *http.Request) (*http.Response, error) {
	return remote.Download(s.transport, request)
}

func (s *Store) resolve(ctx context.Context, key string) (*remote.Link, error) {
	file := key
	if key == "" || s.bundle.archive && key != s.bundle.archiveKey() {
		return nil, errAbsent
	} else if s.bundle.archive {
		file = ""
	}
	link := &remote.Link{Info: store.Info{Key: key}}
	var err error
	link.URL, err = s.locate(ctx, file)
	if plain, cut := strings.CutSuffix(file, ".zip"); cut && plain != "" && errors.Is(err, store.ErrNotFound) {
		if link.URL, err = s.locate(ctx, plain); err == nil && !zipped(link.URL, plain) {
			err = errAbsent
		}
	} else if err == nil && file != "" && zipped(link.URL, file) {
		link.Key += ".zip"
	}
	if err != nil {
		return nil, err
	}
	return link, s.measure(ctx, link)
}

func zipped(link *url.URL, file string) bool { return path.Base(link.Path) == path.Base(file)+".zip" }

// measure asks for the first byte, because a link's signature does not cover HEAD.
func (s *Store) measure(ctx context.Context, link *remote.Link) error {
	request := remote.Request(ctx, http.MethodGet, link.URL, nil)
	httpx.AskRange(request.Header, httpx.FirstByte)
	response, err := s.download(request) //nolint:bodyclose // Each branch closes it.
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable: // only an empty file has no first byte
		httpx.Discard(response)
	case response.StatusCode/100 == 2:
		link.Size, err = httpx.Size(response)
	default:
		return remote.LinkRefusal(response)
	}
	link.Version = etag(response)
	if first, _ := s.etags.LoadOrStore(link.Key, link.Version); first != link.Version {
		return store.ErrChanged
	}
	return err
}
