package kaggle

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
	"headrace/internal/store/remote"
)

// newLogin reads the files again when Kaggle refuses the credentials, as a notebook renews its token there.
func (s *Store) newLogin(options store.Options) (*remote.Login, error) {
	if (options["username"] == "") != (options["key"] == "") {
		return nil, errors.New("the storage options hold part of a Kaggle login: give both username and key")
	}
	return &remote.Login{Fetch: func(ctx context.Context, renewing bool) (remote.Credential, error) {
		switch {
		case options.Flag("anonymous"):
			return remote.Credential{}, nil
		case options["key"] != "":
			return basic(options["username"], options["key"]), nil
		}
		home, _ := os.UserHomeDir()
		variable := os.Getenv("KAGGLE_API_TOKEN") // a token, or the path of one
		token := cmp.Or(options["token"], fileText(os.Getenv("KAGGLE_API_V1_TOKEN")), fileText(variable), variable,
			fileText(filepath.Join(home, ".kaggle", "access_token")), fileText(filepath.Join(home, ".kaggle", "access_token.txt")))
		if token != "" {
			return remote.Bearer(strings.Join(strings.Fields(token), ""), time.Time{}), nil
		}
		if name, key := os.Getenv("KAGGLE_USERNAME"), os.Getenv("KAGGLE_KEY"); name != "" && key != "" {
			return basic(name, key), nil
		}
		if saved, err := savedKey(home); err != nil || saved.Header != "" {
			return saved, err
		}
		return s.savedLogin(ctx, filepath.Join(home, ".kaggle", "credentials.json"), renewing)
	}}, nil
}

// savedLogin uses what `kaggle auth login` wrote. Its refresh token outlasts a new access token, so the file is left alone.
func (s *Store) savedLogin(ctx context.Context, path string, renewing bool) (remote.Credential, error) {
	var saved struct {
		Refresh    string `json:"refresh_token"`
		Access     string `json:"access_token"`
		Expiration string `json:"access_token_expiration"`
	}
	if text := fileText(path); text != "" && json.Unmarshal([]byte(text), &saved) != nil {
		return remote.Credential{}, fmt.Errorf("%s is malformed: run `kaggle auth login`", path)
	} else if saved.Refresh == "" {
		return remote.Credential{}, nil
	}
	expiry, _ := time.Parse(time.RFC3339, saved.Expiration) // without one, the token counts as expired
	if saved.Access != "" && !renewing && time.Until(expiry) > time.Hour {
		return remote.Bearer(saved.Access, expiry), nil
	}
	request := remote.Request(ctx, http.MethodPost, remote.Address(s.endpoint, "/v1/users.AccountService/GenerateAccessToken", nil),
		remote.JSON(map[string]string{"refreshToken": saved.Refresh, "apiVersion": "API_VERSION_V1", "expirationDuration": "43200s"}))
	request.Header.Set("Content-Type", "application/json")
	response, err := httpx.Send(s.transport, request) //nolint:bodyclose // Decode closes it.
	if err != nil {
		return remote.Credential{}, err
	}
	var fresh struct {
		Token     string
		ExpiresIn int64
	}
	if remote.Decode(response, json.Unmarshal, &fresh) != nil || fresh.Token == "" {
		return remote.Credential{}, fmt.Errorf("the login in %s cannot be renewed (%s): run `kaggle auth login`", path, httpx.Status(response))
	}
	return remote.Bearer(fresh.Token, time.Now().Add(time.Duration(fresh.ExpiresIn)*time.Second)), nil
}

func savedKey(home string) (remote.Credential, error) {
	folders := []string{filepath.Join(home, ".kaggle"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "kaggle")}
	if named := os.Getenv("KAGGLE_CONFIG_DIR"); named != "" {
		folders = []string{named}
	}
	for _, folder := range folders {
		path := filepath.Join(folder, "kaggle.json")
		var saved struct{ Username, Key string }
		if text := fileText(path); text != "" && json.Unmarshal([]byte(text), &saved) != nil {
			return remote.Credential{}, fmt.Errorf("%s is malformed: download it again from Kaggle's settings", path)
		}
		if saved.Key != "" {
			return basic(saved.Username, saved.Key), nil
		}
	}
	return remote.Credential{}, nil
}

func basic(name, key string) remote.Credential {
	return remote.Credential{Header: "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+key))}
}

// fileText is empty if there is no such file.
func fileText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
