package gcs

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"headrace/internal/store"
	"headrace/internal/store/remote"
	"headrace/internal/store/storetest"
)

func startFake(t *testing.T) *Store {
	storetest.IsolateAll(t)
	port := storetest.FreePort(t)
	storetest.StartServer(t, port, "fake-gcs-server", "-scheme", "http", "-host", "127.0.0.1", "-port", port, "-backend", "memory", "-log-level", "error")
	t.Setenv("STORAGE_EMULATOR_HOST", "127.0.0.1:"+port)
	s, err := New("bucket", nil)
	require.NoError(t, err)
	require.ErrorContains(t, s.List(t.Context(), "", true, nil), `there is no bucket "bucket"`)
	require.NoError(t, remote.Outcome(s.service.Buckets.Insert("project", &storage.Bucket{Name: "bucket"}).Do()))
	return s
}

func TestConformance(t *testing.T) {
	s := startFake(t)
	storetest.Run(t, storetest.Subject{Store: s, Prefix: "data/"})
	storetest.RunUploads(t, storetest.UploadSubject{Store: s, Prefix: "up/", Unfinished: func() (parts int) {
		objects, _, err := s.page(t.Context(), "up/", true, "")
		require.NoError(t, err)
		for _, o := range objects {
			parts += strings.Count(o.Name, "headrace-part")
		}
		return parts
	}})
}

func TestManyPartsAndPages(t *testing.T) {
	s := startFake(t)
	data := storetest.Content(1, 1100)
	upload, err := s.Begin(t.Context(), "big")
	require.NoError(t, err)
	for i := range data {
		require.NoError(t, upload.PutPart(t.Context(), i, int64(i), data[i:i+1]))
	}
	require.NoError(t, s.Put(t.Context(), "later", nil))
	listed := func() (keys []string) {
		require.NoError(t, s.List(t.Context(), "", true, func(info store.Info) error { keys = append(keys, info.Key); return nil }))
		return keys
	}
	require.Equal(t, []string{"later"}, listed(), "it lies on the second page, behind the parts")
	require.NoError(t, upload.Complete(t.Context(), len(data)))
	got, _, err := storetest.ReadRange(t.Context(), s, "big", store.Range{Length: 1100})
	require.NoError(t, err)
	require.Equal(t, data, got)
	left, _, err := s.page(t.Context(), "", true, "")
	require.NoError(t, err)
	require.Len(t, left, 2)
}

func TestGzipEncodedObjects(t *testing.T) {
	s := startFake(t)
	plain := bytes.Repeat(storetest.Content(1, 1000), 50)
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(plain)
	require.NoError(t, writer.Close())
	put := func(key string, data []byte) {
		call := s.service.Objects.Insert("bucket", &storage.Object{Name: key, ContentEncoding: "gzip"})
		require.NoError(t, remote.Outcome(call.Media(bytes.NewReader(data), googleapi.ChunkSize(0)).Do()))
	}
	for key, want := range map[string][]byte{"scan.dcm": plain, "rows.jsonl": packed.Bytes()} {
		put(key, packed.Bytes())
		info, err := s.Stat(t.Context(), key)
		require.NoError(t, err)
		require.EqualValues(t, len(want), info.Size)
		listed, _, err := s.Page(t.Context(), key, true, "")
		require.NoError(t, err)
		require.Equal(t, []store.Info{info}, listed)
		for _, r := range []store.Range{{Length: info.Size}, {Offset: 5, Length: 20}, {Offset: info.Size - 10, Length: 10, Version: info.Version}} {
			got, seen, err := storetest.ReadRange(t.Context(), s, key, r)
			require.NoError(t, err, key)
			require.Equal(t, want[r.Offset:][:r.Length], got)
			require.Equal(t, info, seen)
		}
	}
	put("twice.bin", bytes.Repeat(packed.Bytes(), 2))
	put("large.parquet", make([]byte, largestInflated+1))
	for _, key := range []string{"twice.bin", "large.parquet"} {
		_, _, err := s.Read(t.Context(), key, store.Range{Length: 10})
		require.ErrorContains(t, err, "without -z")
	}
}

// issuer hands out numbered tokens, and plays a bucket that takes only the newest.
type issuer struct {
	*httptest.Server
	issued, lifetime atomic.Int64
	down             atomic.Bool
}

