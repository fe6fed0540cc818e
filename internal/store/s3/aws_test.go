package s3

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headrace/internal/store"
	"headrace/internal/store/retry"
	"headrace/internal/store/storetest"
)

const issued = `{"Code": "Success", "Version": 1, "AccessKeyId": "ROLE", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}`

// private returns the endpoint of a bucket that only the issued keys may read.
func private(t *testing.T) string {
	storetest.Isolate(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=ROLE/") {
			refuse(w, http.StatusForbidden, "AccessDenied", "")
			return
		}
		digits(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestARoleBehindTheHopLimit(t *testing.T) {
	for _, tokensRequired := range []bool{false, true} {
		endpoint := private(t)
		instance := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodPut:
				<-r.Context().Done()
			case tokensRequired:
				w.WriteHeader(http.StatusUnauthorized)
			case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
				fmt.Fprint(w, "trainer")
			default:
				fmt.Fprint(w, issued)
			}
		}))
		defer instance.Close()
		t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", instance.URL)
		t.Setenv("AWS_EC2_METADATA_DISABLED", "false")
		_, err := retry.Wrap(open(t, "bucket", map[string]string{"endpoint": endpoint}), nil).Stat(t.Context(), "key")
		if tokensRequired {
			require.ErrorIs(t, err, store.ErrDenied)
			require.ErrorContains(t, err, "--http-put-response-hop-limit 2")
		} else {
			require.NoError(t, err)
		}
	}
}

type afterStat struct {
	store.Store
	then func()
}

func (s afterStat) Stat(ctx context.Context, key string) (store.Info, error) {
	defer s.then()
	return s.Store.Stat(ctx, key)
}

func TestASlowCredentialProcessIsNoOutage(t *testing.T) {
	endpoint, folder := private(t), t.TempDir()
	script := fmt.Sprintf("cd %s; echo run >> runs; until [ -e go ]; do sleep 0.01; done; echo '%s'", folder, issued)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "login"), []byte(script), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "config"), fmt.Appendf(nil, "[default]\ncredential_process = sh %s/login\n", folder), 0o600))
	s := open(t, "bucket", map[string]string{"endpoint": endpoint, "config_file": filepath.Join(folder, "config")})
	letGo := afterStat{s, func() { _ = os.WriteFile(filepath.Join(folder, "go"), nil, 0o600) }}
	impatient := retry.Policy{Backoff: time.Millisecond, MaxBackoff: time.Millisecond, Stall: time.Hour, Queue: time.Hour}
	_, err := impatient.Wrap(letGo, nil).Stat(t.Context(), "key")
	require.NoError(t, err)
	runs, err := os.ReadFile(filepath.Join(folder, "runs"))
	require.NoError(t, err)
	require.Equal(t, "run\n", string(runs))
}

func TestARedirectWithoutARegion(t *testing.T) {
	for _, told := range []string{"eu-west-1", ""} {
		s := mock(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
				digits(w, r)
				return
			} else if r.Method == http.MethodHead && r.URL.Path == "/bucket" {
				w.Header().Set("X-Amz-Bucket-Region", told)
			}
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "")
		})
		if _, err := s.Stat(t.Context(), "key"); told == "" {
			require.ErrorContains(t, err, "the storage option region")
		} else {
			require.NoError(t, err)
		}
	}
}

func TestThrottlingIsRetriedWhateverItsStatus(t *testing.T) {
	var requests atomic.Int64
	s := mock(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 {
			refuse(w, http.StatusBadRequest, "ThrottlingException", "Rate exceeded")
			return
		}
		digits(w, r)
	})
	_, err := retry.Wrap(s, nil).Stat(t.Context(), "key")
	require.NoError(t, err)
}

func TestObjectLockGetsItsChecksum(t *testing.T) {
	for _, inParts := range []bool{false, true} {
		var refused atomic.Int64
		s := mock(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if sum := md5.Sum(body); r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]) {
				refused.Add(1)
				refuse(w, http.StatusBadRequest, "InvalidRequest", "Content-MD5 OR x-amz-checksum- HTTP header is required for Put Part requests with Object Lock parameters")
			}
		})
		for _, data := range []string{"one", ""} {
			if inParts {
				require.NoError(t, (&upload{store: s, key: "key", etags: map[int]string{}}).PutPart(t.Context(), 0, 0, []byte(data)))
			} else {
				require.NoError(t, s.Put(t.Context(), "key", []byte(data)))
			}
		}
		require.EqualValues(t, 1, refused.Load())
	}
}
