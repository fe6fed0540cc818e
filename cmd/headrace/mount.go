package main

import (
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"headrace/internal/catalog/dataset"
	"headrace/internal/serve/mount"
	"headrace/internal/source"
)

func init() { commands = append(commands, mountCommand) }

func mountCommand() *cobra.Command {
	var from sourceFlags
	options := mount.Options{Notify: notify}
	command := &cobra.Command{
		Use:   "mount SOURCE... DIRECTORY",
		Short: "Show a source as a read-only folder, until Ctrl-C or umount",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("name a SOURCE, and then an empty DIRECTORY to mount it on (see --help)")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			// Neither a closed terminal nor a closed pipe may leave a stale mount.
			ctx := command.Context()
			signal.Ignore(syscall.SIGPIPE)
			if !signal.Ignored(syscall.SIGHUP) {
				var stop func()
				ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
				defer stop()
			}
			last := len(args) - 1
			from.Sources, from.Notify = args[:last], notify
			return mount.Run(ctx, args[last], func() (*source.Listing, error) { return dataset.ListObjects(ctx, from.Options) }, options)
		},
	}
	from.registerStorage(command)
	from.registerCache(command)
	flags := command.Flags()
	flags.BoolVar(&options.Archives, "archives", false, "show .tar and .zip files as folders of their members")
	flags.Var((*sizeFlag)(&options.Memory), "memory", "the cap on the data held for all open files (default 1GiB)")
	flags.BoolVar(&options.PageCache, "page-cache", false, "let the kernel keep large files too, which slows their first read")
	flags.BoolVar(&options.AllowOther, "allow-other", false, "let all users of this machine read the mount")
	return command
}
