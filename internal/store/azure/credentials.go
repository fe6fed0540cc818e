package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

const loginRemedy = "run `az login`, or give a connection string, an account key, a SAS token or a service principal"

// newLogin gives tokens of Entra ID, unless the account has a secret of its own.
func newLogin(a account, options store.Options, transport http.RoundTripper) (*remote.Login, error) {
	if options["client_secret"] != "" && (options["client_id"] == "" || options["tenant_id"] == "") {
		return nil, errors.New("the storage options hold part of a service principal: give tenant_id, client_id and client_secret")
	}
	// Azure takes no token over plain HTTP.
	needless := len(a.key) > 0 || a.sas != nil || options.Flag("anonymous") || a.endpoint.Scheme != "https"
	return &remote.Login{Fetch: func(ctx context.Context, renewing bool) (remote.Credential, error) {
		if needless {
			return remote.Credential{}, nil
		}
		// A new identity has no cached token, so one that the server refused is not given again.
		identity, err := newIdentity(options, transport)
		var token azcore.AccessToken
		if err == nil {
			token, err = identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		}
		if named := cmp.Or(options["client_id"], os.Getenv("AZURE_CLIENT_ID")) != ""; err != nil && (named || renewing) {
			return remote.Credential{}, fmt.Errorf("cannot get a token from Entra ID (%s): check the tenant, the client and its secret, or %s", cause(err), loginRemedy)
		}
		return remote.Bearer(token.Token, token.ExpiresOn), nil
	}}, nil
}

func newIdentity(options store.Options, transport http.RoundTripper) (azcore.TokenCredential, error) {
	client := azcore.ClientOptions{Transport: &http.Client{Transport: transport, Timeout: 30 * time.Second}}
	client.Cloud.ActiveDirectoryAuthorityHost = options["authority_host"]
	// Discovery would ask Microsoft's public cloud about a private one.
	private := cmp.Or(options["authority_host"], os.Getenv("AZURE_AUTHORITY_HOST")) != ""
	tenant, id := options["tenant_id"], options["client_id"]
	switch {
	case options["client_secret"] != "":
		return azidentity.NewClientSecretCredential(tenant, id, options["client_secret"],
			&azidentity.ClientSecretCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: private})
	case id != "" && os.Getenv("AZURE_FEDERATED_TOKEN_FILE") != "":
		return azidentity.NewWorkloadIdentityCredential(
			&azidentity.WorkloadIdentityCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: private, TenantID: tenant, ClientID: id})
	case id != "":
		return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: client, ID: azidentity.ClientID(id)})
	}
	return azidentity.NewDefaultAzureCredential(
		&azidentity.DefaultAzureCredentialOptions{ClientOptions: client, DisableInstanceDiscovery: private, TenantID: tenant})
}

var entraCode = regexp.MustCompile(`AADSTS\d+`)

// cause leaves out the issuer's whole answer, which the library's errors hold.
func cause(err error) string {
	first, _, _ := strings.Cut(err.Error(), "\n")
	return cmp.Or(entraCode.FindString(err.Error()), remote.Quote(first))
}
