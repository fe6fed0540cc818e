package retry

import (
	"fmt"
	"maps"
	"time"
)

// OutageOption is the storage option that sets Patience.
const OutageOption = "outage_timeout"

// Policy says how long to wait and to try.
type Policy struct {
	// Backoff bounds the first pause. The bound doubles with each failure, up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
	// Stall is how long a request may make no progress. It doubles with each stall, and grows on a slow store.
	Stall time.Duration
	// Patience is how long a request is tried without progress. FirstContact replaces it
	// until the store has answered once, so that a wrong address fails quickly.
	Patience, FirstContact time.Duration
	// Queue replaces both while a request is store.TransientError.Queued.
	Queue time.Duration
	// Local turns off hedging and the limit on reads at once: a file system's reads cannot be cancelled.
	Local bool
	// Notify, if set, hears of an outage while it lasts.
	Notify func(message string)
}

var defaultPolicy = Policy{
	Backoff: 20 * time.Millisecond, MaxBackoff: 5 * time.Second, Stall: 3 * time.Second,
	Patience: 10 * time.Minute, FirstContact: 3 * time.Second, Queue: 2 * time.Hour,
}

// PolicyOf returns the policy that storage options ask for, and the options that are left for the stores.
func PolicyOf(options map[string]string) (Policy, map[string]string, error) {
	p := defaultPolicy
	text, ok := options[OutageOption]
	if !ok {
		return p, options, nil
	}
	patience, err := time.ParseDuration(text)
	if err != nil {
		patience, err = time.ParseDuration(text + "s")
	}
	if err != nil || patience < 0 {
		return p, nil, fmt.Errorf(`the storage option %s is not a time: write seconds, or one like "30m" or "2h"`, OutageOption)
	}
	p.Patience, p.FirstContact, p.Queue = patience, patience, patience
	options = maps.Clone(options)
	delete(options, OutageOption)
	return p, options, nil
}
