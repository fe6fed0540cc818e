// Package pointer says where large values lie, in place of reading them.
package pointer

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/table"
	"headrace/internal/transform/decode"
)

// Steps are the views, by the kind that a recipe names.
var Steps = map[string]dataset.Step{"pointers": pointers}

// pointers makes blob columns hold pointers.
func pointers(ctx context.Context, parent *dataset.Dataset, arguments json.RawMessage) (*dataset.Dataset, error) {
	var step struct {
		Columns []string `json:"columns"`
	}
	if err := json.Unmarshal(arguments, &step); err != nil {
		return nil, err
	}
	r := &reader{parent: parent, columns: map[string]arrow.Field{}, numbers: map[*format.Shard]int{}}
	fields, metadata, positions := parent.Schema.Fields(), parent.Schema.Metadata(), table.Positions(parent.Schema)
	for _, name := range step.Columns {
		i, ok := positions[name]
		switch {
		case !ok:
			return nil, fmt.Errorf("there is no column %q: the columns are %s", name, strings.Join(table.Names(parent.Schema), ", "))
		case decode.IsMarked(fields[i]):
			return nil, fmt.Errorf("column %q is decoded already: decode the dataset from before that", name)
		case !table.IsBlob(fields[i]):
			return nil, fmt.Errorf("hr.Blob needs a column of bytes, and %q holds %s", name, fields[i].Type)
		}
		switch encoding := table.Encoding(fields[i]); encoding {
		case format.EncodingPointer:
		case "", table.EncodingNPY, table.EncodingPickle:
			r.columns[name], fields[i] = fields[i], format.WithEncoding(fields[i], format.EncodingPointer)
		default:
			return nil, fmt.Errorf("column %q is decoded already, as %s: give each column one decoder", name, encoding)
		}
	}
	for number, shard := range parent.Root().Shards {
		r.numbers[shard] = number
	}
	view := parent.Derive("")
	view.Schema = arrow.NewSchema(fields, &metadata)
	// Beneath the wrapper, where values are still places that can be measured.
	view.Spare(ctx)
	if r.ranger = view.Ranger; r.ranger != nil {
		view.Ranger = r
	}
	if view.Streamer != nil {
		view.Streamer = r
	}
	return view, nil
}
