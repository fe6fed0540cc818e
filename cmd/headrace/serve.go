package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"headrace/internal/pipeline/description"
	"headrace/internal/read/fetch"
	"headrace/internal/serve/flight"
)

func init() { commands = append(commands, serveCommand) }

func serveCommand() *cobra.Command {
	var source viewFlags
	var tokenFile string
	settings, named := flight.Settings{Notify: notify}, pairsFlag{}
	command := &cobra.Command{
		Use:   "serve SOURCE...",
		Short: "Serve each rank's shuffled, decoded batches over Arrow Flight",
		RunE: func(command *cobra.Command, args []string) (err error) {
			sources := map[string][]string{}
			for name, spec := range named {
				sources[name] = []string{spec}
			}
			if len(args) > 0 && sources["default"] != nil {
				return errors.New(`SOURCE is served as "default": give --dataset another name`)
			} else if len(args) > 0 {
				sources["default"] = args
			} else if len(sources) == 0 {
				return needSource(command, args)
			}
			if settings.Token, err = readToken(tokenFile); err != nil {
				return err
			}
			settings.Memory = cmp.Or(settings.Memory, fetch.DefaultMemory)
			server, err := flight.Listen(settings)
			if err != nil {
				return err
			}
			datasets := map[string]*description.Opened{}
			for name, specs := range sources {
				if datasets[name], err = source.openViews(command.Context(), specs); err != nil {
					return err
				}
			}
			fetch.ManageHeap()
			if _, err := fmt.Fprintln(command.OutOrStdout(), server.URL); err != nil {
				return err
			}
			return server.Serve(command.Context(), datasets)
		},
	}
	source.register(command)
	flags := command.Flags()
	flags.Var(named, "dataset", "a further dataset, as name=SOURCE (repeatable)")
	flags.StringVar(&settings.Listen, "listen", "127.0.0.1:8815", "the address; any but loopback needs a token")
	flags.StringVar(&tokenFile, "token-file", "", "a `FILE` with the token that clients must send (default: HEADRACE_TOKEN)")
	flags.StringVar(&settings.Certificate, "tls-cert", "", "the server's certificate, as a PEM `FILE`")
	flags.StringVar(&settings.Key, "tls-key", "", "its key, as a PEM `FILE`")
	flags.Var((*sizeFlag)(&settings.Memory), "memory", "the cap on each stream's memory (default 1GiB)")
	flags.IntVar(&settings.Streams, "max-streams", 16, "the most streams at once")
	return command
}

// readToken takes no flag's value, which other users could read in the list of processes.
func readToken(file string) (string, error) {
	if file == "" {
		return strings.TrimSpace(os.Getenv("HEADRACE_TOKEN")), nil
	}
	text, err := os.ReadFile(file)
	token := strings.TrimSpace(string(text))
	if err == nil && token == "" {
		err = errors.New(file + " is empty: put a long random token into it")
	}
	return token, err
}
