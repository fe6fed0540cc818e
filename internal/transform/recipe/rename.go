package recipe

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/table"
	"headrace/internal/transform/frame"
)

func rename(f *frame.Frame, arguments json.RawMessage) (*frame.Frame, error) {
	parent := f.View
	var step struct {
		Names map[string]string `json:"names"`
	}
	if err := json.Unmarshal(arguments, &step); err != nil {
		return nil, err
	}
	// takenBy has the old name, as it was written, that each renamed column falls under.
	takenBy, alternatives := map[string]string{}, map[string][]arrow.Field{}
	for _, old := range slices.Sorted(maps.Keys(step.Names)) {
		var err error
		if alternatives[old], err = alternativesOf(parent, old); err != nil {
			return nil, err
		}
		for _, field := range alternatives[old] {
			if name := step.Names[old]; name == "" || table.IsReserved(field.Name) || table.IsReserved(name) {
				return nil, fmt.Errorf("%q cannot be renamed to %q: a name is not empty, and none such as __key__, which the loader uses", old, name)
			} else if other, taken := takenBy[field.Name]; taken {
				return nil, fmt.Errorf("column %q is renamed twice, by %q and by %q: name it once", field.Name, other, old)
			}
			takenBy[field.Name] = old
		}
	}
	var fields []arrow.Field
	var sources [][]arrow.Field
	seen := map[string]bool{}
	for _, field := range parent.Schema.Fields() {
		from := []arrow.Field{field}
		if old, renamed := takenBy[field.Name]; renamed {
			if from = alternatives[old]; from == nil {
				continue
			}
			field, alternatives[old] = from[0], nil
			field = table.WithNulls(field, len(from) == 1 && table.HasNulls(field)) // alternatives fill each other's gaps
			field.Name = step.Names[old]
		}
		if seen[field.Name] {
			return nil, fmt.Errorf(`two columns would be named %q: rename the other too, leave it out with columns=, or join them as in rename({"jpg;png": "image"})`, field.Name)
		}
		fields, sources, seen[field.Name] = append(fields, field), append(sources, from), true
	}
	return f.Renamed(parent.Coalesce(fields, sources), step.Names), nil
}

// alternativesOf finds the column of that name or else, as WebDataset spells it, those of "jpg;png" that exist.
func alternativesOf(d *dataset.Dataset, old string) (found []arrow.Field, _ error) {
	i, err := table.Find(d.Schema, old)
	if err == nil {
		return []arrow.Field{d.Schema.Field(i)}, nil
	}
	names := strings.Split(old, ";")
	known := slices.IndexFunc(names, d.Schema.HasField)
	if known < 0 {
		return nil, err
	}
	first := d.Schema.Field(d.Schema.FieldIndices(names[known])[0])
	// Only the start of uncounted tars was seen, so an alternative may yet turn up.
	hopeful := !d.Counted() && d.Format == "webdataset" && table.IsBlob(first) && first.Metadata.Len() == 0
	for n, name := range names {
		switch fields, ok := d.Schema.FieldsByName(name); {
		case slices.Contains(names[:n], name):
		case ok && (!arrow.TypeEqual(fields[0].Type, first.Type) || !table.WithNulls(fields[0], false).Metadata.Equal(table.WithNulls(first, false).Metadata)):
			return nil, fmt.Errorf("columns %q and %q hold different types or are decoded differently, so %q cannot join them: rename before decode, or join them with map",
				first.Name, name, old)
		case ok:
			found = append(found, fields[0])
		case hopeful && !d.Root().Schema.HasField(name):
			found = append(found, table.Field(name, first.Type))
		}
	}
	return found, nil
}
