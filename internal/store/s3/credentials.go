package s3

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/sync/singleflight"

	"headrace/internal/store"
)

func loadConfig(ctx context.Context, o Options) (aws.Config, error) {
	settings := []func(*config.LoadOptions) error{
		config.WithLogger(logging.Nop{}),
		// The mode "auto" would ask the instance's metadata service, for settings that are not used here.
		config.WithDefaultsMode(aws.DefaultsModeLegacy),
		config.WithSharedConfigProfile(o.Profile),
		config.WithRegion(o.Region),
		config.WithDefaultRegion("us-east-1"),
	}
	if o.CredentialsFile != "" {
		settings = append(settings, config.WithSharedCredentialsFiles([]string{o.CredentialsFile}))
	}
	if o.ConfigFile != "" {
		settings = append(settings, config.WithSharedConfigFiles([]string{o.ConfigFile}))
	}
	switch {
	case o.Anonymous:
		settings = append(settings, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	case o.AccessKeyID != "":
		settings = append(settings, config.WithCredentialsProvider(
			credentials.NewStaticCredentialsProvider(o.AccessKeyID, o.SecretAccessKey, o.SessionToken)))
	}
	cfg, err := config.LoadDefaultConfig(ctx, settings...)
	if err != nil {
		return cfg, fmt.Errorf("cannot load the AWS settings (%w): check the profile, ~/.aws/config and the AWS_ variables", err)
	}
	return cfg, nil
}

const (
	// instanceWait is how long the first request waits for an instance role. Away from EC2 none ever comes.
	instanceWait = 500 * time.Millisecond
	// keysWait is how long a request waits for keys before it queues, which keeps it from counting as stalled.
	keysWait = time.Second
)

// login is the credential chain, or nothing where the chain is empty.
type login struct {
	provider atomic.Pointer[aws.CredentialsProvider]
	current  atomic.Pointer[aws.Credentials]
	flight   singleflight.Group
	options  Options
	// lastResort is set when nothing is configured, so that only an instance role is left.
	lastResort  bool
	probe       sync.Once
	secondProbe sync.Once
	anonymous   atomic.Bool
	worked      atomic.Bool
	// outOfHops means that the metadata service wants a token, and that none arrives.
	outOfHops atomic.Bool
}

func newLogin(cfg aws.Config, options Options) *login {
	l := &login{options: options}
	l.lastResort = !options.Anonymous && aws.IsCredentialsProvider(cfg.Credentials, (*ec2rolecreds.Provider)(nil))
	if l.lastResort {
		// In a container, the hop limit drops each token. The SDK's usual retries put off its fallback to IMDSv1 by seconds.
		client := imds.NewFromConfig(cfg, func(o *imds.Options) {
			o.DisableDefaultMaxBackoff = true
			o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.MaxBackoff = 2, 100*time.Millisecond })
		})
		cfg.Credentials = aws.NewCredentialsCache(ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = client }))
	}
	l.provider.Store(&cfg.Credentials)
	l.anonymous.Store(options.Anonymous || l.lastResort)
	return l
}

// get returns no keys for an anonymous request.
func (l *login) get(ctx context.Context) (aws.Credentials, error) {
	if l.lastResort {
		l.probe.Do(func() {
			select {
			case <-l.seekRole():
			case <-time.After(instanceWait):
			}
		})
	}
	if l.anonymous.Load() {
		return aws.Credentials{}, nil
	}
	if keys := l.current.Load(); keys != nil && !keys.Expired() {
		return *keys, nil
	}
	var outcome singleflight.Result
	select {
	case <-ctx.Done():
		return aws.Credentials{}, ctx.Err()
	case <-time.After(keysWait):
		return aws.Credentials{}, &store.TransientError{Err: errors.New("the AWS credentials have not come yet: check any credential_process or login"), Queued: true}
	case outcome = <-l.flight.DoChan("keys", l.retrieve):
	}
	switch {
	case outcome.Err == nil:
		return outcome.Val.(aws.Credentials), nil
	case l.worked.Load():
		return aws.Credentials{}, store.Transient(fmt.Errorf("cannot renew the AWS credentials (%s): log in again", cause(outcome.Err)))
	}
	return aws.Credentials{}, fmt.Errorf("%w: cannot get AWS credentials (%s): log in again, or set the storage option anonymous for a public bucket",
		store.ErrDenied, cause(outcome.Err))
}

// retrieve outlives the request that began it. The SDK has its own limits, such as a minute for a credential_process.
func (l *login) retrieve() (any, error) {
	keys, err := (*l.provider.Load()).Retrieve(context.Background())
	if err == nil {
		l.current.Store(&keys)
		l.worked.Store(true)
	}
	return keys, err
}

// seekRole ends anonymity whenever a role is found, however late.
func (l *login) seekRole() <-chan singleflight.Result {
	return l.flight.DoChan("role", func() (any, error) {
		_, err := l.retrieve()
		l.outOfHops.Store(err != nil && strings.Contains(err.Error(), "StatusCode: 401")) // the SDK does not wrap this answer
		l.anonymous.Store(err != nil)
		return nil, err
	})
}

// reconsider, after an anonymous request was denied, waits for the search for a role to end, and reports whether one came.
func (l *login) reconsider() bool {
	if l.lastResort && l.anonymous.Load() {
		l.secondProbe.Do(func() { <-l.seekRole() })
	}
	return !l.anonymous.Load()
}

// renew replaces credentials that the server calls expired, and reports whether there may be better ones.
func (l *login) renew(ctx context.Context, expired aws.Credentials) bool {
	defer l.current.Store(nil)
	if cache, ok := (*l.provider.Load()).(*aws.CredentialsCache); ok && expired.CanExpire {
		cache.Invalidate()
		return true
	}
	// Login tools write temporary keys into the credentials file, which the SDK reads only once.
	cfg, err := loadConfig(ctx, l.options)
	if err != nil || cfg.Credentials == nil || aws.IsCredentialsProvider(cfg.Credentials, (*ec2rolecreds.Provider)(nil)) {
		return false
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if err != nil || keys.AccessKeyID == expired.AccessKeyID && keys.SessionToken == expired.SessionToken {
		return false
	}
	l.provider.Store(&cfg.Credentials)
	return true
}
