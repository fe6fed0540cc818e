package s3

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // S3 asks for it.
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
)

// call is one S3 operation.
type call struct {
	method string
	// key is empty for an operation on the bucket.
	key, query string
	span       store.Range
	data       []byte
}

var (
	emptyHash = payloadHash(nil)
	requester = []string{"requester"}
)

func payloadHash(data []byte) []string {
	sum := sha256.Sum256(data)
	return []string{hex.EncodeToString(sum[:])}
}

// do returns a 2xx answer. It asks again only where the refusal says what to change: the region or the credentials.
func (s *Store) do(ctx context.Context, c call) (*http.Response, error) {
	for try := 0; ; try++ {
		at := s.route.Load()
		keys, err := s.login.get(ctx)
		if err != nil {
			return nil, err
		}
		request, err := s.rangeRequest(ctx, c, at, keys)
		if err != nil {
			return nil, err
		}
		response, err := httpx.Send(s.transport, request)
		if err == nil && httpx.Redirects(response) && c.method == http.MethodGet && !moved(at, response.Header.Get("X-Amz-Bucket-Region")) {
			// Gateways hand reads on to a presigned address.
			response, err = httpx.Follow(s.transport, request, response)
		}
		if err != nil || response.StatusCode/100 == 2 {
			return response, err
		}
		refused := readRefusal(response)
		status := response.StatusCode
		if refused.Region == "" && refused.misdirected(response) {
			refused.Region = s.askRegion(ctx, at, keys)
		}
		switch {
		case try == 3:
		case refused.wantsMD5() && request.Header.Get("Content-Md5") == "":
			s.wantsMD5.Store(true)
			continue
		case (status/100 == 3 || status == http.StatusBadRequest || status == http.StatusForbidden) && moved(at, refused.Region):
			s.route.Store(s.endpoint.in(refused.Region))
			continue
		case refused.expired() && s.login.renew(ctx, keys):
			continue
		case status == http.StatusForbidden && !keys.HasKeys() && s.login.reconsider():
			continue
		}
		return nil, s.explain(response, refused, at, keys)
	}
}

// askRegion is HeadBucket, which names the region even where it refuses.
func (s *Store) askRegion(ctx context.Context, at *route, keys aws.Credentials) string {
	request, err := s.request(ctx, call{method: http.MethodHead}, at, keys)
	if err != nil {
		return ""
	}
	response, err := httpx.Send(s.transport, request) //nolint:bodyclose // readRefusal closes it.
	if err != nil {
		return ""
	}
	return readRefusal(response).Region
}

func moved(at *route, region string) bool {
	return region != at.region && regionName.MatchString(region)
}

func (s *Store) request(ctx context.Context, c call, at *route, keys aws.Credentials) (*http.Request, error) {
	u := &url.URL{Scheme: at.scheme, Host: at.host, Path: at.path, RawQuery: c.query}
	if c.key != "" || u.Path == "" {
		u.Path += "/" + c.key
	}
	if escaped := httpbinding.EscapePath(u.Path, false); escaped != u.Path {
		u.RawPath = escaped
	}
	request := (&http.Request{Method: c.method, URL: u, Header: make(http.Header, 8)}).WithContext(ctx)
	if len(c.data) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(c.data)), nil }
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(c.data)), int64(len(c.data))
	}
	if c.method == http.MethodPut && s.wantsMD5.Load() {
		sum := md5.Sum(c.data) //nolint:gosec // See the import.
		request.Header.Set("Content-Md5", base64.StdEncoding.EncodeToString(sum[:]))
	}
	if keys.HasKeys() {
		hash := emptyHash
		if len(c.data) > 0 {
			hash = payloadHash(c.data)
		}
		request.Header["X-Amz-Content-Sha256"] = hash
		if s.requesterPays {
			request.Header["X-Amz-Request-Payer"] = requester
		}
		if err := s.signer.SignHTTP(ctx, keys, request, hash[0], "s3", at.region, time.Now()); err != nil {
			return nil, err
		}
	}
	return request, nil
}

// S3 takes a signature for 15 minutes, and making one costs a tenth of a small read.
const signatureLasts, signaturesKept = 30 * time.Second, 2048

// signedGet is a request for one object that is never sent, but copied.
type signedGet struct {
	request *http.Request
	at      *route
	keys    aws.Credentials
	made    time.Time
}

// rangeRequest adds the range, if there is one, unsigned. So all reads of an object can share a signature, which
// also survives proxies that rewrite Accept-Encoding.
func (s *Store) rangeRequest(ctx context.Context, c call, at *route, keys aws.Credentials) (*http.Request, error) {
	if c.span.Length == 0 {
		return s.request(ctx, c, at, keys)
	}
	// Round(0) uses the wall clock, which goes on while a machine sleeps.
	now := time.Now().Round(0)
	signed, ok := s.signed.Get(c.key)
	if !ok || signed.at != at || signed.keys != keys || now.Sub(signed.made).Abs() > signatureLasts {
		request, err := s.request(context.Background(), c, at, keys)
		if err != nil {
			return nil, err
		}
		signed = &signedGet{request, at, keys, now}
		s.signed.Add(c.key, signed)
	}
	request := signed.request.WithContext(ctx)
	request.Header = make(http.Header, 8)
	maps.Copy(request.Header, signed.request.Header)
	httpx.AskRange(request.Header, c.span)
	return request, nil
}
