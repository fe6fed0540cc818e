package kaggle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

const (
	datasets     = "datasets.DatasetApiService/"
	competitions = "competitions.CompetitionApiService/"
	loginRemedy  = "run `kaggle auth login`, or make a token in Kaggle's settings, and give it in KAGGLE_API_TOKEN, ~/.kaggle/access_token or the storage option token"
)

var errAbsent = fmt.Errorf("%w: check the name, the version and the path", store.ErrNotFound)

// call decodes the answer into answer or, if that is nil, returns the address that it redirects to.
func (s *Store) call(ctx context.Context, method string, fields map[string]any, answer any) (*url.URL, error) {
	to := remote.Address(s.endpoint, "/v1/"+method, nil)
	response, sent, err := s.login.Send(ctx, s.transport, func() *http.Request { //nolint:bodyclose // Discard or Decode closes it.
		request := remote.Request(ctx, http.MethodPost, to, remote.JSON(fields))
		request.Header.Set("Content-Type", "application/json")
		return request
	})
	if err != nil {
		return nil, err
	}
	if answer == nil && httpx.Redirects(response) {
		httpx.Discard(response)
		return remote.Refer(to, response.Header.Get("Location"))
	}
	// A refusal may come inside a 200.
	var refusal struct {
		Code    int
		Message string
		Error   struct{ Message string }
	}
	err = remote.Decode(response, func(text []byte, into any) error {
		_ = json.Unmarshal(text, &refusal) // most answers are no refusal
		return json.Unmarshal(text, into)
	}, answer)
	if refusal.Code >= 400 {
		response.StatusCode = refusal.Code
	}
	if response.StatusCode/100 != 2 {
		return nil, s.explain(response, remote.Quote(cmp.Or(refusal.Message, refusal.Error.Message), sent), sent != "")
	}
	return nil, err
}

func (s *Store) explain(response *http.Response, message string, loggedIn bool) error {
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return errAbsent
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return httpx.Retryable(response, errors.New(strings.TrimSuffix("Kaggle answered "+httpx.Status(response)+": "+message, ": ")))
	case !loggedIn:
		return fmt.Errorf("%w to a request without credentials: check the name, or %s", store.ErrDenied, loginRemedy)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%w: the credentials are wrong or have expired: %s", store.ErrDenied, loginRemedy)
	case s.bundle.owner == "":
		return fmt.Errorf("%w: check the name, and accept the rules at https://www.kaggle.com/competitions/%s/rules", store.ErrDenied, s.bundle.name)
	}
	return fmt.Errorf("%w: the dataset is private or does not exist: check its name", store.ErrDenied)
}

// subject returns the fields that name the bundle. The first use pins a dataset's latest version.
func (s *Store) subject(ctx context.Context) (map[string]any, error) {
	if s.bundle.owner == "" {
		return map[string]any{"competitionName": s.bundle.name}, nil
	}
	fields := func() map[string]any {
		return map[string]any{"ownerSlug": s.bundle.owner, "datasetSlug": s.bundle.name}
	}
	version, err := remote.Shared(ctx, &s.pinning, "", func(ctx context.Context) (int64, error) {
		if s.version.Load() == 0 {
			var dataset struct{ CurrentVersionNumber int64 }
			if _, err := s.call(ctx, datasets+"GetDataset", fields(), &dataset); err != nil {
				return 0, err
			}
			s.version.Store(dataset.CurrentVersionNumber)
		}
		return s.version.Load(), nil
	})
	pinned := fields()
	if version > 0 {
		pinned["datasetVersionNumber"] = version
	}
	return pinned, err
}

// locate returns the signed link to a file, or to the archive if file is empty.
func (s *Store) locate(ctx context.Context, file string) (*url.URL, error) {
	fields, err := s.subject(ctx)
	if err != nil {
		return nil, err
	}
	method := competitions + "DownloadDataFiles"
	if file != "" {
		fields["fileName"], method = file, competitions+"DownloadDataFile"
	}
	if s.bundle.owner != "" {
		method = datasets + "DownloadDataset"
	}
	return s.call(ctx, method, fields, nil)
}

// List visits the files page by page.
func (s *Store) List(ctx context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	return store.ListPages(ctx, s, prefix, recursive, visit)
}

// Page picks from a page of all files, as the API takes no prefix. It knows no versions.
func (s *Store) Page(ctx context.Context, prefix string, recursive bool, token string) (infos []store.Info, next string, err error) {
	if s.bundle.archive {
		return nil, "", remote.Name(s, "", fmt.Errorf("%w: an archive is one file", store.ErrUnsupported))
	}
	fields, err := s.subject(ctx)
	if err != nil {
		return nil, "", remote.Name(s, prefix, err)
	}
	method := datasets + "ListDatasetFiles"
	if s.bundle.owner == "" {
		method = competitions + "ListDataFiles"
	}
	if fields["pageSize"] = 200; token != "" {
		fields["pageToken"] = token
	}
	var page struct {
		Files, DatasetFiles []struct {
			Name       string
			TotalBytes json.Number
		}
		NextPageToken, ErrorMessage string
	}
	switch _, err = s.call(ctx, method, fields, &page); {
	case err != nil:
	case page.ErrorMessage != "":
		err = errors.New("the listing failed: " + remote.Quote(page.ErrorMessage))
	case token != "" && page.NextPageToken == token:
		err = remote.ErrEndless
	}
	for _, file := range slices.Concat(page.Files, page.DatasetFiles) {
		if rest, ok := strings.CutPrefix(file.Name, prefix); ok && (recursive || !strings.Contains(rest, "/")) {
			size, _ := file.TotalBytes.Int64() // that of an empty file is left out
			infos = append(infos, store.Info{Key: file.Name, Size: size})
		}
	}
	return infos, page.NextPageToken, remote.Name(s, prefix, err)
}
