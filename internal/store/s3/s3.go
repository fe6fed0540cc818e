// Package s3 reads and writes a bucket of AWS S3 or of any compatible server. Settings, credentials and
// signatures come from the AWS SDK. Requests go straight through net/http, which costs far less than the SDK's
// operation stack and sends none of the optional checksums that compatible servers refuse.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
)

// Store is one bucket.
type Store struct {
	bucket        string
	endpoint      endpoint
	route         atomic.Pointer[route]
	login         *login
	signer        *v4.Signer
	signed        *lru.Cache[string, *signedGet]
	transport     http.RoundTripper
	requesterPays bool
	// wantsMD5 is set once the bucket has asked for that checksum, as one with Object Lock does.
	wantsMD5 atomic.Bool
}

// New reads the AWS settings, and makes no request.
func New(ctx context.Context, bucket string, options Options) (*Store, error) {
	if !bucketName.MatchString(bucket) {
		return nil, errors.New("an S3 address has no valid bucket name: write s3://bucket/key, and give the endpoint and the keys as storage options")
	}
	cfg, err := loadConfig(ctx, options)
	if err != nil {
		return nil, err
	}
	if !regionName.MatchString(cfg.Region) {
		return nil, fmt.Errorf("%q is not a region: write one such as us-east-1", cfg.Region)
	}
	s := &Store{
		bucket:        bucket,
		login:         newLogin(cfg, options),
		signer:        v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
		requesterPays: options.RequesterPays,
	}
	s.signed, _ = lru.New[string, *signedGet](signaturesKept) // the size is valid
	if s.endpoint, err = newEndpoint(ctx, bucket, options, cfg); err != nil {
		return nil, err
	}
	s.route.Store(s.endpoint.in(cfg.Region))
	env, shared := sources(cfg)
	if s.transport, err = httpx.Transport(cmp.Or(options.CABundle, env.CustomCABundle, shared.CustomCABundle)); err != nil {
		return nil, err
	}
	return s, nil
}

// URL is s3://bucket/key.
func (s *Store) URL(key string) string { return "s3://" + s.bucket + "/" + key }

// Stat asks for the first byte, because a refused HEAD does not say why.
func (s *Store) Stat(ctx context.Context, key string) (store.Info, error) {
	if key == "" {
		return store.Info{}, s.name(key, fmt.Errorf("%w: it is a bucket, and a file is needed", store.ErrNotFound))
	}
	response, err := s.do(ctx, call{method: http.MethodGet, key: key, span: httpx.FirstByte}) //nolint:bodyclose // Size closes it.
	if errors.Is(err, errNoSuchRange) {
		response, err = s.do(ctx, call{method: http.MethodHead, key: key}) //nolint:bodyclose // Size closes it.
	}
	if err != nil {
		return store.Info{}, s.name(key, err)
	}
	size, err := httpx.Size(response)
	return store.Info{Key: key, Size: size, Version: version(response.Header.Get("Etag"))}, s.name(key, err)
}

// Read is one ranged GET, whose body is the connection itself.
func (s *Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	response, err := s.do(ctx, call{method: http.MethodGet, key: key, span: r}) //nolint:bodyclose // The caller closes it.
	if err != nil {
		return nil, store.Info{}, s.name(key, err)
	}
	etag := version(response.Header.Get("Etag"))
	body, size, err := httpx.Body(response, r, etag)
	return body, store.Info{Key: key, Size: size, Version: etag}, s.name(key, err)
}

// Put is one request, so data may be at most 5 GiB.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	response, err := s.do(ctx, call{method: http.MethodPut, key: key, data: data}) //nolint:bodyclose // Discard closes it.
	if err == nil {
		httpx.Discard(response)
	}
	return s.name(key, err)
}

func (s *Store) name(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.URL(key), err)
}

// version quotes an ETag, because some servers quote it in headers but not in listings.
func version(etag string) string {
	etag = strings.TrimPrefix(etag, "W/")
	switch {
	case etag == "" || etag == `""`:
		return ""
	case etag[0] == '"':
		return etag
	}
	return `"` + etag + `"`
}
