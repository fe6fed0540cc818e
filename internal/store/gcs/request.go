package gcs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

var errNoObject = fmt.Errorf("%w: check the bucket and the path", store.ErrNotFound)

// route sends the library's requests to the endpoint, which may have a path, and bills them to a project.
type route struct {
	remote.Carrier
	endpoint *url.URL
	payer    string
}

func (r *route) RoundTrip(request *http.Request) (*http.Response, error) {
	path, query := request.URL.EscapedPath(), request.URL.Query()
	if query.Get("alt") == "media" { // elsewhere, the answer may be a redirect
		path = "/download" + path
	}
	if r.payer != "" {
		query.Set("userProject", r.payer)
	}
	request = request.WithContext(request.Context())
	request.URL, request.Host = remote.Address(r.endpoint, path, query), ""
	return r.Do(request)
}

// asStored accepts gzip. Otherwise the server would inflate a gzip-encoded object, and ignore Range.
type asStored struct{ http.RoundTripper }

func (t asStored) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Header["Range"] != nil {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	return t.RoundTripper.RoundTrip(request)
}

func explain(response *http.Response, sent string) error {
	var message string
	// Downloads are refused in plain text, and all else in JSON.
	_ = remote.Decode(response, func(text []byte, _ any) error {
		var refusal struct{ Error struct{ Message string } }
		if message = string(text); json.Unmarshal(text, &refusal) == nil {
			message = refusal.Error.Message
		}
		return nil
	}, nil)
	cause := strings.TrimSuffix(httpx.Status(response)+": "+remote.Quote(message, sent), ": ")
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return errNoObject
	case status == http.StatusPreconditionFailed, status == http.StatusRequestedRangeNotSatisfiable:
		return store.ErrChanged
	case status == http.StatusBadRequest && strings.Contains(strings.ToLower(message), "requester pays"):
		return fmt.Errorf("%w: the bucket bills its readers: name the project that pays in the storage option user_project", store.ErrDenied)
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return httpx.Retryable(response, fmt.Errorf("the server answered %s", cause))
	case sent == "":
		return fmt.Errorf("%w to a request without credentials (%s): %s", store.ErrDenied, httpx.Status(response), loginRemedy)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%w: the credentials are wrong or have expired (%s): %s", store.ErrDenied, cause, loginRemedy)
	}
	return fmt.Errorf("%w (%s): reading needs the role Storage Object Viewer, and writing Storage Object User", store.ErrDenied, cause)
}
