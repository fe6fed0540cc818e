package httpx

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/store"
)

func FuzzContentRange(f *testing.F) {
	const good = "bytes 2-5/10"
	for _, seed := range []string{good, "bytes 0-3/10", "bytes 2-5/*", "bytes 2-5/4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		response := &http.Response{
			StatusCode: http.StatusPartialContent, Header: http.Header{"Content-Range": {header}},
			ContentLength: 4, Body: io.NopCloser(strings.NewReader("2345")),
		}
		if _, size, err := Body(response, store.Range{Offset: 2, Length: 4}, ""); err == nil || header == good {
			require.NoError(t, err)
			require.GreaterOrEqual(t, size, int64(6))
		}
	})
}
