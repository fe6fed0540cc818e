package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"headrace/internal/catalog/dataset"
	"headrace/internal/read/loader"
	"headrace/internal/table"
)

func init() { commands = append(commands, infoCommand) }

func infoCommand() *cobra.Command {
	var flags viewFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "info SOURCE...",
		Short: "Show a dataset's format, size and columns",
		Args:  needSource,
		RunE: func(command *cobra.Command, sources []string) error {
			opened, err := flags.openViews(command.Context(), sources)
			if err != nil {
				return err
			}
			d, err := opened.Single()
			if err != nil {
				return err
			}
			if asJSON {
				return printInfoJSON(command.OutOrStdout(), d)
			}
			return printInfo(command.OutOrStdout(), d)
		},
	}
	flags.register(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func visibleColumns(d *dataset.Dataset) []arrow.Field {
	return loader.NewColumns(d, false, false).Output.Fields()
}

func typeName(field arrow.Field) string {
	if encoding := table.Encoding(field); encoding != "" {
		return encoding
	}
	if list, ok := field.Type.(*arrow.FixedSizeListType); ok && table.Shape(field) != nil {
		return fmt.Sprint(list.Elem(), table.Shape(field))
	}
	switch field.Type.ID() {
	case arrow.LARGE_BINARY:
		return "bytes"
	case arrow.LARGE_STRING, arrow.STRING:
		return "string"
	}
	return field.Type.String()
}

func printInfoJSON(out io.Writer, d *dataset.Dataset) error {
	columns, types := []string{}, map[string]string{}
	for _, field := range visibleColumns(d) {
		columns, types[field.Name] = append(columns, field.Name), typeName(field)
	}
	info := map[string]any{"format": d.Format, "kind": d.Kind, "shards": len(d.Shards), "samples": nil, "bytes": d.Bytes, "columns": columns, "types": types}
	if d.Kind != dataset.Sequential {
		info["samples"] = d.Samples
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(info)
}

func printInfo(out io.Writer, d *dataset.Dataset) error {
	samples := humanize.Comma(d.Samples)
	if d.Kind == dataset.Sequential {
		samples = "unknown without an index"
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "format\t%s (%s)\nshards\t%s\nsamples\t%s\nbytes\t%s\n",
		d.Format, d.Kind, humanize.Comma(int64(len(d.Shards))), samples, humanize.Bytes(uint64(d.Bytes)))
	label := "columns"
	for _, field := range visibleColumns(d) {
		fmt.Fprintf(w, "%s\t%s\t%s\n", label, field.Name, typeName(field))
		label = ""
	}
	return w.Flush()
}
