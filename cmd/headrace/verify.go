package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"headrace/internal/base/progress"
	"headrace/internal/pack/verify"
)

func init() { commands = append(commands, verifyCommand) }

func verifyCommand() *cobra.Command {
	var flags sourceFlags
	var asJSON, strict bool
	command := &cobra.Command{
		Use:   "verify SOURCE...",
		Short: "Read everything, compare checksums, and report what would hurt training",
		Long: "Read every sample, and report wrong checksums, truncated shards, bad and split samples, damaged media files,\n" +
			"duplicate keys and missing fields. The exit status is 1 if there is damage.",
		Args: needSource,
		RunE: func(command *cobra.Command, sources []string) error {
			options, done := flags.options(sources)
			meter := progress.New("verifying", true, notify)
			report, err := verify.Run(command.Context(), options, meter.Set)
			done()
			if meter.Close(); err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(command.OutOrStdout()).Encode(report)
			} else {
				_, err = fmt.Fprintln(command.OutOrStdout(), report)
			}
			switch {
			case err == nil && report.Damaged():
				return errors.New("the data is damaged")
			case err == nil && strict && len(report.Findings) > 0:
				return errors.New("there are warnings, and --strict was given")
			}
			return err
		},
	}
	flags.register(command)
	command.Flags().StringVar(&flags.Index, "index", "", "true to build a missing index, false to leave the data uncounted, or an index's `URL`")
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	return command
}
