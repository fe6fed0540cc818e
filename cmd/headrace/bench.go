package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"headrace/internal/pipeline"
)

type benchResult struct {
	Samples           int64   `json:"samples"`
	Seconds           float64 `json:"seconds"`
	FirstBatchSeconds float64 `json:"first_batch_seconds"`
	SamplesPerSecond  float64 `json:"samples_per_second"`
	BytesPerSecond    float64 `json:"bytes_per_second"`
	pipeline.Stats
	// Bottleneck is "store" or "decode", and Advice the setting to change.
	Bottleneck string `json:"bottleneck"`
	Advice     string `json:"advice"`
}

func (r *benchResult) diagnose(shuffled bool) {
	const smallRead = 128 << 10
	switch r.Bottleneck = "store"; {
	case r.DecodeSeconds > r.StoreSeconds:
		r.Bottleneck, r.Advice = "decode", "give the job more cores, or decode to a smaller size"
	case r.Retries*20 > r.Requests:
		r.Advice = "many reads failed: run nearer to the store, or keep a copy with --cache"
	case shuffled && r.Requests > 100 && r.Bytes/r.Requests < smallRead:
		r.Advice = "the reads are small: raise --memory or --shuffle-block, or pack loose files"
	default:
		r.Advice = "raise --memory to read further ahead, keep a copy with --cache, or read fewer --columns"
	}
}

func init() { commands = append(commands, benchCommand) }

func benchCommand() *cobra.Command {
	var flags readFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "bench SOURCE...",
		Short: "Read one epoch as fast as possible, and report the speed",
		Args:  needSource,
		RunE: func(command *cobra.Command, sources []string) (err error) {
			var r benchResult
			start := time.Now()
			r.Stats, err = flags.read(command.Context(), sources, true, func(_ *pipeline.Run, _ pipeline.Batch, rows int) error {
				if r.Samples == 0 {
					r.FirstBatchSeconds = time.Since(start).Seconds()
				}
				r.Samples += int64(rows)
				return nil
			})
			if err != nil {
				return err
			}
			r.Seconds = time.Since(start).Seconds()
			r.SamplesPerSecond, r.BytesPerSecond = float64(r.Samples)/r.Seconds, float64(r.Bytes)/r.Seconds
			if r.diagnose(flags.loader.Order.Shuffle); asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(r)
			}
			_, err = fmt.Fprintf(command.OutOrStdout(),
				"samples      %s in %.2f s, opening included\nspeed        %s samples/s, %s/s\nfirst batch  %.2f s\nread         %s in %s requests, %d retried\n"+
					"waited       %.2f s for the store, %.2f s for decoding\nbottleneck   %s: %s\n",
				humanize.Comma(r.Samples), r.Seconds, humanize.Comma(int64(r.SamplesPerSecond)), humanize.Bytes(uint64(r.BytesPerSecond)),
				r.FirstBatchSeconds, humanize.Bytes(uint64(r.Bytes)), humanize.Comma(r.Requests), r.Retries,
				r.StoreSeconds, r.DecodeSeconds, r.Bottleneck, r.Advice)
			return err
		},
	}
	flags.register(command, 256)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
