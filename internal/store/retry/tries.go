package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"headrace/internal/store"
)

const noOffset = -1

// tries counts the failures of one request since it last made progress.
type tries struct {
	store *retrying
	ctx   context.Context
	key   string

	since            time.Time
	failures, stalls int
	warned, queued   bool
}

func (t *tries) begin() error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	if t.failures == 0 {
		t.since = time.Now()
	}
	t.store.counters.Requests.Add(1)
	return nil
}

func (t *tries) progressed() {
	if t.failures, t.stalls = 0, 0; t.warned {
		t.reassure()
	}
}

func (t *tries) stall() time.Duration {
	return max(t.store.policy.Stall, 4*time.Duration(t.store.flow.latency.Load())) << min(t.stalls, 4)
}

// failed pauses and returns nil if the request should be tried again, and the final error if not.
func (t *tries) failed(err error, stalled bool, offset int64) error {
	s := t.store
	if t.ctx.Err() != nil {
		return t.ctx.Err()
	}
	var transient *store.TransientError
	var after time.Duration
	switch {
	case errors.Is(err, store.ErrUnsupported):
		// A store says this without asking its server.
		return err
	case permanent(err):
		s.answered.Store(true)
		t.progressed()
		return err
	case stalled:
		err = errors.New("the store sent nothing for too long: check its address, the network and its load")
		t.stalls++
	case !errors.As(err, &transient):
		return err
	default:
		after = max(0, transient.After)
		if transient.Busy {
			s.answered.Store(true)
		}
	}

	queued := transient != nil && transient.Queued
	if t.queued && !queued {
		t.since = time.Now()
	}
	t.failures, t.queued = t.failures+1, queued
	patience := s.policy.FirstContact
	if queued {
		patience = s.policy.Queue
	} else if s.answered.Load() {
		patience = s.policy.Patience
	}
	spent := time.Since(t.since)
	if spent >= patience && t.failures > 1 {
		return &exhausted{url: s.URL(t.key), offset: offset, tries: t.failures, spent: spent, last: err}
	}
	t.warn(spent, after, patience, err)
	// Requests that were told the same wait should not all come back at once.
	after += rand.N(min(after/8, time.Second) + 1)
	bound := min(s.policy.MaxBackoff, s.policy.Backoff<<min(t.failures-1, 20))
	pause := time.NewTimer(min(after+bound/2+rand.N(bound/2+1), max(0, patience-spent)))
	defer pause.Stop()
	select {
	case <-t.ctx.Done():
		return t.ctx.Err()
	case <-pause.C:
		s.counters.Retries.Add(1)
		return nil
	}
}

func permanent(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) ||
		errors.Is(err, store.ErrChanged) || errors.Is(err, store.ErrUnsupported)
}

// exhausted does not wrap the last failure, so that it is no longer transient.
type exhausted struct {
	url    string
	offset int64
	tries  int
	spent  time.Duration
	last   error
}

// GaveUp reports whether an error is an outage, which says nothing about the object.
func GaveUp(err error) bool { return errors.As(err, new(*exhausted)) }

func (e *exhausted) Error() string {
	where := ""
	if e.offset != noOffset {
		where = fmt.Sprintf(" at offset %d", e.offset)
	}
	return fmt.Sprintf("%s: gave up%s after %d tries in %v: %s", e.url, where, e.tries, e.spent.Round(100*time.Millisecond),
		strings.TrimPrefix(e.last.Error(), e.url+": "))
}

// watch cancels a request whose timer runs out.
type watch struct {
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

func newWatch(ctx context.Context, limit time.Duration) watch {
	ctx, cancel := context.WithCancel(ctx)
	return watch{ctx: ctx, cancel: cancel, timer: time.AfterFunc(limit, cancel)}
}

// end frees the request, and reports whether it had been cancelled.
func (w watch) end() bool {
	w.timer.Stop()
	stalled := w.ctx.Err() != nil
	w.cancel()
	return stalled
}
