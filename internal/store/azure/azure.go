// Package azure reads and writes a container of Azure Blob Storage, with or without a hierarchical namespace.
package azure

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// Store is one container.
type Store struct {
	root, container string
	account         account
	client          *container.Client
}

// New takes a root such as az://container or az://container@account?SAS, and makes no request.
func New(root string, options store.Options) (*Store, error) {
	root, sas, _ := strings.Cut(root, "?")
	_, rest, _ := strings.Cut(root, "://")
	name, host, _ := strings.Cut(rest, "@")
	s := &Store{root: root, container: name}
	var err error
	if s.account, err = findAccount(host, sas, options); err != nil {
		return nil, remote.Name(s, "", err)
	}
	return s, s.connect(options)
}

// URL is the address as the user wrote it, without a SAS.
func (s *Store) URL(key string) string { return s.root + "/" + key }

// Endpoint is the account's address.
func (s *Store) Endpoint() string { return s.account.endpoint.String() }

var errFolder = fmt.Errorf("%w: it is a folder, and a file is needed", store.ErrNotFound)

// Stat gives the ETag as the version.
func (s *Store) Stat(ctx context.Context, key string) (store.Info, error) {
	if key == "" {
		return store.Info{}, remote.Name(s, key, errFolder)
	}
	var response *http.Response
	if err := remote.Outcome(s.client.NewBlobClient(key).GetProperties(policy.WithCaptureResponse(ctx, &response), nil)); err != nil {
		return store.Info{}, remote.Name(s, key, err)
	}
	if response.Header.Get("X-Ms-Meta-Hdi_isfolder") == "true" {
		return store.Info{}, remote.Name(s, key, errFolder)
	}
	return store.Info{Key: key, Size: max(0, response.ContentLength), Version: version(response.Header.Get("Etag"))}, nil
}

// Read is one ranged GET.
func (s *Store) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.Offset, Count: r.Length}}
	// Any other version comes from another store, and httpx.Body refuses the answer.
	if etag := azcore.ETag(r.Version); strings.HasPrefix(r.Version, `"`) {
		options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: &etag}}
	}
	var response *http.Response
	if err := remote.Outcome(s.client.NewBlobClient(key).DownloadStream(policy.WithCaptureResponse(remote.Streamed(ctx), &response), options)); err != nil {
		return nil, store.Info{}, remote.Name(s, key, err)
	}
	etag := version(response.Header.Get("Etag"))
	body, size, err := httpx.Body(response, r, etag)
	return body, store.Info{Key: key, Size: size, Version: etag}, remote.Name(s, key, err)
}

// version quotes an ETag, as headers do and listings do not.
func version(etag string) string {
	if etag == "" {
		return ""
	}
	return `"` + strings.Trim(etag, `"`) + `"`
}

// List visits the blobs page by page.
func (s *Store) List(ctx context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	return store.ListPages(ctx, s, prefix, recursive, visit)
}

// Page lists up to 5,000 blobs.
func (s *Store) Page(ctx context.Context, prefix string, recursive bool, token string) ([]store.Info, string, error) {
	infos, next, err := s.page(ctx, prefix, recursive, token, container.ListBlobsHierarchyOptions{})
	return infos, next, remote.Name(s, prefix, err)
}

func (s *Store) page(ctx context.Context, prefix string, recursive bool, token string, options container.ListBlobsHierarchyOptions) (infos []store.Info, next string, err error) {
	delimiter := "/"
	if options.Prefix, options.Marker = &prefix, &token; recursive {
		delimiter = ""
	}
	page, err := s.client.NewListBlobsHierarchyPager(delimiter, &options).NextPage(ctx)
	if err != nil || page.Segment == nil {
		return nil, "", cmp.Or(remote.Outcome(page, err), remote.ErrForeign)
	}
	for _, item := range page.Segment.BlobItems {
		key, about := value(item.Name), value(item.Properties)
		if !strings.HasPrefix(key, prefix) {
			return nil, "", fmt.Errorf("%w: the server lists %q under this prefix: name the files with braces or a list", store.ErrUnsupported, key)
		}
		if value(about.ResourceType) != "directory" {
			infos = append(infos, store.Info{Key: key, Size: value(about.ContentLength), Version: version(string(value(about.ETag)))})
		}
	}
	if next = value(page.NextMarker); token != "" && next == token {
		return nil, "", remote.ErrEndless
	}
	return infos, next, nil
}

// value is zero for what the server left out.
func value[T any](optional *T) T { return *cmp.Or(optional, new(T)) }
