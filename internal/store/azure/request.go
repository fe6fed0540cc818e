package azure

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// plainRequest asks for a version of the API that emulators and private clouds know too, where the library asks for
// the newest. It also leaves out a listing's empty parameters, which servers sign in different ways.
type plainRequest struct{}

func (plainRequest) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	raw.Header["x-ms-version"] = []string{"2021-12-02"} //nolint:staticcheck // The library's spelling.
	pairs := slices.DeleteFunc(strings.Split(raw.URL.RawQuery, "&"), func(pair string) bool { return strings.HasSuffix(pair, "=") })
	raw.URL.RawQuery = strings.Join(pairs, "&")
	return request.Next()
}

func (s *Store) connect(options store.Options) error {
	transport, err := httpx.Transport(options["ca_bundle"])
	if err != nil {
		return err
	}
	login, err := newLogin(s.account, options, transport)
	if err != nil {
		return err
	}
	settings := &container.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport:       &remote.Carrier{Login: login, Transport: transport, Explain: s.explain},
		PerCallPolicies: []policy.Policy{plainRequest{}},
		Retry:           policy.RetryOptions{MaxRetries: -1},
		Telemetry:       policy.TelemetryOptions{Disabled: true},
	}}
	address := remote.Address(s.account.endpoint, "/"+remote.Escape(s.container), s.account.sas).String()
	if len(s.account.key) == 0 {
		s.client, err = container.NewClientWithNoCredential(address, settings)
		return err
	}
	key, err := container.NewSharedKeyCredential(s.account.name, base64.StdEncoding.EncodeToString(s.account.key))
	if err == nil {
		s.client, err = container.NewClientWithSharedKeyCredential(address, key, settings)
	}
	return err
}

func (s *Store) explain(response *http.Response, token string) error {
	httpx.Discard(response) // its text repeats signatures
	byToken := token != ""
	code := response.Header.Get("X-Ms-Error-Code")
	cause := strings.TrimSuffix(fmt.Sprintf("%s, %.60s", httpx.Status(response), code), ", ")
	anonymous := !byToken && len(s.account.key) == 0 && s.account.sas == nil
	switch status := response.StatusCode; {
	case code == "ContainerNotFound":
		return fmt.Errorf("%w: there is no container %q at %s: check its name and the account", store.ErrNotFound, s.container, s.account.endpoint)
	case code == "BlobArchived":
		return fmt.Errorf("%w: the blob is archived: move it to an online tier first", store.ErrUnsupported)
	case status == http.StatusNotFound && anonymous:
		return fmt.Errorf("%w: check the path or, if the container is private, %s", store.ErrNotFound, loginRemedy)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w: check the path", store.ErrNotFound)
	case status == http.StatusPreconditionFailed && response.Request.Method == http.MethodGet, status == http.StatusRequestedRangeNotSatisfiable:
		return store.ErrChanged
	case status != http.StatusUnauthorized && status != http.StatusForbidden && code != "PublicAccessNotPermitted":
		return httpx.Retryable(response, fmt.Errorf("the server answered %s: check the path and the account", cause))
	case anonymous:
		return fmt.Errorf("%w to a request without credentials (%s): %s", store.ErrDenied, cause, loginRemedy)
	case byToken:
		return fmt.Errorf("%w (%s): reading needs the role Storage Blob Data Reader, and writing Storage Blob Data Contributor", store.ErrDenied, cause)
	case s.account.sas != nil:
		return fmt.Errorf("%w (%s): the SAS token may have expired, or lack the right to read, list or write: make a new one", store.ErrDenied, cause)
	}
	return fmt.Errorf("%w (%s): check the account key, this machine's clock and the account's firewall", store.ErrDenied, cause)
}
