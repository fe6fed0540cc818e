// Package hubtest plays the Hugging Face Hub and Kaggle on loopback. The vendors' own clients work against both.
package hubtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
)

// Token is the one that both servers accept. It and every signature hold the word SECRET.
const Token = "SECRET-token"

// RefreshToken is the one for which both servers give Token.
const RefreshToken = "SECRET-refresh"

// FileServer is the second host, to which a service hands out signed links.
type FileServer struct {
	*httptest.Server
	// Leaks counts the requests that brought credentials here.
	Leaks atomic.Int64
	// Sent counts the bytes of content.
	Sent atomic.Int64

	era   atomic.Int64
	stale int
}

// startFileServer answers an expired link with the status stale.
func startFileServer(stale int, serve http.HandlerFunc) *FileServer {
	f := &FileServer{stale: stale}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			f.Leaks.Add(1)
		}
		query := r.URL.Query()
		if query.Get("Signature") != f.signature() || query.Has("range") && query.Get("range") != r.Header.Get("Range") {
			http.Error(w, "Request has expired: "+r.URL.String(), f.stale)
			return
		}
		serve(counting{w, &f.Sent}, r)
	}))
	return f
}

// Expire ends all links that were given so far.
func (f *FileServer) Expire() { f.era.Add(1) }

func (f *FileServer) signature() string { return fmt.Sprint("SECRET-", f.era.Load()) }

func (f *FileServer) link(path string) string {
	return f.URL + (&url.URL{Path: path}).EscapedPath() + "?Signature=" + f.signature()
}

type counting struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (c counting) Write(p []byte) (int, error) {
	c.sent.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
