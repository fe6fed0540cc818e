package storetest

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headrace/internal/store"
)

// HalfAnswers sends the first half of a range of 8 bytes, and never the rest.
func HalfAnswers(t testing.TB, header http.Header) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), header)
		w.Header().Set("Content-Range", "bytes 0-7/100")
		w.Header().Set("Content-Length", "8")
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	return server
}

// RequireFirstHalf fails for a store that gathers a range before it returns any, which would pass for a stall.
func RequireFirstHalf(t testing.TB, from store.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	body, _, err := from.Read(ctx, "key", store.Range{Length: 8})
	require.NoError(t, err)
	defer body.Close()
	half, err := io.ReadAll(io.LimitReader(body, 4))
	require.NoError(t, err)
	require.Equal(t, "half", string(half))
}
