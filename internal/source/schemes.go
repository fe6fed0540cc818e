package source

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"headrace/internal/store"
	"headrace/internal/store/azure"
	"headrace/internal/store/gcs"
	"headrace/internal/store/hf"
	"headrace/internal/store/kaggle"
	"headrace/internal/store/s3"
	"headrace/internal/store/web"
)

// kinds are all the stores.
var kinds = []*store.Kind{&localKind, &web.Kind, &s3.Kind, &gcs.Kind, &azure.Kind, &hf.Kind, &kaggle.Kind, &dvcKind}

// dvcRemotes are the kinds with options of their own that a DVC file may lead to.
var dvcRemotes = []*store.Kind{&s3.Kind, &gcs.Kind, &azure.Kind}

var schemeName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*$`)

func schemeOf(address string) string {
	if name, _, ok := strings.Cut(address, "://"); ok && schemeName.MatchString(name) {
		return strings.ToLower(name)
	}
	return "file"
}

// kindOf returns nil for an unknown scheme.
func kindOf(address string) *store.Kind {
	if strings.HasPrefix(address, dvcAddress) {
		return &dvcKind
	}
	scheme := schemeOf(address)
	for _, kind := range kinds {
		if slices.Contains(kind.Schemes, scheme) {
			return kind
		}
	}
	return nil
}

func schemeNames() string {
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.Schemes...)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

var (
	// signedQuery tells a query string that holds a secret from a glob's question mark.
	signedQuery = regexp.MustCompile(`(?i)\?([^?]*&)?[a-z_-]*(sig|signature|token|credential|secret|password)=`)
	// In container@account, what comes before the @ is no login.
	containerAt = regexp.MustCompile(`^(?i:az|azure|abfss?|wasbs?)://[a-z0-9$-]{1,63}@[a-z0-9.-]+(/|\?|$)`)
)

// redact leaves the login and the query string out of an address.
func redact(address string) string {
	name := schemeOf(address)
	if name == "file" {
		return address
	}
	rest := address[len(name)+len("://"):]
	host := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		host = rest[:end]
	}
	_, port, _ := strings.Cut(host, ":")
	switch at := strings.LastIndexByte(host, '@'); {
	case containerAt.MatchString(address):
	case at >= 0:
		rest = rest[at+1:]
	case strings.Trim(port, "0123456789") != "" && !strings.HasPrefix(host, "["):
		// What follows the colon is no port, so it is a password that holds a slash or the like.
		rest = rest[strings.IndexByte(rest, '@')+1:]
	}
	if kind := kindOf(address); kind != nil && strings.Contains(kind.Wildcards, "?") {
		if query := signedQuery.FindStringIndex(rest); query != nil {
			rest = rest[:query[0]]
		}
	} else if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	return name + "://" + rest
}

var (
	// brokenLogin matches user:password@ and token@ after a scheme that is mistyped or missing.
	brokenLogin = regexp.MustCompile(`^(?i:file://)?([^/:@]*:[^:@][^@]*|[\s"'<(]*\w+(:|;/|:?//|:\\)[/\\]*[^/@]*)@`)
	// secondLogin matches one after a doubled scheme, and strayQuery a signature whose question mark is lost.
	secondLogin = regexp.MustCompile(`^\w+://+\w+:/+[^/]*@`)
	strayQuery  = regexp.MustCompile(`(?i)^[^?]*(&|%3F|%26)(x-amz-|x-goog-)?(sig|signature|credential|security-token|token)(=|%3D)`)
)

// refuseMistyped refuses a URL whose secret would pass for a part of its path, and so be shown in errors.
func refuseMistyped(address string) error {
	outer, inside, _ := strings.Cut(address, "::")
	mistyped := secondLogin.MatchString(address) || strayQuery.MatchString(address) || !strings.Contains(outer, "[") && signedQuery.MatchString(inside)
	if schemeOf(address) == "file" {
		first, _, _ := strings.Cut(outer, "/")
		mistyped = (mistyped || signedQuery.MatchString(address) || brokenLogin.MatchString(outer) && !exists(first)) && !existsLocally(outer)
	}
	if !mistyped || strings.HasPrefix(strings.TrimSpace(address), "pipe:") {
		return nil
	}
	return errors.New(`an address looks like a mistyped URL, and is not repeated here as it may hold a secret: write scheme://host/path, ` +
		`with any query string after a "?" and before any "::"`)
}
