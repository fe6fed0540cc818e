package loader

import "headrace/internal/store/retry"

// Stats count what the datasets have read since they were opened, and what the runs have skipped.
type Stats struct {
	Bytes      int64 `json:"bytes_read"`
	CacheBytes int64 `json:"cache_bytes"`
	Requests   int64 `json:"requests"`
	Retries    int64 `json:"retries"`
	Hedges     int64 `json:"hedges"`
	Skipped    int64 `json:"skipped"`
	Damaged    int64 `json:"damaged_shards"`
}

// Stats returns the counts so far.
func (r *Run) Stats() Stats { return StatsOf(r) }

// StatsOf adds up runs. A source that several of them read counts once.
func StatsOf(runs ...*Run) (total Stats) {
	seen := map[*retry.Counters]bool{}
	for _, r := range runs {
		total.Skipped += r.skipped.Load()
		if counters := r.dataset.Source.Counters; !seen[counters] {
			seen[counters] = true
			total.Bytes += counters.Bytes.Load()
			total.CacheBytes += counters.CacheBytes.Load()
			total.Requests += counters.Requests.Load()
			total.Retries += counters.Retries.Load()
			total.Hedges += counters.Hedges.Load()
			total.Damaged += r.dataset.Root().DamagedShards.Load()
		}
	}
	return total
}
