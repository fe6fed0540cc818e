package hf

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"headrace/internal/store"
)

// limit is one of the Hub's quotas. Once it is used up, no request goes out until it is reset.
type limit struct{ until atomic.Pointer[time.Time] }

var rateLimit = regexp.MustCompile(`\br=(\d+)\s*;\s*t=(\d{1,4})\b`)

func (l *limit) check() error {
	if until := l.until.Load(); until != nil && time.Now().Before(*until) {
		return limited(time.Until(*until))
	}
	return nil
}

// note returns how long the answer says to wait.
func (l *limit) note(response *http.Response) time.Duration {
	refused, text := response.StatusCode == http.StatusTooManyRequests, ""
	if m := rateLimit.FindStringSubmatch(response.Header.Get("Ratelimit")); m != nil && (refused || m[1] == "0") {
		text = m[2]
	} else if refused {
		text = response.Header.Get("Retry-After")
	}
	seconds, err := strconv.ParseUint(text, 10, 12)
	if err != nil {
		return 0
	}
	wait := time.Duration(seconds) * time.Second
	l.until.Store(new(time.Now().Add(wait)))
	return wait
}

func limited(wait time.Duration) error {
	err := fmt.Errorf("the Hub's rate limit is used up for %v: a token raises it, and fewer, larger files need less of it", wait.Round(time.Second))
	return &store.TransientError{Err: err, Busy: true, After: max(0, wait), Queued: wait > 0}
}

var minutesLeft = regexp.MustCompile(`in (?:about )?(\d{1,2}) minute`)

// commitsLimited asks again sooner than "about 1 hour", which is rounded.
func commitsLimited(message string) error {
	minutes := 10
	if m := minutesLeft.FindStringSubmatch(message); m != nil {
		minutes, _ = strconv.Atoi(m[1])
	}
	err := fmt.Errorf("the Hub's hourly limit of commits is used up (%s): larger shards need fewer", message)
	return &store.TransientError{Err: err, After: time.Duration(minutes) * time.Minute, Queued: true}
}
