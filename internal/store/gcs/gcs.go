// Package gcs reads and writes a bucket of Google Cloud Storage, through its JSON API.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// Kind is gs://bucket/key.
var Kind = store.Kind{
	Schemes:   []string{"gs", "gcs"},
	Wildcards: "*?[",
	Options: store.Vocabulary{
		Prefixes: []string{"gs_", "gcs_", "google_"},
		Texts:    []string{"endpoint", "ca_bundle", "credentials", "token", "user_project", "project", "requester_pays"},
		Flags:    []string{"anonymous"},
		Spellings: map[string]string{
			"endpoint_url": "endpoint", "endpoint_override": "endpoint", "anon": "anonymous", "skip_signature": "anonymous",
			"application_credentials": "credentials", "service_account": "credentials", "service_account_path": "credentials",
			"service_account_key": "credentials", "access_token": "token", "billing_project": "user_project",
		},
	},
	Split: split,
	Open: func(_ context.Context, bucket string, options store.Options) (store.Store, error) {
		return New(bucket, options)
	},
}

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

func split(address string) (bucket, key string, err error) {
	_, rest, _ := strings.Cut(address, "://")
	if bucket, key, _ = strings.Cut(rest, "/"); !bucketName.MatchString(bucket) {
		return "", "", errors.New("a Google Cloud Storage address has no valid bucket name: write gs://bucket/key, and give credentials as storage options")
	}
	return bucket, key, nil
}

// Store is one bucket.
type Store struct {
	bucket   string
	endpoint *url.URL
	service  *storage.Service
}

// New makes no request.
func New(bucket string, options store.Options) (*Store, error) {
	address, emulator := options["endpoint"], os.Getenv("STORAGE_EMULATOR_HOST")
	emulated := address == "" && emulator != ""
	if emulated {
		if address = emulator; !strings.Contains(address, "://") {
			address = "http://" + address
		}
	}
	address = strings.TrimSuffix(strings.TrimRight(cmp.Or(address, "storage.googleapis.com"), "/"), "/storage/v1")
	endpoint, err := remote.Endpoint(address, "the storage option endpoint or STORAGE_EMULATOR_HOST")
	if err != nil {
		return nil, err
	}
	transport, err := httpx.Transport(options["ca_bundle"])
	if err != nil {
		return nil, err
	}
	payer, err := payerOf(options)
	if err != nil {
		return nil, err
	}
	login, err := newLogin(options, emulated, transport)
	if err != nil {
		return nil, err
	}
	// With a client of ours, the library looks for no credentials.
	client := &http.Client{Transport: &route{remote.Carrier{Login: login, Transport: asStored{transport}, Explain: explain}, endpoint, payer}}
	service, err := storage.NewService(context.Background(), option.WithHTTPClient(client))
	return &Store{bucket: bucket, endpoint: endpoint, service: service}, err
}

// payerOf follows gcsfs: a project is billed only on request, as Google bills it for any bucket once it is named.
func payerOf(options store.Options) (string, error) {
	payer := options["requester_pays"]
	if pays, err := strconv.ParseBool(payer); pays {
		if payer = cmp.Or(options["user_project"], options["project"]); payer == "" {
			return "", errors.New("the storage option requester_pays needs the project that pays: name it in user_project")
		}
	} else if err == nil {
		payer = ""
	}
	return cmp.Or(options["user_project"], payer), nil
}

// URL is gs://bucket/key.
func (s *Store) URL(key string) string { return "gs://" + s.bucket + "/" + key }

// Endpoint is the server's address.
func (s *Store) Endpoint() string { return s.endpoint.String() }

const objectFields = "name,size,generation,contentEncoding"

func stored(o *storage.Object) store.Info {
	return store.Info{Key: o.Name, Size: max(0, int64(o.Size)), Version: strconv.FormatInt(o.Generation, 10)}
}

