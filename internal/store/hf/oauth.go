package hf

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"
	"gopkg.in/ini.v1"

	"headrace/internal/store/remote"
)

const (
	// loginClient is the public id under which `hf auth login` gets its tokens, and so the one that refreshes them.
	loginClient  = "26be6b09-91c5-47da-9861-d2d2bb7a7e36"
	refreshEarly = 5 * time.Minute
)

// saved is what `hf auth login` wrote: the token in use, and beside it stored_tokens, with a section for each.
type saved struct {
	token, refresh string
	expiry         time.Time
	all            *ini.File
	own            *ini.Section
}

func storedPath(tokenPath string) string {
	return filepath.Join(filepath.Dir(tokenPath), "stored_tokens")
}

func readSaved(path string) (login saved) {
	text, _ := os.ReadFile(path) // without the file, requests are anonymous
	login.token = clean(string(text))
	all, err := ini.LoadSources(ini.LoadOptions{IgnoreInlineComment: true}, storedPath(path))
	if err != nil || login.token == "" {
		return login
	}
	for _, section := range all.Sections() {
		fields := section.KeysHash()
		if seconds, err := strconv.ParseInt(fields["expires_at"], 10, 64); err == nil && fields["hf_token"] == login.token {
			login.refresh, login.expiry, login.all, login.own = fields["refresh_token"], time.Unix(seconds, 0), all, section
		}
	}
	return login
}

func (l saved) isDue() bool { return l.refresh != "" && time.Until(l.expiry) < refreshEarly }

// savedLogin refreshes a browser's login as huggingface_hub does: under its lock and into its files, as a refresh token may serve only once.
func (s *Store) savedLogin(ctx context.Context, path string) (remote.Credential, error) {
	login := readSaved(path)
	if login.isDue() {
		lock := flock.New(storedPath(path) + ".lock")
		defer lock.Close()
		_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
		if login = readSaved(path); err == nil && login.isDue() {
			err = s.refresh(ctx, path, &login)
		}
		if err != nil && time.Now().After(login.expiry) {
			return remote.Credential{}, fmt.Errorf("the Hub's token has expired, and cannot be refreshed (%v): %s", err, loginRemedy)
		}
	}
	return remote.Bearer(login.token, login.expiry), nil
}

func (s *Store) refresh(ctx context.Context, path string, login *saved) error {
	config := oauth2.Config{
		ClientID: cmp.Or(os.Getenv("HF_DEVICE_CODE_OAUTH_CLIENT_ID"), loginClient),
		Endpoint: oauth2.Endpoint{TokenURL: s.address("/oauth/token", nil).String(), AuthStyle: oauth2.AuthStyleInParams},
	}
	client := &http.Client{Transport: s.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	fresh, err := config.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, client), &oauth2.Token{RefreshToken: login.refresh}).Token()
	if refused := new(oauth2.RetrieveError); errors.As(err, &refused) { // its text is the whole answer
		return fmt.Errorf("HTTP %d %.40s", refused.Response.StatusCode, refused.ErrorCode)
	} else if err != nil {
		return err
	}
	login.token, login.expiry = fresh.AccessToken, fresh.Expiry
	login.own.Key("hf_token").SetValue(fresh.AccessToken)
	login.own.Key("refresh_token").SetValue(fresh.RefreshToken)
	if login.own.Key("expires_at").SetValue(strconv.FormatInt(fresh.Expiry.Unix(), 10)); fresh.Expiry.IsZero() {
		login.own.DeleteKey("expires_at")
	}
	var text bytes.Buffer
	_, _ = login.all.WriteTo(&text) // a buffer cannot fail
	return errors.Join(replace(storedPath(path), text.Bytes()), replace(path, []byte(fresh.AccessToken)))
}

// replace never shows other ranks half a file. The lock keeps the draft to one writer.
func replace(path string, text []byte) error {
	if err := os.WriteFile(path+".headrace", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".headrace", path)
}
