package azure

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/require"

	"headrace/internal/store"
	"headrace/internal/store/remote"
	"headrace/internal/store/storetest"
)

func open(t *testing.T, address string, options store.Options) *Store {
	t.Helper()
	root, _, err := split(address)
	require.NoError(t, err)
	s, err := New(root, options)
	require.NoError(t, err)
	return s
}

// accountSAS allows reading and listing.
func accountSAS(a account, expiry time.Time) string {
	until := expiry.UTC().Format(time.RFC3339)
	mac := hmac.New(sha256.New, a.key)
	fmt.Fprintf(mac, "%s\nrl\nb\nco\n\n%s\n\n\n2019-12-12\n", a.name, until)
	return url.Values{
		"sv": {"2019-12-12"}, "sp": {"rl"}, "ss": {"b"}, "srt": {"co"}, "se": {until}, "sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

func TestAgainstAzurite(t *testing.T) {
	port := storetest.FreePort(t)
	storetest.StartServer(t, port, "azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--silent")
	storetest.IsolateAll(t)
	s := open(t, "az://container", store.Options{"connection_string": strings.Replace(emulator, ":10000/", ":"+port+"/", 1)})
	require.ErrorContains(t, s.List(t.Context(), "", true, nil), `there is no container "container"`)
	require.NoError(t, remote.Outcome(s.client.Create(t.Context(), nil)))

	storetest.Run(t, storetest.Subject{Store: s, Prefix: "data/"})
	storetest.RunUploads(t, storetest.UploadSubject{Store: s, Prefix: "up/", Unfinished: func() int {
		all, _, err := s.page(t.Context(), "up/", true, "", withUncommitted)
		require.NoError(t, err)
		committed, _, err := s.Page(t.Context(), "up/", true, "")
		require.NoError(t, err)
		return len(all) - len(committed)
	}})

	t.Run("pages", func(t *testing.T) {
		first, token, err := s.page(t.Context(), "data/listing/", true, "", container.ListBlobsHierarchyOptions{MaxResults: new(int32(3))})
		require.NoError(t, err)
		rest, end, err := s.Page(t.Context(), "data/listing/", true, token)
		require.NoError(t, err)
		require.Equal(t, []any{3, 1, ""}, []any{len(first), len(rest), end})
	})

	t.Run("logins", func(t *testing.T) {
		const key = "data/listing/val-0"
		read := func(address string, options store.Options) error {
			options["endpoint"] = s.Endpoint()
			data, _, err := storetest.ReadRange(t.Context(), open(t, address, options), key, store.Range{Length: 3})
			if err == nil {
				require.Equal(t, "val", string(data))
			}
			return err
		}
		sas, old := accountSAS(s.account, time.Now().Add(time.Hour)), accountSAS(s.account, time.Now().Add(-time.Hour))
		secret := base64.StdEncoding.EncodeToString(s.account.key)
		require.NoError(t, read("abfss://container@devstoreaccount1.dfs.core.windows.net/", store.Options{"account_key": secret}))
		require.NoError(t, read("az://container", store.Options{"sas_token": "?" + sas}))
		require.NoError(t, read("az://container/a?"+sas, store.Options{}))
		for want, err := range map[string]error{
			"SAS token may have expired": read("az://container/a?"+old, store.Options{}),
			"check the account key":      read("az://container@devstoreaccount1", store.Options{"account_key": "SECRETAA"}),
			"without credentials":        read("az://container", store.Options{}),
		} {
			require.ErrorIs(t, err, store.ErrDenied)
			require.ErrorContains(t, err, want)
			require.NotRegexp(t, "SECRET|sig=", err.Error())
		}
	})
}

// No request is made here.
func TestAccounts(t *testing.T) {
	storetest.IsolateAll(t)
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "DefaultEndpointsProtocol=https;AccountName=mine;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn")
	for _, c := range []struct {
		address       string
		options       store.Options
		endpoint, key string
	}{
		{"az://box/a", nil, "https://mine.blob.core.chinacloudapi.cn", "key"},
		{"az://box/a", store.Options{"anonymous": "true"}, "https://mine.blob.core.chinacloudapi.cn", ""},
		{"az://box@theirs/a", nil, "https://theirs.blob.core.windows.net", ""},
		{"abfs://box@theirs.dfs.core.usgovcloudapi.net", store.Options{"account_key": "b3du"}, "https://theirs.blob.core.usgovcloudapi.net", "own"},
		{"az://box@theirs", store.Options{"connection_string": "BlobEndpoint=https://mine.blob.core.windows.net"}, "https://theirs.blob.core.windows.net", ""},
		{"az://box", store.Options{"connection_string": "BlobEndpoint=https://a.test/;SharedAccessSignature=sv=1&sig=x"}, "https://a.test", ""},
	} {
		s := open(t, c.address, c.options)
		require.Equal(t, []string{c.endpoint, c.key}, []string{s.Endpoint(), string(s.account.key)}, c.address)
	}
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "")
	for want, options := range map[string]store.Options{
		"no Azure storage account":    {"connection_string": "SECRET"},
		"not base64":                  {"account_name": "a", "account_key": "SECRET!"},
		"SAS token is malformed":      {"account_name": "a", "sas_token": "SECRET"},
		"endpoint is malformed":       {"endpoint": "https://a.test/?sig=SECRET"},
		"part of a service principal": {"account_name": "a", "client_secret": "SECRET"},
	} {
		_, err := New("az://box", options)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
	_, err := New("abfss://box@a.dfs.example.test", nil)
	require.ErrorContains(t, err, "no host of Azure Storage")
}

// entra plays Entra ID, a managed identity's endpoint, and an account that takes only the newest token.
func entra(t *testing.T, issued *atomic.Int64) *httptest.Server {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch tenant := "https://" + r.Host + "/tenant"; {
		case strings.HasSuffix(r.URL.Path, "openid-configuration"):
			fmt.Fprintf(w, `{"token_endpoint":"%s/token","authorization_endpoint":"%[1]s/authorize","issuer":"%[1]s/v2.0"}`, tenant)
		case r.FormValue("client_secret") == "wrong-SECRET":
			http.Error(w, `{"error":"invalid_client","error_description":"AADSTS7000215: wrong-SECRET"}`, http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/token"):
			fmt.Fprintf(w, `{"access_token":"SECRET-%d","token_type":"Bearer","expires_in":3600}`, issued.Add(1))
		case r.Header.Get("Authorization") != fmt.Sprintf("Bearer SECRET-%d", issued.Load()):
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestEntraID(t *testing.T) {
	for _, way := range []string{"options", "variables", "workload", "managed", "az", "wrong secret"} {
		t.Run(way, func(t *testing.T) {
			storetest.IsolateAll(t)
			var issued atomic.Int64
			server, folder := entra(t, &issued), t.TempDir()
			options := store.Options{"endpoint": server.URL, "ca_bundle": storetest.Bundle(t, server), "authority_host": server.URL}
			set := func(pairs ...string) {
				for i := 0; i < len(pairs); i += 2 {
					t.Setenv(pairs[i], pairs[i+1])
				}
			}
			switch way {
			case "options", "wrong secret":
				options["tenant_id"], options["client_id"], options["client_secret"] = "tenant", "client", strings.Fields(way)[0]+"-SECRET"
			case "variables":
				set("AZURE_TENANT_ID", "tenant", "AZURE_CLIENT_ID", "client", "AZURE_CLIENT_SECRET", "SECRET")
			case "workload":
				require.NoError(t, os.WriteFile(folder+"/token", []byte("SECRET"), 0o600))
				set("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential", "AZURE_TENANT_ID", "tenant", "AZURE_CLIENT_ID", "client", "AZURE_FEDERATED_TOKEN_FILE", folder+"/token")
			case "managed":
				set("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential", "IDENTITY_ENDPOINT", server.URL+"/token", "IDENTITY_HEADER", "SECRET")
			case "az":
				issued.Store(1)
				script := "#!/bin/sh\necho '{\"accessToken\":\"SECRET-1\",\"expires_on\":4000000000}'\n"
				require.NoError(t, os.WriteFile(folder+"/az", []byte(script), 0o700))
				set("AZURE_TOKEN_CREDENTIALS", "AzureCLICredential", "PATH", folder)
			}
			s := open(t, "az://box", options)
			_, err := s.Stat(t.Context(), "a")
			if way == "wrong secret" {
				require.ErrorIs(t, err, store.ErrDenied)
				require.ErrorContains(t, err, "AADSTS7000215")
				require.NotContains(t, err.Error(), "SECRET")
				return
			}
			require.NoError(t, err)
			require.EqualValues(t, 1, issued.Load())
			// The library keeps a managed identity's token until it expires, and the stand-in for az has only one.
			if way != "managed" && way != "az" {
				issued.Add(1)
				_, err = s.Stat(t.Context(), "a")
				require.NoError(t, err)
				require.EqualValues(t, 3, issued.Load())
			}
		})
	}
}

func TestARangeIsReturnedWhileItArrives(t *testing.T) {
	storetest.IsolateAll(t)
	server := storetest.HalfAnswers(t, http.Header{"Etag": {`"1"`}})
	storetest.RequireFirstHalf(t, open(t, "az://box", store.Options{"endpoint": server.URL, "anonymous": "true"}))
}