func newIssuer(t *testing.T) *issuer {
	storetest.IsolateAll(t)
	i := &issuer{}
	i.lifetime.Store(3600)
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch sent := r.Header.Get("Authorization"); {
		case strings.HasSuffix(r.URL.Path, "/token") && i.down.Load():
			http.Error(w, `{"error":"invalid_grant","error_description":"SECRET"}`, http.StatusBadRequest)
		case strings.HasSuffix(r.URL.Path, "/token"):
			fmt.Fprintf(w, `{"access_token":"SECRET-%d","token_type":"Bearer","expires_in":%d}`, i.issued.Add(1), i.lifetime.Load())
		case sent != fmt.Sprintf("Bearer SECRET-%d", i.issued.Load()):
			http.Error(w, "bad token "+sent, http.StatusUnauthorized)
		default:
			fmt.Fprint(w, `{"name":"a","size":"1","generation":"1"}`)
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func TestTokensAreRenewed(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	private := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	for _, way := range []string{"service account", "gcloud", "instance"} {
		t.Run(way, func(t *testing.T) {
			i := newIssuer(t)
			options := store.Options{"endpoint": i.URL}
			switch way {
			case "service account":
				options["credentials"] = string(remote.JSON(map[string]string{"type": "service_account", "client_email": "a@b", "private_key": private, "token_uri": i.URL + "/token"}))
			case "gcloud":
				folder := os.Getenv("HOME") + "/.config/gcloud"
				require.NoError(t, os.MkdirAll(folder, 0o700))
				user := map[string]string{"type": "authorized_user", "client_id": "a", "refresh_token": "SECRET", "token_uri": i.URL + "/token"}
				require.NoError(t, os.WriteFile(folder+"/application_default_credentials.json", remote.JSON(user), 0o600))
			case "instance":
				t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(i.URL, "http://"))
			}
			s, err := New("bucket", options)
			require.NoError(t, err)
			stat := func(issued int64) {
				t.Helper()
				_, err := s.Stat(t.Context(), "a")
				require.NoError(t, err)
				require.Equal(t, issued, i.issued.Load())
			}
			stat(1)
			stat(1)
			i.issued.Add(1) // revokes the token
			i.lifetime.Store(30)
			stat(3)
			stat(4) // it was about to expire

			i.issued.Add(1)
			i.down.Store(true)
			_, err = s.Stat(t.Context(), "a")
			require.ErrorAs(t, err, new(*store.TransientError))
			require.NotContains(t, err.Error(), "SECRET")
		})
	}
}

func TestRefusalsKeepSecrets(t *testing.T) {
	i := newIssuer(t)
	i.down.Store(true)
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(i.URL, "http://"))
	for want, options := range map[string]store.Options{
		"without credentials":         {},
		"wrong or have expired":       {"token": "SECRET"},
		"cannot read the file":        {"credentials": "SECRET"},
		"holds no Google credentials": {"credentials": `{"type":"SECRET"}`},
		"HTTP 400 invalid_grant":      {"credentials": `{"type":"authorized_user","refresh_token":"SECRET","token_uri":"` + i.URL + `/token"}`},
	} {
		options["endpoint"] = i.URL
		s, err := New("bucket", options)
		require.NoError(t, err)
		_, err = s.Stat(t.Context(), "a")
		require.ErrorIs(t, err, store.ErrDenied)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestAProjectIsBilledOnlyOnRequest(t *testing.T) {
	billed := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		billed <- r.URL.Query().Get("userProject")
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	for _, c := range []struct{ option, value, want string }{
		{"requester_pays", "", ""}, {"requester_pays", "False", ""}, {"requester_pays", "True", "mine"},
		{"requester_pays", "other", "other"}, {"user_project", "other", "other"},
	} {
		options, err := Kind.Options.Pick(map[string]string{"endpoint": server.URL, "token": "t", "project": "mine", c.option: c.value})
		require.NoError(t, err)
		s, err := New("bucket", options)
		require.NoError(t, err)
		_, err = s.Stat(t.Context(), "a")
		require.ErrorIs(t, err, store.ErrNotFound)
		require.Equal(t, c.want, <-billed)
	}
}

func TestARangeIsReturnedWhileItArrives(t *testing.T) {
	storetest.IsolateAll(t)
	server := storetest.HalfAnswers(t, http.Header{"X-Goog-Generation": {"1"}})
	s, err := New("bucket", store.Options{"endpoint": server.URL, "anonymous": "true"})
	require.NoError(t, err)
	storetest.RequireFirstHalf(t, s)
}