func (s *Store) describe(ctx context.Context, key string) (*storage.Object, error) {
	if key == "" {
		return nil, fmt.Errorf("%w: it is a bucket, and a file is needed", store.ErrNotFound)
	}
	o, err := s.service.Objects.Get(s.bucket, key).Fields(objectFields).Context(ctx).Do()
	return o, remote.Outcome(o, err)
}

// Stat gives the generation as the version.
func (s *Store) Stat(ctx context.Context, key string) (store.Info, error) {
	o, err := s.describe(ctx, key)
	if err != nil {
		return store.Info{}, remote.Name(s, key, err)
	}
	info, err := s.info(ctx, o)
	return info, remote.Name(s, key, err)
}

// Read is one ranged GET, unless the object is stored gzip-encoded.
func (s *Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	body, info, encoded, err := s.readStored(ctx, key, r)
	if (encoded || errors.Is(err, store.ErrChanged)) && !formatsUnpack(key) {
		// A range of the inflated content may lie past the stored bytes, which looks like a change.
		if body != nil {
			body.Close()
		}
		body, info, err = s.readEncoded(ctx, key, r, err)
	}
	return body, info, remote.Name(s, key, err)
}

// readStored reads the bytes as they lie, and reports whether they are gzip-encoded.
func (s *Store) readStored(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, bool, error) {
	call := s.service.Objects.Get(s.bucket, key).Context(remote.Streamed(ctx))
	if r.Version != "" {
		generation, err := strconv.ParseUint(r.Version, 10, 63)
		if err != nil {
			return nil, store.Info{}, false, store.ErrChanged
		}
		call.IfGenerationMatch(int64(generation))
	}
	httpx.AskRange(call.Header(), store.Range{Offset: r.Offset, Length: r.Length})
	response, err := call.Download() //nolint:bodyclose // The caller closes it.
	if err != nil {
		return nil, store.Info{}, false, remote.Outcome(response, err)
	}
	generation := response.Header.Get("X-Goog-Generation")
	encoded := response.Header.Get("X-Goog-Stored-Content-Encoding") == "gzip" || response.Header.Get("Content-Encoding") == "gzip"
	body, size, err := httpx.Body(response, r, generation)
	return body, store.Info{Key: key, Size: size, Version: generation}, encoded, err
}

// List visits the objects page by page.
func (s *Store) List(ctx context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	return store.ListPages(ctx, s, prefix, recursive, visit)
}

// Page leaves out the parts of unfinished uploads.
func (s *Store) Page(ctx context.Context, prefix string, recursive bool, token string) ([]store.Info, string, error) {
	objects, next, err := s.page(ctx, prefix, recursive, token)
	if err != nil {
		return nil, "", remote.Name(s, prefix, err)
	}
	infos, err := s.infos(ctx, objects)
	return infos, next, err
}

func (s *Store) page(ctx context.Context, prefix string, recursive bool, token string) ([]*storage.Object, string, error) {
	call := s.service.Objects.List(s.bucket).Prefix(prefix).MaxResults(1000).Fields("nextPageToken,items(" + objectFields + ")")
	if !recursive {
		call.Delimiter("/")
	}
	if token != "" {
		call.PageToken(token)
	}
	page, err := call.Context(ctx).Do()
	if err = remote.Outcome(page, err); errors.Is(err, errNoObject) {
		return nil, "", fmt.Errorf("%w: there is no bucket %q at %s: check its name and the endpoint", store.ErrNotFound, s.bucket, s.endpoint)
	} else if err != nil {
		return nil, "", err
	}
	if token != "" && page.NextPageToken == token {
		return nil, "", remote.ErrEndless
	}
	for _, o := range page.Items {
		if !strings.HasPrefix(o.Name, prefix) {
			return nil, "", fmt.Errorf("%w: the server lists %q under this prefix: name the files with braces or a list", store.ErrUnsupported, o.Name)
		}
	}
	return page.Items, page.NextPageToken, nil
}
