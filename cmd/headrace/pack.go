package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"headrace/internal/pack"
	"headrace/internal/read/fetch"
)

func init() { commands = append(commands, packCommand) }

func packCommand() *cobra.Command {
	var source sourceFlags
	var o pack.Options
	destinationOptions := pairsFlag{}
	command := &cobra.Command{
		Use:   "pack SOURCE... DESTINATION",
		Short: "Write a dataset as WebDataset tar or Parquet shards, with their index and checksums",
		Long: "Stream the samples of SOURCE into shards in a folder, a bucket or on the Hub, with no local copy.\n" +
			"After an interruption, the same command goes on where it stopped. Readers see nothing until all is written.",
		Example: "  headrace pack images/ s3://bucket/images --shuffle\n" +
			"  headrace pack 'scans.zip::train' s3://bucket/scans --sample folder --labels train.csv --compress",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a SOURCE and a DESTINATION (see --help)")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			o.Destination, o.Notify = args[len(args)-1], notify
			o.StorageOptions, o.SourceOptions, source.Others = destinationOptions, source.StorageOptions, []string{o.Labels}
			if len(destinationOptions) == 0 {
				o.StorageOptions, source.Others = source.StorageOptions, append(source.Others, o.Destination, o.Scratch)
			}
			if err := o.Settle(); err != nil {
				return err
			}
			source.EachFile = slices.ContainsFunc([]string{"sample", "labels", "include", "exclude"}, command.Flags().Changed)
			d, err := source.open(command.Context(), args[:len(args)-1])
			if err != nil {
				return err
			}
			fetch.ManageHeap()
			summary, err := pack.Run(command.Context(), d, o)
			if err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), summary)
			}
			return err
		},
	}
	source.registerReading(command)
	flags := command.Flags()
	flags.Lookup("format").Usage = "the source's format, if it should not be detected"
	flags.Lookup("on-error").Usage = "raise, or skip to leave bad samples out"
	flags.StringVar(&o.Format, "output-format", pack.Tar, "webdataset or parquet")
	flags.Var((*sizeFlag)(&o.ShardSize), "shard-size", "the size to aim each shard at (default 256MB)")
	flags.BoolVar(&o.Shuffle, "shuffle", false, "shuffle all samples uniformly")
	flags.Int64Var(&o.Seed, "seed", 0, "the shuffle's seed")
	flags.BoolVar(&o.Compress, "compress", false, "use zstd, without loss, on each column that gains from it")
	flags.StringArrayVar(&o.Include, "include", nil, "pack only the keys that match a `GLOB` (repeatable)")
	flags.StringArrayVar(&o.Exclude, "exclude", nil, "leave out the keys that match a `GLOB` (repeatable)")
	flags.StringVar(&o.Sample, "sample", "file", "what one sample of loose or zipped files is: a file, the files of one stem, or a folder")
	flags.StringVar(&o.Labels, "labels", "", "join the columns of this `TABLE`, such as a CSV, to the samples")
	flags.StringVar(&o.LabelsOn, "labels-on", "", "the table's `COLUMN` of ids (default the first)")
	flags.StringVar(&o.LabelsMatch, "labels-match", "", "the `PART` of a key that the ids name, if it should not be detected: path, name, parent, parent2...")
	flags.StringVar(&o.Unlabelled, "unlabelled", "keep", "keep, drop or error, for a sample that the table lacks")
	flags.BoolVar(&o.Append, "append", false, "add the shards to packed data, as its next version")
	flags.BoolVar(&o.Overwrite, "overwrite", false, "replace an earlier pack or, with --append, only an unfinished append")
	flags.BoolVar(&o.NoSync, "no-sync", false, "do not wait for a local disk: faster, but a power cut soon after may damage the shards")
	flags.StringVar(&o.Scratch, "scratch", "", "the `URL` of a folder for the first pass of a shuffle that needs two")
	flags.Var(destinationOptions, "destination-option", "a storage option of the destination, if it should not take the source's (repeatable)")
	return command
}
