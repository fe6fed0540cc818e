package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"headrace/internal/base/progress"
	"headrace/internal/catalog/dataset"
	"headrace/internal/store/cache"
)

func init() { commands = append(commands, cacheCommand) }

func cacheCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "cache", Short: "Show, warm or clear a disk cache", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(cacheShowCommand(), cacheWarmCommand(), cacheClearCommand())
	return command
}

// cacheFolderCommand takes the folder as its argument, or as --cache like the commands that read.
func cacheFolderCommand(use, short string, run func(out io.Writer, dir string) error) *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use: use + " DIR", Short: short,
		RunE: func(command *cobra.Command, dirs []string) error {
			if dir != "" {
				dirs = append(dirs, dir)
			}
			if len(dirs) != 1 {
				return errors.New("name the cache's folder, once: as DIR, or with --cache")
			}
			return run(command.OutOrStdout(), dirs[0])
		},
	}
	command.Flags().StringVar(&dir, "cache", "", "the cache's `DIR`, if it is not the argument")
	return command
}

func inBytes(n int64) string { return humanize.Bytes(uint64(n)) }

func cacheShowCommand() *cobra.Command {
	var asJSON bool
	command := cacheFolderCommand("show", "Show a cache's cap, its size on disk and its datasets", func(out io.Writer, dir string) error {
		usage, err := cache.Show(dir)
		if err != nil {
			return err
		}
		if asJSON {
			return json.NewEncoder(out).Encode(usage)
		}
		lines := []string{fmt.Sprintf("%s holds %s, of at most %s", dir, inBytes(usage.Bytes), inBytes(usage.Cap))}
		if usage.Cap == 0 {
			lines[0] = dir + " holds no cache"
		}
		for _, share := range usage.Datasets {
			used := "used " + humanize.Time(share.Used)
			if share.Open {
				used = "in use"
			}
			lines = append(lines, fmt.Sprintf("%8s  %s (%s)", inBytes(share.Bytes), share.Source, used))
		}
		_, err = fmt.Fprintln(out, strings.Join(lines, "\n"))
		return err
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func cacheClearCommand() *cobra.Command {
	return cacheFolderCommand("clear", "Empty a cache, and leave all other files alone", func(out io.Writer, dir string) error {
		freed, err := cache.Clear(dir)
		if err == nil {
			_, err = fmt.Fprintf(out, "freed %s in %s\n", inBytes(freed), dir)
		}
		return err
	})
}

func cacheWarmCommand() *cobra.Command {
	var flags sourceFlags
	command := &cobra.Command{
		Use:   "warm SOURCE... --cache DIR --cache-size SIZE",
		Short: "Copy a dataset into a cache, as far as it fits",
		Long:  "Copy a dataset into a cache, as far as it fits, in large reads.\nAn interrupted run goes on where it stopped, and jobs may use the cache meanwhile.",
		Args:  needSource,
		RunE: func(command *cobra.Command, sources []string) error {
			if flags.Cache.Dir == "" {
				return errors.New("name the cache: --cache DIR --cache-size SIZE")
			}
			options, _ := flags.options(sources)
			meter := progress.New("warming", true, notify)
			options.Progress = meter.Set
			done, total, err := dataset.Warm(command.Context(), options)
			if meter.Close(); err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "cached %s of %s in %s\n", inBytes(done), inBytes(total), flags.Cache.Dir)
			return err
		},
	}
	flags.register(command)
	flags.registerCache(command)
	command.Flags().StringVar(&flags.Index, "index", "", "the `URL` of the index that jobs will name")
	return command
}
