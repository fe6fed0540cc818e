package s3

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"headrace/internal/store"
	"headrace/internal/store/retry"
	"headrace/internal/store/storetest"
)

func mock(t testing.TB, handler http.HandlerFunc) *Store {
	storetest.Isolate(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return open(t, "bucket", map[string]string{"endpoint": server.URL, "key": "KEY", "secret": "SECRET", "token": "TOKEN", "requester_pays": "1"})
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

func digits(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader("0123456789"))
}

func TestOptionsAreChecked(t *testing.T) {
	for want, given := range map[string]map[string]string{
		`unknown storage option "endpont": the options are access_key_id, anonymous,`: {"endpont": "SECRET"},
		"true or false":   {"anon": "SECRET"},
		"part of a login": {"secret": "SECRET"},
		"mean the same":   {"secret": "SECRET", "AWS_SECRET_ACCESS_KEY": "SECRET2"},
		"rules out":       {"anon": "true", "key": "k", "secret": "SECRET"},
	} {
		_, err := ParseOptions(given)
		require.ErrorContains(t, err, want)
		require.NotContains(t, strings.ReplaceAll(err.Error(), "AWS_SECRET", ""), "SECRET")
	}
}

// No request is made here.
func TestRoutes(t *testing.T) {
	for _, c := range []struct {
		bucket       string
		options, env map[string]string
		want         string
	}{
		{"data", nil, nil, "https://data.s3.us-east-1.amazonaws.com"},
		{"my.data", map[string]string{"region": "cn-north-1"}, nil, "https://s3.cn-north-1.amazonaws.com.cn/my.data"},
		{"data", nil, map[string]string{"AWS_DEFAULT_REGION": "us-west-2", "AWS_USE_FIPS_ENDPOINT": "true"}, "https://data.s3-fips.us-west-2.amazonaws.com"},
		{"data", nil, map[string]string{"AWS_ENDPOINT_URL": "http://a.test", "AWS_ENDPOINT_URL_S3": "http://b.test:9000/s3/"}, "http://b.test:9000/s3/data"},
		{"data", map[string]string{"endpoint": "c.test", "path_style": "false"}, map[string]string{"AWS_ENDPOINT_URL_S3": "http://b.test"}, "https://data.c.test"},
	} {
		storetest.Isolate(t)
		for name, value := range c.env {
			t.Setenv(name, value)
		}
		at := open(t, c.bucket, c.options).route.Load()
		require.Equal(t, c.want, at.scheme+"://"+at.host+at.path)
	}
}

func TestWhatIsSigned(t *testing.T) {
	headers := make(chan http.Header, 1)
	s := mock(t, func(w http.ResponseWriter, r *http.Request) { headers <- r.Header; digits(w, r) })
	_, err := s.Stat(t.Context(), "key")
	require.NoError(t, err)
	require.Contains(t, (<-headers).Get("Authorization"), "SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-request-payer;x-amz-security-token,")
}

func TestRedirectsCarryNoCredentials(t *testing.T) {
	headers := make(chan http.Header, 1)
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { headers <- r.Header; digits(w, r) }))
	defer cdn.Close()
	s := mock(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, cdn.URL, http.StatusFound) })
	data, _, err := storetest.ReadRange(t.Context(), s, "key", store.Range{Offset: 8, Length: 2})
	require.NoError(t, err)
	require.Equal(t, "89", string(data))
	require.NotRegexp(t, "KEY|TOKEN", fmt.Sprint(<-headers))
}

func TestMessagesAreScrubbed(t *testing.T) {
	s := mock(t, func(w http.ResponseWriter, _ *http.Request) { refuse(w, 400, "Odd", "KEY and TOKEN are odd") })
	_, err := s.Stat(t.Context(), "key")
	require.ErrorContains(t, err, "Odd: *** and *** are odd")
}

