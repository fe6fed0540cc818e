package hf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// call is one request to the Hub.
type call struct {
	method string
	to     *url.URL
	header http.Header
	data   []byte
}

const loginRemedy = "run `hf auth login`, or give a token in HF_TOKEN or the storage option token"

var (
	errNoEntry    = fmt.Errorf("%w: check the path", store.ErrNotFound)
	errNoRevision = fmt.Errorf("%w: the repository has no such revision: check the branch, tag or commit after the @", store.ErrNotFound)
	errNoRepo     = fmt.Errorf("%w: there is no such repository, or it is private: check its name, or %s", store.ErrNotFound, loginRemedy)
	errConflict   = errors.New("the Hub reports a conflict")
)

func (s *Store) address(path string, query url.Values) *url.URL {
	return remote.Address(s.endpoint, path, query)
}

func (s *Store) ask(ctx context.Context, c call, answer any) (http.Header, error) {
	response, err := s.do(ctx, c) //nolint:bodyclose // Decode closes it.
	if err != nil {
		return nil, err
	}
	if answer == nil && response.StatusCode/100 == 2 {
		return response.Header, remote.Done(response, nil)
	}
	return response.Header, remote.Decode(response, json.Unmarshal, answer)
}

func (s *Store) post(ctx context.Context, to *url.URL, contentType string, data []byte, answer any) error {
	header := http.Header{"Content-Type": {contentType}}
	if contentType == lfsType {
		header.Set("Accept", lfsType)
	}
	_, err := s.ask(ctx, call{method: http.MethodPost, to: to, header: header, data: data}, answer)
	return err
}

// do returns a 2xx answer, or a redirect to a file's link. It follows those within the Hub, as for a renamed repository.
func (s *Store) do(ctx context.Context, c call) (*http.Response, error) {
	for range 10 {
		response, token, err := s.send(ctx, c)
		switch {
		case err != nil || response.StatusCode/100 == 2:
			return response, err
		case !httpx.Redirects(response):
			return nil, explain(response, token)
		}
		next, err := remote.Refer(c.to, response.Header.Get("Location"))
		if err == nil && (!remote.SameOrigin(next, s.endpoint) || response.Header.Get("X-Linked-Size") != "") {
			return response, nil
		}
		if httpx.Discard(response); err != nil {
			return nil, err
		}
		c.to = next
	}
	return nil, errors.New("the Hub redirects more than 10 times: check the endpoint")
}

// send is the one place that adds the token, and only for the Hub's own scheme, host and port.
func (s *Store) send(ctx context.Context, c call) (response *http.Response, token string, err error) {
	build := func() *http.Request {
		request := remote.Request(ctx, c.method, c.to, c.data)
		for name, values := range c.header {
			request.Header[name] = values
		}
		return request
	}
	if !remote.SameOrigin(c.to, s.endpoint) {
		response, err = httpx.Send(s.transport, build())
		return response, "", err
	}
	quota := &s.apiLimit
	if strings.Contains(c.to.Path, "/resolve/") || strings.Contains(c.to.Path, "/resolve-cache/") {
		quota = &s.resolveLimit
	}
	if err := quota.check(); err != nil {
		return nil, "", err
	}
	if response, token, err = s.login.Send(ctx, s.transport, build); err != nil {
		return nil, "", err
	}
	if response.StatusCode != http.StatusTooManyRequests {
		quota.note(response)
		return response, token, nil
	}
	// Commits have a limit of their own, of which the RateLimit header says nothing.
	if message := messageOf(response); strings.Contains(message, "repository commits") {
		return nil, "", commitsLimited(remote.Quote(message, token))
	}
	return nil, "", limited(quota.note(response))
}

// download reads a link. That of a small file is the Hub's own.
func (s *Store) download(request *http.Request) (*http.Response, error) {
	response, _, err := s.send(request.Context(), call{method: http.MethodGet, to: request.URL, header: request.Header})
	if err != nil {
		return nil, err
	}
	return httpx.Follow(s.transport, request, response)
}

// messageOf closes a refusal.
func messageOf(response *http.Response) string {
	var refusal struct{ Error string }
	_ = remote.Decode(response, json.Unmarshal, &refusal) // the status and the headers are enough
	return cmp.Or(response.Header.Get("X-Error-Message"), refusal.Error)
}

func explain(response *http.Response, token string) error {
	message := messageOf(response)
	cause := strings.TrimSuffix(httpx.Status(response)+": "+remote.Quote(message, token), ": ")
	switch code, status := response.Header.Get("X-Error-Code"), response.StatusCode; {
	case code == "GatedRepo":
		return fmt.Errorf("%w: the repository is gated: accept its terms on its page, and %s", store.ErrDenied, loginRemedy)
	case code == "RevisionNotFound":
		return errNoRevision
	case code == "RepoNotFound", status == http.StatusUnauthorized && token == "" && response.Request.Method != http.MethodPost:
		return errNoRepo
	case code == "EntryNotFound", status == http.StatusNotFound && response.Request.Method != http.MethodPost:
		return errNoEntry
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%w: the token is missing, wrong or expired: %s", store.ErrDenied, loginRemedy)
	case status == http.StatusForbidden:
		return fmt.Errorf("%w (%s): check that the token may read this repository or, to write, that it is a write token", store.ErrDenied, cause)
	case status == http.StatusConflict, status == http.StatusPreconditionFailed:
		return fmt.Errorf("%w (%s): try again", errConflict, cause)
	}
	return httpx.Retryable(response, fmt.Errorf("the Hub answered %s", cause))
}
