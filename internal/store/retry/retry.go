// Package retry hides a store's passing faults: failed, slow and stalled requests, bodies that break off, and outages.
package retry

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"headrace/internal/store"
)

// Counters add up the traffic of any number of stores.
type Counters struct {
	// Requests includes Retries and Hedges. Bytes is what came from the stores, and CacheBytes what a cache served.
	Requests, Bytes, Retries, Hedges, CacheBytes atomic.Int64
}

// Wrap retries by the default policy. Counters may be nil.
func Wrap(inner store.Store, counters *Counters) store.Store {
	return defaultPolicy.Wrap(inner, counters)
}

// WrapLocal is Wrap for a file system.
func WrapLocal(inner store.Store) store.Store {
	policy := defaultPolicy
	policy.Local = true
	return policy.Wrap(inner, nil)
}

// Wrap retries requests that fail with a store.TransientError or stall, and bodies that break off. It hedges
// reads that lag, and fits the number of reads at once to the link. The result is also a store.Walker.
func (p Policy) Wrap(inner store.Store, counters *Counters) store.Store {
	if counters == nil {
		counters = new(Counters)
	}
	s := &retrying{inner: inner, policy: p, counters: counters}
	s.flow = newFlow(s)
	return s
}

type retrying struct {
	inner    store.Store
	policy   Policy
	counters *Counters
	answered atomic.Bool
	flow     *flow
	outage   outage
}

// slowLink is the bytes a second that are granted to a transfer which shows no progress.
const slowLink = 256 << 10

func (s *retrying) URL(key string) string { return s.inner.URL(key) }

func (s *retrying) Unwrap() store.Store { return s.inner }

func (s *retrying) Stat(ctx context.Context, key string) (info store.Info, err error) {
	err = s.do(ctx, key, 0, func(ctx context.Context) error {
		info, err = s.inner.Stat(ctx, key)
		return err
	})
	return info, err
}

func (s *retrying) Put(ctx context.Context, key string, data []byte) error {
	upload := time.Duration(len(data)/slowLink) * time.Second
	return s.do(ctx, key, upload, func(ctx context.Context) error { return s.inner.Put(ctx, key, data) })
}

func (s *retrying) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	b := &body{tries: tries{store: s, ctx: ctx, key: key}, rest: r, step: max(1, min(r.Length, stepBytes))}
	b.watched.parent, b.watched.object = ctx, key
	if err := s.flow.enter(ctx, &b.watched); err != nil {
		return nil, store.Info{}, err
	}
	if err := b.connect(); err != nil {
		b.finishOn(err)
		return nil, store.Info{}, err
	}
	return b, b.info, nil
}

// do runs a request that has no body to hand over. It may take extra time beyond a stall.
func (s *retrying) do(ctx context.Context, key string, extra time.Duration, request func(context.Context) error) error {
	t := tries{store: s, ctx: ctx, key: key}
	for {
		if err := t.begin(); err != nil {
			return err
		}
		w := newWatch(ctx, t.stall()+extra)
		err := request(w.ctx)
		stalled := w.end()
		if err == nil {
			s.answered.Store(true)
			t.progressed()
			return nil
		}
		if err = t.failed(err, stalled, noOffset); err != nil {
			return err
		}
	}
}
