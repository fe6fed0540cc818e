package store

import "time"

// TransientError marks a failed request that is worth another try.
type TransientError struct {
	Err error
	// Busy is set when the server is there, and asks for fewer requests.
	Busy bool
	// After is how long the server asked to be left alone, or zero.
	After time.Duration
	// Queued is set when the wait is known to end, as at a quota's reset. That is no outage.
	Queued bool
}

// Transient marks err as worth a retry.
func Transient(err error) error { return &TransientError{Err: err} }

func (e *TransientError) Error() string { return e.Err.Error() }
func (e *TransientError) Unwrap() error { return e.Err }

// TransientAfter marks err as a server's request for fewer requests, and for none during wait, which may be zero.
func TransientAfter(err error, wait time.Duration) error {
	return &TransientError{Err: err, Busy: true, After: max(0, wait)}
}
