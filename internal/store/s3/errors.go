package s3

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"headrace/internal/store"
	"headrace/internal/store/httpx"
)

// errNoSuchRange is a 416. For a range that the object once had, it means a change.
var errNoSuchRange = fmt.Errorf("%w: it is shorter than it was", store.ErrChanged)

// refusal is S3's error document.
type refusal struct {
	Code, Message, Region string
}

func readRefusal(response *http.Response) refusal {
	defer httpx.Discard(response)
	var r refusal
	// A proxy's page or an empty body leaves the status alone to go by.
	_ = xml.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&r)
	r.Region = cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), r.Region)
	return r
}

func (r refusal) expired() bool {
	return r.Code == "ExpiredToken" || r.Code == "TokenRefreshRequired"
}

// misdirected holds for the answers of a bucket in another region.
func (r refusal) misdirected(response *http.Response) bool {
	return response.StatusCode == http.StatusMovedPermanently || response.StatusCode == http.StatusTemporaryRedirect ||
		r.Code == "IllegalLocationConstraintException"
}

func (r refusal) wantsMD5() bool {
	return r.Code == "MissingContentMD5" || r.Code == "InvalidRequest" && strings.Contains(r.Message, "Content-MD5")
}

func (s *Store) explain(response *http.Response, r refusal, at *route, keys aws.Credentials) error {
	code, server := cmp.Or(r.Code, httpx.Status(response)), at.scheme+"://"+at.host
	switch r.Code {
	case "NoSuchBucket":
		return fmt.Errorf("%w: there is no bucket %q at %s: check its name and the endpoint", store.ErrNotFound, s.bucket, server)
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "InvalidSecurity":
		return fmt.Errorf("%w: %s rejects the credentials (%s): check the access key, the secret key and any session token, and that they belong to this endpoint",
			store.ErrDenied, server, code)
	case "ExpiredToken", "TokenRefreshRequired":
		return fmt.Errorf("%w: the credentials have expired: log in again, or use a profile or a role, which renew themselves", store.ErrDenied)
	case "RequestTimeTooSkewed":
		return fmt.Errorf("%w: this machine's clock is too far from that of %s: set the clock", store.ErrDenied, server)
	case "InvalidObjectState":
		return fmt.Errorf("%w: the object is archived: restore it first", store.ErrUnsupported)
	case "RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "IncompleteBody":
		return store.Transient(fmt.Errorf("%s answered %s", server, code))
	}
	if _, throttled := retry.DefaultThrottleErrorCodes[r.Code]; throttled {
		return store.TransientAfter(fmt.Errorf("%s answered %s", server, code), 0)
	}
	if r.misdirected(response) {
		return fmt.Errorf("%s says that the bucket is not in %s (%s): name its region in the storage option region", server, at.region, code)
	}
	if r.Message != "" {
		code += fmt.Sprintf(": %.300s", scrub(r.Message, keys))
	}
	switch response.StatusCode {
	case http.StatusNotFound:
		return fmt.Errorf("%w at %s: check the key", store.ErrNotFound, server)
	case http.StatusUnauthorized, http.StatusForbidden:
		if !keys.HasKeys() && s.login.outOfHops.Load() {
			return fmt.Errorf("%w by %s, as the instance's role is out of this container's reach: run `aws ec2 modify-instance-metadata-options "+
				"--instance-id ID --http-put-response-hop-limit 2`, or use the host's network", store.ErrDenied, server)
		} else if !keys.HasKeys() {
			return fmt.Errorf("%w by %s, to a request without credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, or the storage options access_key_id and secret_access_key",
				store.ErrDenied, server)
		}
		return fmt.Errorf("%w by %s (%s): check that the credentials allow %s, and whether the bucket needs the storage option requester_pays",
			store.ErrDenied, server, code, permission(response.Request))
	case http.StatusPreconditionFailed:
		return store.ErrChanged
	case http.StatusRequestedRangeNotSatisfiable:
		return errNoSuchRange
	}
	// MinIO asks for a minute whenever it is starting or has too many requests at once, which passes in moments.
	// AWS's own clients ignore the header too, and back off.
	response.Header.Del("Retry-After")
	return httpx.Retryable(response, fmt.Errorf("%s answered %s: check the endpoint, the region and the server", server, code))
}

func permission(request *http.Request) string {
	if request.Method == http.MethodPut {
		return "s3:PutObject"
	}
	return "s3:GetObject and s3:ListBucket"
}

// scrub removes credentials that a server repeats in its message.
func scrub(message string, keys aws.Credentials) string {
	for _, secret := range []string{keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "***")
		}
	}
	return message
}

// cause words a failure of the credential chain. That of a credential_process would quote the program's output.
func cause(err error) string {
	if errors.As(err, new(*processcreds.ProviderError)) {
		return "the profile's credential_process failed, or printed no valid credentials"
	}
	return err.Error()
}
