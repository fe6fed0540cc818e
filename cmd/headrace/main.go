// Command headrace inspects, indexes and reads datasets. It is also the engine behind the Python package.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"headrace/internal/base/explain"
	"headrace/internal/read/fetch"
	"headrace/internal/serve/bridge"
)

// version is also in pyproject.toml, and a test holds the two together.
const version = "0.1.0"

func main() {
	fetch.PrepareHeap()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process at once
	finishProfile := profile(os.Getenv("HEADRACE_CPU_PROFILE"))
	err := rootCommand().ExecuteContext(ctx)
	finishProfile()
	switch {
	case errors.Is(err, context.Canceled):
		os.Exit(130)
	case err != nil:
		notify(echoed.ReplaceAllString(explain.Text(err), "$1$2$3$4"))
		os.Exit(1)
	}
}

var notify = explain.Once(func(message string) { fmt.Fprintln(os.Stderr, "headrace:", message) })

// commands holds what the file of each command adds.
var commands []func() *cobra.Command

// echoed matches the parser's copy of an option that lacks its "=", or of a URL in a command's place. Either may hold a secret.
var echoed = regexp.MustCompile(`^(invalid argument) ".*"( for "--\w+-option")|^(unknown command) ".*[:?].*"( for )`)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "headrace",
		Short:   "Stream training data from where it lies",
		Long:    "Stream training data from where it lies.\n\nSOURCE is one or more files, folders, prefixes, globs or braces, as paths or as s3://, gs://, az://, hf://, kaggle:// or http(s):// URLs.",
		Version: version, SilenceUsage: true, SilenceErrors: true,
	}
	root.SetVersionTemplate(fmt.Sprintf("headrace (%s) version {{.Version}}\n", jpegDecoder()))
	for _, command := range commands {
		root.AddCommand(command())
	}
	root.AddCommand(&cobra.Command{
		Use: "engine", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			signal.Reset()
			return bridge.Serve(int(os.Stdin.Fd()))
		},
	})
	return root
}

func profile(path string) (finish func()) {
	if path == "" {
		return func() {}
	}
	file, err := os.Create(path)
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		notify("no CPU profile is written: " + err.Error())
	}
	return pprof.StopCPUProfile
}
