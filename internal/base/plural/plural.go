// Package plural words counts for people.
package plural

import (
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Of gives "1 shard" and "1,280 shards".
func Of[N int | int64](count N, noun string) string {
	return humanize.Comma(int64(count)) + " " + english.PluralWord(int(count), noun, "")
}
