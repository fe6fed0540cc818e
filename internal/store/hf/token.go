package hf

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

// newLogin reads the token's file again when the Hub refuses the token, so a new `hf auth login` reaches a running job.
func (s *Store) newLogin(options store.Options) *remote.Login {
	given := options["token"]
	// In huggingface_hub, token=False means none, and token=True the usual one.
	anonymous := options.Flag("anonymous") || given == "false"
	if given == "true" {
		given = ""
	}
	return &remote.Login{Fetch: func(ctx context.Context, _ bool) (remote.Credential, error) {
		if anonymous {
			return remote.Credential{}, nil
		}
		if token := cmp.Or(given, os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")); token != "" {
			return remote.Bearer(clean(token), time.Time{}), nil
		}
		return s.savedLogin(ctx, tokenPath())
	}}
}

func clean(token string) string { return strings.Join(strings.Fields(token), "") }

func tokenPath() string {
	home, _ := os.UserHomeDir()
	folder := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "huggingface"))
	path := cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(folder, "token"))
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(home, rest)
	}
	return path
}
