package s3

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"headrace/internal/store"
)

const largestPage = 64 << 20

type listPage struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	IsTruncated           bool
	NextContinuationToken string
	EncodingType          string
	CommonPrefixes        []struct{ Prefix string }
	Contents              []struct {
		Key, ETag string
		Size      int64
	}
}

// List reads page after page.
func (s *Store) List(ctx context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	return store.ListPages(ctx, s, prefix, recursive, visit)
}

// Page is one ListObjectsV2 request.
func (s *Store) Page(ctx context.Context, prefix string, recursive bool, token string) ([]store.Info, string, error) {
	return s.objects(ctx, prefix, recursive, "", token)
}

// PageAfter implements store.RangePager.
func (s *Store) PageAfter(ctx context.Context, prefix, after, token string) ([]store.Info, string, error) {
	return s.objects(ctx, prefix, true, after, token)
}

func (s *Store) objects(ctx context.Context, prefix string, recursive bool, after, token string) ([]store.Info, string, error) {
	page, err := s.page(ctx, prefix, recursive, after, token)
	if err != nil {
		return nil, "", s.name(prefix, err)
	}
	infos := make([]store.Info, len(page.Contents))
	for i, entry := range page.Contents {
		if page.EncodingType == "url" {
			if entry.Key, err = url.QueryUnescape(entry.Key); err != nil {
				return nil, "", s.name(prefix, fmt.Errorf("the listing has a malformed key (%w): name the files with braces or a list", err))
			}
		}
		if !strings.HasPrefix(entry.Key, prefix) {
			return nil, "", s.name(prefix, fmt.Errorf("%w: the server lists %q under this prefix: name the files with braces or a list", store.ErrUnsupported, entry.Key))
		}
		infos[i] = store.Info{Key: entry.Key, Size: entry.Size, Version: version(entry.ETag)}
	}
	return infos, page.NextContinuationToken, nil
}

// FolderPage implements store.FolderPager.
func (s *Store) FolderPage(ctx context.Context, prefix, token string) (names []string, next string, err error) {
	page, err := s.page(ctx, prefix, false, "", token)
	if err != nil {
		return nil, "", s.name(prefix, err)
	}
	for _, folder := range page.CommonPrefixes {
		if plain, err := url.QueryUnescape(folder.Prefix); err == nil && page.EncodingType == "url" {
			folder.Prefix = plain
		}
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(folder.Prefix, prefix), "/"))
	}
	return names, page.NextContinuationToken, nil
}

func (s *Store) page(ctx context.Context, prefix string, recursive bool, after, token string) (*listPage, error) {
	query := url.Values{"list-type": {"2"}, "encoding-type": {"url"}, "prefix": {prefix}}
	if !recursive {
		query.Set("delimiter", "/")
	}
	if token != "" {
		query.Set("continuation-token", token)
	} else if after != "" {
		query.Set("start-after", after)
	}
	response, err := s.do(ctx, call{method: http.MethodGet, query: encodeQuery(query)})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, largestPage))
	if err != nil {
		return nil, store.Transient(fmt.Errorf("the listing broke off: %w", err))
	}
	var page listPage
	if err := xml.Unmarshal(text, &page); err != nil {
		return nil, fmt.Errorf("%s does not answer with an S3 listing (%w): check that the endpoint is the S3 API, and not a console", s.route.Load().host, err)
	}
	if !page.IsTruncated {
		page.NextContinuationToken = ""
	} else if page.NextContinuationToken == "" || page.NextContinuationToken == token {
		return nil, fmt.Errorf("%w: the server cuts the listing short and gives no way to go on: name the files with braces or a list", store.ErrUnsupported)
	}
	return &page, nil
}
