// Package remote holds what the stores behind a vendor's web API share: requests, credentials that renew
// themselves, and signed links. None of its errors holds a URL or a secret.
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
)

const largestAnswer = 64 << 20

// Endpoint reads the address of a server. Setting says, for the error, where the user gave it.
func Endpoint(address, setting string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || !isHTTP(u) || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("the endpoint is malformed: write http(s)://host[:port], with no login or query, in %s", setting)
	}
	return u, nil
}

func isHTTP(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }

// SameOrigin reports whether credentials for one address may go to the other.
func SameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// Refer reads an address that a server gave in answer to a request for from.
func Refer(from *url.URL, address string) (*url.URL, error) {
	to, err := from.Parse(address)
	if err != nil || address == "" || !isHTTP(to) {
		return nil, errors.New("the server refers to an address that is not HTTP: check the endpoint")
	}
	return to, nil
}

// Address appends a path, which is escaped already, and a query to an endpoint.
func Address(endpoint *url.URL, path string, query url.Values) *url.URL {
	u := *endpoint
	u.RawPath = endpoint.EscapedPath() + path
	u.Path, _ = url.PathUnescape(u.RawPath) // the caller escaped it
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return &u
}

// Escape escapes all but letters, digits and "-._~", so that no server can read the text in a second way.
func Escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// EscapePath is Escape, but keeps slashes.
func EscapePath(path string) string { return strings.ReplaceAll(Escape(path), "%2F", "/") }

// Request makes a request, with a body unless data is empty.
func Request(ctx context.Context, method string, to *url.URL, data []byte) *http.Request {
	request := (&http.Request{Method: method, URL: to, Header: make(http.Header, 8)}).WithContext(ctx)
	if len(data) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
	}
	return request
}

// JSON encodes a request that is made of plain values.
func JSON(value any) []byte {
	data, _ := json.Marshal(value) // plain values cannot fail
	return data
}

// Decode reads and closes an answer. Unmarshal is that of encoding/json or encoding/xml.
func Decode(response *http.Response, unmarshal func([]byte, any) error, into any) error {
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, largestAnswer))
	if err != nil {
		return store.Transient(fmt.Errorf("the answer broke off (%v): check the network", err))
	}
	if unmarshal(text, into) != nil {
		return ErrForeign
	}
	return nil
}

// Done closes an answer whose body does not matter.
func Done(response *http.Response, err error) error {
	if err == nil {
		httpx.Discard(response)
	}
	return err
}

// Name puts the object's URL before an error.
func Name(in interface{ URL(string) string }, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", in.URL(key), err)
}

// ErrForeign is an answer that cannot be parsed.
var ErrForeign = errors.New("the server's answer is not that of this store's API: check the endpoint, and any proxy")

// ErrEndless is a listing whose next page is the same page.
var ErrEndless = errors.New("the server repeats a page of the listing: name the files with braces or a list")

var queryText = regexp.MustCompile(`\?[^\s"']+`)

// Quote makes a server's or a library's own words fit for an error: one short line, without query
// strings, and without the secrets, which may be values of an Authorization header.
func Quote(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret = secret[strings.LastIndexByte(secret, ' ')+1:]; secret != "" {
			text = strings.ReplaceAll(text, secret, "...")
		}
	}
	return fmt.Sprintf("%.240s", queryText.ReplaceAllString(strings.Join(strings.Fields(text), " "), ""))
}
