package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"headrace/internal/store"
	"headrace/internal/store/hf"
	"headrace/internal/store/retry"
)

// Source is what the user named, before any listing.
type Source struct {
	// Label names the source for people. It holds no secret.
	Label string
	// Counters add up the requests to all the source's stores.
	Counters *retry.Counters
	// Local reports that all of it lies on a disk or a NAS.
	Local bool
	// Endpoint tells one server or account from another that has the same bucket names. It is empty for AWS.
	Endpoint string
	// Schemes stand for its stores in the Others of an Access that shares its options.
	Schemes []string

	stores *sites
	terms  []term
	inside string
	// literal is the only spec, if it is remote and has pattern characters, read as a plain name.
	literal *term
}

// term is one name or glob, after braces are expanded.
type term struct {
	site *site
	key  string
	// fixed is how much of key comes before the first wildcard.
	fixed int
}

func (t term) isGlob() bool   { return t.fixed < len(t.key) }
func (t term) isFolder() bool { return !t.isGlob() && t.key == asPrefix(t.key) }
func (t term) url() string    { return t.site.store.URL(t.key) }

// Parse is Access.Parse, with retries alone around the stores.
func Parse(ctx context.Context, specs []string, options map[string]string) (*Source, error) {
	return Access{Options: options}.Parse(ctx, specs)
}

// Parse reads files, folders, prefixes, globs and braces. It makes no request.
func (a Access) Parse(ctx context.Context, specs []string) (*Source, error) {
	if len(specs) == 0 {
		return nil, errors.New("the list of sources is empty: name a file, a folder or a URL")
	}
	stores, err := newSites(a, specs)
	if err != nil {
		return nil, err
	}
	s := &Source{Counters: stores.counters, Local: true, Schemes: schemesOf(specs), stores: stores}
	for i, spec := range specs {
		label, addresses, inside, err := stores.interpret(ctx, spec)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			s.Label, s.inside = label, inside
		} else if inside != s.inside {
			return nil, fmt.Errorf("%s: every source of a list needs the same text after \"::\": open them one by one, and mix them", label)
		}
		for _, address := range addresses {
			if err := s.add(ctx, stores, address, len(specs)*len(addresses) == 1); err != nil {
				return nil, err
			}
		}
	}
	if len(specs) > 1 {
		s.Label += fmt.Sprintf(" and %d more", len(specs)-1)
	}
	s.Endpoint = stores.endpoint(s.terms[0].site)
	return s, nil
}

// interpret returns a source's name for people, the addresses that it stands for, and its path inside an archive.
func (s *sites) interpret(ctx context.Context, spec string) (label string, addresses []string, inside string, err error) {
	if err := refuseMistyped(spec); err != nil {
		return "", nil, "", err
	}
	if spec = hf.FromURL(spec); isDVC(spec) {
		addresses, inside, err = s.splitDVC(ctx, spec)
		return redact(spec), addresses, inside, err
	}
	outer, inside, err := splitInside(spec)
	label = redact(outer) + insideSuffix(inside)
	if kind := kindOf(spec); err == nil && kind != nil && kind.Rewrite != nil && !signedQuery.MatchString(spec) {
		outer, inside, err = splitInside(kind.Rewrite(spec))
	}
	return label, []string{outer}, inside, err
}

func (s *Source) add(ctx context.Context, stores *sites, spec string, only bool) error {
	addresses := []string{spec}
	if strings.Contains(spec, "{") && !existsLocally(spec) {
		var err error
		if addresses, err = expandBraces(spec, mostNames-len(s.terms)); err != nil {
			return fmt.Errorf("%s: %w", redact(spec), err)
		}
	}
	for _, address := range addresses {
		at, key, err := stores.locate(ctx, address)
		if err != nil {
			return err
		}
		s.terms = append(s.terms, newTerm(at, key))
		s.Local = s.Local && at.local
	}
	first := &s.terms[0]
	switch {
	case !only:
	case first.site.local:
		if stat, err := os.Stat(first.key); err == nil && stat.IsDir() && len(s.terms) == 1 {
			*first = plainTerm(first.site, asPrefix(first.key))
		}
	case first.isGlob() || addresses[0] != spec:
		// Braces in a host or a bucket have no literal reading.
		if root, key, err := first.site.kind.Split(spec); err == nil && root == first.site.root {
			s.literal = new(plainTerm(first.site, key))
		}
	}
	return nil
}

func plainTerm(at *site, key string) term { return term{site: at, key: key, fixed: len(key)} }

func newTerm(at *site, key string) term {
	for from := 0; ; {
		i := strings.IndexAny(key[from:], at.kind.Wildcards)
		if i < 0 {
			return plainTerm(at, key)
		}
		t := term{site: at, key: key, fixed: from + i}
		segment, _, _ := strings.Cut(key[t.fixed:], "/")
		from = t.fixed + len(segment)
		if at.local && exists(key[:from]) {
			continue
		}
		if !doublestar.ValidatePattern(t.pattern()) {
			// An unclosed bracket can only be part of a name.
			return plainTerm(at, key)
		}
		return t
	}
}

func existsLocally(spec string) bool {
	if schemeOf(spec) != "file" {
		return false
	}
	_, key, err := splitPath(spec)
	return err == nil && exists(key)
}

// splitInside cuts "archive::path" in two, and refuses the spellings of other loaders that mean something else.
func splitInside(spec string) (outer, inside string, err error) {
	if strings.HasPrefix(strings.TrimSpace(spec), "pipe:") {
		return "", "", fmt.Errorf("pipe: sources are %w, because they run a command: name the URL that the command reads, such as s3://bucket/shard-{000..099}.tar",
			store.ErrUnsupported)
	}
	from := 0
	if schemeOf(spec) != "file" {
		// Pass over the host, which may be an IPv6 address.
		from = strings.Index(spec, "://") + len("://")
		from += max(0, strings.IndexByte(spec[from:], '/'))
		if !strings.HasPrefix(spec[from:], "/") {
			return spec, "", nil
		}
	}
	cut := strings.Index(spec[from:], "::")
	if cut < 0 || existsLocally(spec) {
		return spec, "", nil
	}
	outer, inside = spec[:from+cut], spec[from+cut+len("::"):]
	if strings.Contains(inside, "://") || strings.Contains(inside, "::") || strings.HasPrefix(inside, "pipe:") || isTar(redact(outer)) && isTar(inside) {
		return "", "", fmt.Errorf("%s: joining sources with \"::\" is %w: give them as a list, or with braces ({a,b}.tar); \"::\" names a path inside an archive",
			redact(outer), store.ErrUnsupported)
	}
	return outer, inside, nil
}

func isTar(name string) bool {
	name = strings.ToLower(name)
	extension := path.Ext(name)
	return extension == ".tar" || extension == ".tgz" || path.Ext(strings.TrimSuffix(name, extension)) == ".tar"
}

func insideSuffix(inside string) string {
	if inside == "" {
		return ""
	}
	return "::" + inside
}
