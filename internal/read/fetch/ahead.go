package fetch

import (
	"time"

	"headrace/internal/store/retry"
)

const (
	// Read-ahead is earned: it starts at firstAhead, and grows by a share of what was delivered, so that a run
	// which stops early wastes little. It stops at mostEarned, as each new page of memory costs a fault.
	firstAhead, aheadShare, mostEarned = 32 << 20, 16, 128 << 20
	mostReadsAhead                     = 4096
	// A fast trainer need not earn what it takes in so many round trips.
	tripsAhead = 8
	// That much hides usualLatency. A slower store gets more in proportion, but no more than
	// the trainer takes in roundTrips of them.
	usualLatency = 35 * time.Millisecond
	roundTrips   = 4
	// A read that fails or lags takes several round trips, during which the others must go on. So each earns more.
	faultAhead = 8 << 20
	// One core keeps up with this much under way at usualLatency. More only waits in the sockets' buffers, on
	// connections that are never warm, which takes a sixth more CPU for each byte.
	bytesPerCore, readsPerCore, leastReads = 56 << 20, 160, 32
)

// demand is what a batch adds to the read-ahead.
type demand struct{ bytes, reads int64 }

// readAhead decides how far the planner may be ahead of the trainer. The budget's lock guards it.
type readAhead struct {
	planned, underWay demand
	delivered         int64
	// latency is the quickest recent read: slower ones may only have waited for a core, which more reads would worsen.
	latency, quickest time.Duration
	reads             int
	// rate is the bytes delivered a second, up to since, when counted had been.
	rate    float64
	since   time.Time
	counted int64
}

// readsRemembered is how long one quick read, such as a cache's, counts.
const readsRemembered = 4096

func (a *readAhead) read(took time.Duration) {
	if a.reads == 0 || took < a.quickest {
		a.quickest = took
	}
	if a.latency == 0 || took < a.latency {
		a.latency = took
	}
	if a.reads++; a.reads == readsRemembered {
		if a.reads = 0; a.latency < usualLatency/4 {
			a.latency = a.quickest
		}
	}
}

func (a *readAhead) deliver(batch demand, now time.Time) {
	a.planned.bytes, a.planned.reads = a.planned.bytes-batch.bytes, a.planned.reads-batch.reads
	if a.delivered += batch.bytes; a.since.IsZero() {
		a.since = now.Add(-a.latency)
	}
	if passed := now.Sub(a.since); passed >= max(usualLatency, a.latency) {
		a.rate = max(float64(a.delivered-a.counted)/passed.Seconds(), a.rate/2)
		a.since, a.counted = now, a.delivered
	}
}

func (a *readAhead) slowness() float64 { return max(1, float64(a.latency)/float64(usualLatency)) }

func troubles(faults *retry.Counters) float64 {
	return float64(faults.Retries.Load() + faults.Hedges.Load())
}

// mayStart reports whether one more read at once could be of use. Faults add a little, for the reads that are stuck:
// with more, all reads queue for a core, and one that lags is told from them only late.
func (a *readAhead) mayStart(cores int, faults *retry.Counters) bool {
	shares := float64(cores) * a.slowness()
	shares += min(shares/4, troubles(faults)*faultAhead/bytesPerCore)
	return a.underWay.reads < leastReads ||
		float64(a.underWay.bytes) < shares*bytesPerCore && float64(a.underWay.reads) < shares*readsPerCore
}

func (a *readAhead) due(faults *retry.Counters) bool {
	earned := float64(firstAhead + min(mostEarned, a.delivered/aheadShare))
	slowness := a.slowness()
	inTrip := a.rate * a.latency.Seconds()
	limit := max(min(earned*slowness, earned+roundTrips*inTrip), tripsAhead*inTrip) + faultAhead*troubles(faults)
	return float64(a.planned.bytes) < limit && float64(a.planned.reads) < mostReadsAhead*slowness
}
