package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
)

// Carrier sends the requests that a vendor's library builds, so that connections, credentials and errors are those of
// every other store. The library sees only 2xx answers, so it never retries or follows a redirect.
type Carrier struct {
	Login     *Login
	Transport http.RoundTripper
	// Explain closes any other answer. Sent is the header that Login gave.
	Explain func(response *http.Response, sent string) error
}

// carried marks an error as ours, on its way through the library.
type carried struct{ error }

type streamedKey struct{}

// Streamed marks a request whose answer the caller reads as it arrives.
func Streamed(ctx context.Context) context.Context {
	return context.WithValue(ctx, streamedKey{}, true)
}

// Do reads the whole answer, unless it is Streamed.
func (c *Carrier) Do(request *http.Request) (*http.Response, error) {
	sends := 0
	response, sent, err := c.Login.Send(request.Context(), c.Transport, func() *http.Request {
		if sends++; sends > 1 {
			if request = request.Clone(request.Context()); request.GetBody != nil {
				request.Body, _ = request.GetBody() // all bodies are in memory
			}
		}
		return request
	})
	switch {
	case err != nil:
	case response.StatusCode/100 != 2:
		err = c.Explain(response, sent)
	case request.Context().Value(streamedKey{}) == nil:
		err = Decode(response, func(text []byte, _ any) error {
			response.Body = io.NopCloser(bytes.NewReader(text))
			return nil
		}, nil)
	}
	if err != nil {
		return nil, carried{err}
	}
	return response, nil
}

// Outcome drops a library's result, and its words around an error, which hold the URL and the answer.
func Outcome(_ any, err error) error {
	var ours carried
	switch {
	case errors.As(err, &ours):
		return ours.error
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	}
	return ErrForeign
}