func TestABusyMinIOIsNotLeftAloneForAMinute(t *testing.T) {
	s := mock(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "60")
		refuse(w, 429, "TooManyRequests", "Please reduce your request rate")
	})
	_, err := s.Stat(t.Context(), "key")
	var transient *store.TransientError
	require.ErrorAs(t, err, &transient)
	require.True(t, transient.Busy)
	require.Zero(t, transient.After)
}

func TestAFailedPageIsAskedAgainAlone(t *testing.T) {
	var requests atomic.Int64
	s := mock(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%2 == 0 {
			refuse(w, 503, "SlowDown", "")
			return
		}
		page, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("continuation-token"), "a+/="))
		fmt.Fprintf(w, `<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>a+/=%d</NextContinuationToken>
			<Contents><Key>k+%d</Key><Size>1</Size><ETag>e</ETag></Contents></ListBucketResult>`, page < 2, page+1, page)
	})
	var keys []string
	require.NoError(t, retry.Wrap(s, nil).List(t.Context(), "", true, func(info store.Info) error {
		keys = append(keys, info.Key+info.Version)
		return nil
	}))
	require.Equal(t, []string{`k+0"e"`, `k+1"e"`, `k+2"e"`}, keys)
	require.EqualValues(t, 5, requests.Load())
}

func TestWrongListingsAreRefused(t *testing.T) {
	for want, answer := range map[string]string{
		"no way to go on": "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
		"not a console":   "<html></html>",
		"under this":      "<ListBucketResult><Contents><Key>other</Key></Contents></ListBucketResult>",
	} {
		s := mock(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) })
		require.ErrorContains(t, s.List(t.Context(), "data/", true, ignore), want)
	}
}

func TestCredentialsThatComeLateOrExpire(t *testing.T) {
	s := mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("X-Amz-Security-Token") {
		case "":
			refuse(w, 403, "AccessDenied", "")
		case "2":
			refuse(w, 400, "ExpiredToken", "")
		default:
			digits(w, r)
		}
	})
	var calls atomic.Int64
	s.login = newLogin(aws.Config{Credentials: aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		call := calls.Add(1)
		if call == 1 {
			return aws.Credentials{}, io.EOF
		}
		return aws.Credentials{AccessKeyID: "k", SecretAccessKey: "s", SessionToken: fmt.Sprint(call), CanExpire: true, Expires: time.Now().Add(time.Hour)}, nil
	}))}, Options{})
	s.login.lastResort = true
	s.login.anonymous.Store(true)
	_, err := s.Stat(t.Context(), "key")
	require.NoError(t, err)
	require.EqualValues(t, 3, calls.Load())
}

// BenchmarkRead includes the server's time and allocations.
func BenchmarkRead(b *testing.B) {
	for _, size := range []int{4 << 10, 1 << 20} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			data, contentRange := bytes.Repeat([]byte{1}, size), fmt.Sprintf("bytes 0-%d/%d", size-1, size)
			s := retry.Wrap(mock(b, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Range", contentRange)
				w.Header().Set("Content-Length", strconv.Itoa(size))
				w.WriteHeader(http.StatusPartialContent)
				_, _ = w.Write(data)
			}), nil)
			object := &store.Object{Store: s, Key: "train/shard-000123.tar", Size: int64(size), Version: `"etag"`}
			buffer := make([]byte, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, object.ReadAt(b.Context(), buffer, 0))
			}
		})
	}
}

func FuzzListing(f *testing.F) {
	f.Add(`<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>a/%20</Key><Size>1</Size><ETag>"e"</ETag></Contents>
		<CommonPrefixes><Prefix>a/b/</Prefix></CommonPrefixes></ListBucketResult>`)
	var answer atomic.Value
	s := mock(f, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer.Load()) })
	f.Fuzz(func(t *testing.T, page string) {
		answer.Store(page)
		_, _, _ = s.FolderPage(t.Context(), "a/", "")
		_ = s.List(t.Context(), "a/", true, func(info store.Info) error {
			require.True(t, strings.HasPrefix(info.Key, "a/") && info.Size >= 0, "%+v", info)
			return nil
		})
	})
}
