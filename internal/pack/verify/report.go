package verify

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"headrace/internal/base/plural"
)

// The kinds of finding, in the order of a report.
const (
	wrongChecksum = "wrong checksums"
	brokenShard   = "truncated or unreadable shards"
	badSample     = "bad samples"
	badMedia      = "damaged media files"
	splitSample   = "split samples"
	duplicateKey  = "duplicate keys"
	missingField  = "missing fields"
)

const mostExamples = 10

// Report is what Run found.
type Report struct {
	Format  string `json:"format"`
	Shards  int    `json:"shards"`
	Samples int64  `json:"samples"`
	Bytes   int64  `json:"bytes"`
	// Checksums counts the files that had one to compare with.
	Checksums int64      `json:"checksums"`
	Findings  []*finding `json:"findings"`

	mutex  sync.Mutex
	broken []string
}

type finding struct {
	Kind string `json:"kind"`
	// Damage is false for what the data's author may have meant.
	Damage   bool     `json:"damage"`
	Count    int64    `json:"count"`
	Examples []string `json:"examples"`
}

func (f *finding) add(example string) {
	if f.Count++; len(f.Examples) < mostExamples {
		f.Examples = append(f.Examples, example)
	}
}

func newReport() *Report {
	r := &Report{}
	for _, kind := range []string{wrongChecksum, brokenShard, badSample, badMedia, splitSample, duplicateKey, missingField} {
		r.Findings = append(r.Findings, &finding{Kind: kind, Damage: true})
	}
	return r
}

func (r *Report) of(kind string) *finding {
	return r.Findings[slices.IndexFunc(r.Findings, func(f *finding) bool { return f.Kind == kind })]
}

func (r *Report) count(counter *int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	*counter++
}

func (r *Report) add(kind, example string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.of(kind).add(example)
}

// addBroken counts a shard once, however many reads fail on it. Each message names its shard, whose URL may be unknown.
func (r *Report) addBroken(url, message string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if url == "" || !slices.ContainsFunc(r.broken, func(earlier string) bool { return strings.Contains(earlier, url) }) {
		r.broken = append(r.broken, url+" "+message)
		r.of(brokenShard).add(message)
	}
}

func (r *Report) set(kind string, found finding, damage bool) {
	found.Kind, found.Damage = kind, damage
	*r.of(kind) = found
}

func (r *Report) finish() *Report {
	r.Findings = slices.DeleteFunc(r.Findings, func(f *finding) bool { return f.Count == 0 })
	for _, f := range r.Findings {
		slices.Sort(f.Examples)
	}
	return r
}

// Damaged reports whether any finding is damage.
func (r *Report) Damaged() bool {
	return slices.ContainsFunc(r.Findings, func(f *finding) bool { return f.Damage })
}

func (r *Report) String() string {
	var out strings.Builder
	for _, f := range r.Findings {
		weight := "warning"
		if f.Damage {
			weight = "damage"
		}
		fmt.Fprintf(&out, "%s: %s: %s\n", weight, f.Kind, humanize.Comma(f.Count))
		for _, example := range f.Examples {
			fmt.Fprintf(&out, "    %s\n", example)
		}
	}
	fmt.Fprintf(&out, "read %s in %s (%s) as %s, and compared %s",
		plural.Of(r.Samples, "sample"), plural.Of(r.Shards, "shard"), humanize.Bytes(uint64(r.Bytes)), r.Format, plural.Of(r.Checksums, "checksum"))
	if !r.Damaged() {
		out.WriteString(": no damage")
	}
	return out.String()
}
