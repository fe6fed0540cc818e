package pack

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"headrace/internal/base/plural"
	"headrace/internal/catalog/manifest"
	"headrace/internal/source"
)

// Summary describes the dataset after a pack.
type Summary struct {
	URL     string `json:"url"`
	Format  string `json:"format"`
	Version int    `json:"version"`
	Samples int64  `json:"samples"`
	Shards  int    `json:"shards"`
	Bytes   int64  `json:"bytes"`
	// Added counts the samples of this version, and Skipped the bad ones that it left out.
	Added   int64 `json:"added"`
	Skipped int64 `json:"skipped"`
	// Unchanged means that an earlier run had done all.
	Unchanged bool `json:"unchanged"`

	// options are the names of the storage options that reach it. Their values may be secret.
	options []string
}

func (s *Summary) String() string {
	text := fmt.Sprintf("%s in %s (%s)", plural.Of(s.Samples, "sample"), plural.Of(s.Shards, "shard"), humanize.Bytes(uint64(s.Bytes)))
	switch {
	case s.Unchanged:
		text = fmt.Sprintf("%s holds this pack already, and is unchanged: %s", s.URL, text)
	case s.Version > 1:
		text = fmt.Sprintf("appended %s to %s, which is now version %d: %s", plural.Of(s.Added, "sample"), s.URL, s.Version, text)
	default:
		text = fmt.Sprintf("packed %s into %s", text, s.URL)
	}
	if s.Skipped > 0 {
		text += ", without " + plural.Of(s.Skipped, "bad sample")
	}
	arguments := strconv.Quote(s.URL)
	if len(s.options) > 0 {
		arguments += fmt.Sprintf(`, storage_options={"%s": ...}`, strings.Join(s.options, `": ..., "`))
	}
	return fmt.Sprintf("%s\nread it with:\n    import headrace as hr; ds = hr.open(%s)", text, arguments)
}

func (j *Job) summarize(whole *manifest.Manifest) *Summary {
	s := &Summary{
		URL: j.destination.URL(""), Format: whole.Format, Version: len(whole.Versions), Shards: len(whole.Shards),
		Samples: whole.Latest().Samples, Added: whole.Latest().Samples, Unchanged: j.Done,
	}
	if !j.destination.isLocal() {
		s.options = source.OptionsFor(j.Options.Destination, j.Options.StorageOptions)
	}
	if s.Version > 1 {
		s.Added -= whole.Versions[s.Version-2].Samples
	}
	for _, shard := range whole.Shards {
		s.Bytes += shard.Size
	}
	return s
}
