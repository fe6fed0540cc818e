package huggingface

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

const infoName, legacyInfoName = "dataset_info.json", "dataset_infos.json"

// feature is the part of a column's description that table.Plain uses.
type feature struct {
	Type  string   `json:"_type"`
	Names []string `json:"names,omitempty"`
	Shape []int64  `json:"shape,omitempty"`
}

// features are by column.
type features map[string]feature

// info is dataset_info.json.
type info struct {
	Features map[string]json.RawMessage `json:"features"`
}

func (i info) features() features {
	found := features{}
	for name, raw := range i.Features {
		var parsed feature
		if json.Unmarshal(raw, &parsed) == nil && parsed.Type != "" { // lists and structs have other forms
			found[name] = parsed
		}
	}
	return found
}

func readJSON(ctx context.Context, object *store.Object, value any) error {
	data, err := format.ReadMetadata(ctx, object)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return &malformed{object, err}
	}
	return nil
}

// malformed is a description that could be fetched, but not parsed.
type malformed struct {
	object *store.Object
	cause  error
}

func (m *malformed) Error() string {
	return fmt.Sprintf("%s cannot be parsed (%v): copy it again, or name the data files with a glob", m.object.URL(), m.cause)
}

// infoFeatures reads dataset_info.json, or else the older dataset_infos.json. Other tools use those names
// too, so a file of another shape has no features.
func infoFeatures(ctx context.Context, listing *source.Listing, config string) (features, error) {
	var one info
	var err error
	if object := listing.Find(infoName); object != nil {
		err = readJSON(ctx, object, &one)
	} else if object := listing.Find(legacyInfoName); object != nil {
		var all map[string]info
		err = readJSON(ctx, object, &all)
		for name, each := range all {
			if name == cmp.Or(config, format.DefaultConfig) || len(all) == 1 && config == "" {
				one = each
			}
		}
	}
	if _, foreign := err.(*malformed); foreign {
		return nil, nil
	}
	return one.features(), err
}

// apply describes the columns that the files left plain. Unless typed, no column changes its type.
func (f features) apply(schema *arrow.Schema, typed bool) *arrow.Schema {
	text, _ := json.Marshal(map[string]any{"info": map[string]any{"features": f}}) // strings and numbers cannot fail
	fields, own, hub := schema.Fields(), schema.Metadata(), arrow.MetadataFrom(map[string]string{"huggingface": string(text)})
	for i, field := range table.Plain(arrow.NewSchema(fields, &hub)).Fields() {
		keepsType := arrow.TypeEqual(field.Type, fields[i].Type)
		if field.HasMetadata() && !table.WithNulls(fields[i], false).HasMetadata() && (typed || keepsType && table.Encoding(field) == "") {
			fields[i] = table.WithNulls(field, table.HasNulls(fields[i]))
		}
	}
	return arrow.NewSchema(fields, &own)
}
