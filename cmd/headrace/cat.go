package main

import (
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"headrace/internal/format/npyfile"
	"headrace/internal/pipeline"
	"headrace/internal/table"
)

func init() { commands = append(commands, catCommand) }

func catCommand() *cobra.Command {
	var flags readFlags
	style := table.JSONStyle{Array: npyfile.Decode}
	command := &cobra.Command{
		Use:   "cat SOURCE...",
		Short: "Print samples, one JSON object a line",
		Args:  needSource,
		RunE: func(command *cobra.Command, sources []string) error {
			flags.loader.WithIDs = true
			var text []byte
			piped := !term.IsTerminal(int(os.Stdout.Fd()))
			_, err := flags.read(command.Context(), sources, piped, func(run *pipeline.Run, batch pipeline.Batch, rows int) (err error) {
				schema, chunk := printed(run.Schema, batch.Chunk)
				for row := 0; row < rows && err == nil; row++ {
					if text, err = table.AppendJSON(text, schema, chunk, row, style); batch.Repeats[row] {
						text = append(text[:len(text)-1], `,"__pad__":true}`...)
					}
					if text = append(text, '\n'); err == nil && (row == rows-1 || len(text) > 1<<20) {
						_, err = command.OutOrStdout().Write(text)
						text = text[:0]
					}
				}
				return err
			})
			return err
		},
	}
	flags.register(command, 1)
	command.Flags().BoolVar(&style.Digest, "digest", false, "print bytes as their SHA-256, not as base64")
	return command
}

// printed puts the id and the key first, and drops the loader's other columns.
func printed(schema *arrow.Schema, batch *table.Chunk) (*arrow.Schema, *table.Chunk) {
	fields := []arrow.Field{{}, table.Field(table.Key, arrow.Null)}
	chunk := &table.Chunk{Len: batch.Len, Columns: []table.Column{{}, {Array: array.NewNull(batch.Len)}}}
	for i, field := range schema.Fields() {
		switch field.Name {
		case table.ID:
			fields[0], chunk.Columns[0] = field, batch.Columns[i]
		case table.Key:
			fields[1], chunk.Columns[1] = field, batch.Columns[i]
		case table.Source, table.Pad:
		default:
			fields, chunk.Columns = append(fields, field), append(chunk.Columns, batch.Columns[i])
		}
	}
	return arrow.NewSchema(fields, nil), chunk
}
