package hf

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"headrace/internal/store"
)

// Kind is hf://datasets/owner/name[@revision]/path.
var Kind = store.Kind{
	Schemes:   []string{"hf"},
	Wildcards: "*?[",
	Options: store.Vocabulary{
		Prefixes:  []string{"hf_"},
		Texts:     []string{"endpoint", "ca_bundle", "token"},
		Flags:     []string{"anonymous", "private"},
		Spellings: map[string]string{"anon": "anonymous"},
	},
	Split: func(address string) (string, string, error) {
		repo, key, err := parse(address)
		return repo.root, key, err
	},
	Open: func(_ context.Context, root string, options store.Options) (store.Store, error) {
		return New(root, options)
	},
}

// repository is one revision of a dataset, a model or a Space.
type repository struct {
	// root is the address up to the path, as the user wrote it.
	root string
	// kind is "datasets", "models" or "spaces".
	kind, owner, name, revision string
}

// Two kinds of revision may keep their slashes. Any other spells them as %2F.
var addressParts = regexp.MustCompile(`(?s)^((?:(datasets|spaces|models)/)?(\w[\w.-]*)/(\w[\w.-]*)(?:@(refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?)(?:/(.*))?$`)

func parse(address string) (repo repository, key string, err error) {
	_, rest, _ := strings.Cut(address, "://")
	if strings.HasPrefix(rest, "buckets/") {
		return repo, "", fmt.Errorf("hf://buckets is %w: reach a bucket as s3://, with the Hub's S3 gateway as the endpoint", store.ErrUnsupported)
	}
	m := addressParts.FindStringSubmatch(rest)
	if m == nil || m[2] == "" && m[3] == "datasets" {
		return repo, "", errors.New("a Hugging Face address names no repository: write hf://datasets/owner/name[@revision]/path")
	}
	repo = repository{root: "hf://" + m[1], kind: m[2], owner: m[3], name: m[4], revision: "main"}
	if repo.kind == "" {
		repo.kind = "models"
	}
	if m[5] != "" {
		if repo.revision, err = url.PathUnescape(m[5]); err != nil || !plainPath(repo.revision) {
			return repo, "", errors.New("a Hugging Face address has a malformed revision: name a branch, a tag or a commit, with %2F for a slash")
		}
	}
	return repo, m[6], nil
}

// plainPath rules out the names that a server would fold into another route.
func plainPath(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return false
		}
	}
	return true
}

func (r repository) id() string  { return r.owner + "/" + r.name }
func (r repository) api() string { return "/api/" + r.kind + "/" + r.id() }

// site is the path of the repository's pages and files.
func (r repository) site() string {
	if r.kind == "models" {
		return "/" + r.id()
	}
	return "/" + r.kind + "/" + r.id()
}

var resolveURL = regexp.MustCompile(`^/((?:datasets/|spaces/)?\w[\w.-]*/\w[\w.-]*)/resolve/(refs/convert/[\w.-]+|refs/pr/\d+|[^/?#]+)/([^?#]+)(?:\?download=(?:true|1))?(::.*)?$`)

// FromURL spells the URL of a file on the Hub as hf://, so that it gets the token and one link. It returns others unchanged.
func FromURL(address string) string {
	for _, hub := range []string{"https://huggingface.co", "https://hf.co", strings.TrimRight(os.Getenv("HF_ENDPOINT"), "/")} {
		rest, onHub := strings.CutPrefix(address, hub)
		if !onHub || hub == "" {
			continue
		}
		if m := resolveURL.FindStringSubmatch(rest); m != nil {
			if path, err := url.PathUnescape(m[3]); err == nil {
				return "hf://" + m[1] + "@" + m[2] + "/" + path + m[4]
			}
		}
	}
	return address
}
