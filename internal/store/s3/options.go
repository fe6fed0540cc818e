package s3

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"headrace/internal/store"
)

// Kind is s3://bucket/key.
var Kind = store.Kind{
	Schemes:   []string{"s3", "s3a"},
	Wildcards: "*?[",
	Options:   vocabulary,
	Split:     split,
	Open: func(ctx context.Context, bucket string, picked store.Options) (store.Store, error) {
		options, err := ParseOptions(picked)
		if err != nil {
			return nil, err
		}
		return New(ctx, bucket, options)
	},
}

// The other spellings are those of fsspec, boto3 and object_store.
var vocabulary = store.Vocabulary{
	Prefixes: []string{"aws_", "s3_"},
	Texts:    []string{"endpoint", "region", "profile", "ca_bundle", "access_key_id", "secret_access_key", "session_token", "credentials_file", "config_file"},
	Flags:    []string{"anonymous", "requester_pays", "path_style"},
	Spellings: map[string]string{
		"endpoint_url": "endpoint", "endpoint_override": "endpoint",
		"region_name": "region", "default_region": "region", "profile_name": "profile",
		"anon": "anonymous", "skip_signature": "anonymous",
		"key": "access_key_id", "access_key": "access_key_id",
		"secret": "secret_access_key", "secret_key": "secret_access_key",
		"token": "session_token", "force_path_style": "path_style", "request_payer": "requester_pays",
	},
}

// Options are the storage options. What they leave empty comes from the environment and the AWS config files.
type Options struct {
	Endpoint, Region, Profile, CABundle        string
	AccessKeyID, SecretAccessKey, SessionToken string
	CredentialsFile, ConfigFile                string
	Anonymous, RequesterPays                   bool
	// PathStyle, if nil, is true with a custom endpoint.
	PathStyle *bool
}

// ParseOptions reads storage options, and refuses unknown ones. Its errors repeat no value.
func ParseOptions(given map[string]string) (Options, error) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if name, _ := vocabulary.Name(key); name == "" {
			return Options{}, fmt.Errorf("unknown storage option %q: the options are %s", key, strings.Join(vocabulary.Names(), ", "))
		}
	}
	picked, err := vocabulary.Pick(given)
	o := Options{
		Endpoint: picked["endpoint"], Region: picked["region"], Profile: picked["profile"], CABundle: picked["ca_bundle"],
		AccessKeyID: picked["access_key_id"], SecretAccessKey: picked["secret_access_key"], SessionToken: picked["session_token"],
		CredentialsFile: picked["credentials_file"], ConfigFile: picked["config_file"],
		Anonymous: picked.Flag("anonymous"), RequesterPays: picked.Flag("requester_pays"),
	}
	if picked["path_style"] != "" {
		o.PathStyle = new(picked.Flag("path_style"))
	}
	switch {
	case (o.AccessKeyID == "") != (o.SecretAccessKey == ""), o.SessionToken != "" && o.AccessKeyID == "":
		return o, errors.New("the storage options hold part of a login: give both access_key_id and secret_access_key")
	case o.Anonymous && (o.AccessKeyID != "" || o.RequesterPays):
		return o, errors.New("the storage option anonymous rules out keys and requester_pays: leave one of them out")
	}
	return o, err
}

func split(address string) (bucket, key string, err error) {
	_, rest, _ := strings.Cut(address, "://")
	bucket, key, _ = strings.Cut(rest, "/")
	if name, password, ok := strings.Cut(bucket, ":"); name == "" || ok && strings.Contains(password+key, "@") {
		return "", "", errors.New("an S3 address has no valid bucket name: write s3://bucket/key, and give the keys as storage options")
	}
	return bucket, key, nil
}
