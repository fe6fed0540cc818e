package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
)

// A signed link takes about 1 KB.
const mostLinks = 1 << 14

// Link is where a file's bytes are to be had, for a while.
type Link struct {
	store.Info
	// URL is a secret.
	URL *url.URL
}

// Links reads files through signed links. It asks for each link once, and again when it has expired.
type Links struct {
	resolve func(ctx context.Context, key string) (*Link, error)
	send    func(*http.Request) (*http.Response, error)
	known   *lru.Cache[string, *Link]
	flight  singleflight.Group
}

// NewLinks takes the function that asks the API for a link, and the one that sends a GET to a link.
func NewLinks(resolve func(context.Context, string) (*Link, error), send func(*http.Request) (*http.Response, error)) *Links {
	known, _ := lru.New[string, *Link](mostLinks) // the size is positive
	return &Links{resolve: resolve, send: send, known: known}
}

// Add keeps a link that came unasked.
func (l *Links) Add(link *Link) { l.known.Add(link.Key, link) }

// Get returns a key's link.
func (l *Links) Get(ctx context.Context, key string) (*Link, error) {
	if link, ok := l.known.Get(key); ok {
		return link, ctx.Err()
	}
	link, err := Shared(ctx, &l.flight, key, func(ctx context.Context) (*Link, error) {
		if link, ok := l.known.Get(key); ok {
			return link, nil
		}
		link, err := l.resolve(ctx, key)
		if err == nil {
			l.known.Add(key, link)
		}
		return link, err
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		// The retry of a stalled request must not wait on the same connection.
		l.flight.Forget(key)
	}
	return link, err
}

// Read is store.Store's Read. Version, if set, tells from an answer which version the link served.
func (l *Links) Read(ctx context.Context, key string, r store.Range, version func(*http.Response) string) (io.ReadCloser, store.Info, error) {
	for renewed := false; ; renewed = true {
		link, err := l.Get(ctx, key)
		switch {
		case err != nil:
			return nil, store.Info{}, err
		case r.Version != "" && r.Version != link.Version:
			return nil, store.Info{}, store.ErrChanged
		case r.Offset+r.Length > link.Size:
			return nil, store.Info{}, fmt.Errorf("%w: it has %d bytes, and %d are needed", store.ErrChanged, link.Size, r.Offset+r.Length)
		}
		request, span := Request(ctx, http.MethodGet, link.URL, nil), store.Range{Offset: r.Offset, Length: r.Length}
		httpx.AskRange(request.Header, span)
		response, err := l.send(request)
		if err != nil {
			return nil, store.Info{}, err
		}
		if response.StatusCode/100 == 2 {
			return take(response, link, span, version)
		}
		if !expired(response.StatusCode) || renewed {
			return nil, store.Info{}, LinkRefusal(response)
		}
		httpx.Discard(response)
		if known, _ := l.known.Peek(key); known == link {
			l.known.Remove(key)
		}
	}
}

func take(response *http.Response, link *Link, span store.Range, version func(*http.Response) string) (io.ReadCloser, store.Info, error) {
	served := ""
	if version != nil {
		served, span.Version = version(response), link.Version
	}
	body, size, err := httpx.Body(response, span, served)
	if err == nil && size != link.Size {
		body.Close()
		return nil, store.Info{}, fmt.Errorf("%w: it has %d bytes, and had %d", store.ErrChanged, size, link.Size)
	}
	return body, link.Info, err
}

// expired holds the answers to an old link: CloudFront and S3 say 403, and Google Cloud Storage 400.
func expired(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden ||
		status == http.StatusNotFound || status == http.StatusGone
}

// LinkRefusal closes and explains the refusal of a fresh link. Its text is left out, as it may repeat the signature.
func LinkRefusal(response *http.Response) error {
	httpx.Discard(response)
	switch status := httpx.Status(response); {
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("%w: it is shorter than it was", store.ErrChanged)
	case expired(response.StatusCode):
		return fmt.Errorf("%w: the file server refuses a fresh link (%s): check that the network and any proxy allow its host", store.ErrDenied, status)
	default:
		return httpx.Retryable(response, fmt.Errorf("the file server answered %s: try again later", status))
	}
}

// Download sends a GET that needs no credentials, and follows its redirects.
func Download(transport http.RoundTripper, request *http.Request) (*http.Response, error) {
	response, err := httpx.Send(transport, request)
	if err != nil {
		return nil, err
	}
	return httpx.Follow(transport, request, response)
}
