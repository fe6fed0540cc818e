package frame

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"headrace/internal/base/explain"
	"headrace/internal/catalog/dataset"
	"headrace/internal/read/loader"
	"headrace/internal/table"
	"headrace/internal/transform/view"
)

// outsideTable is the user's own table, and the columns to take of it.
type outsideTable struct {
	// Table is a path or a URL, or a view.Array that holds an Arrow file.
	Table          json.RawMessage   `json:"table"`
	Format         string            `json:"format"`
	FormatOptions  map[string]string `json:"format_options"`
	StorageOptions map[string]string `json:"storage_options"`
	Columns        []string          `json:"columns"`
	Suffix         string            `json:"suffix"`
}

// open returns the table, and a hash of its content.
func (o outsideTable) open(ctx context.Context, notify func(string)) (*view.Table, string, error) {
	var file view.Array
	var location string
	if json.Unmarshal(o.Table, &file) == nil && file.Hash != "" {
		t, err := view.OpenTable(file)
		return t, file.Hash, err
	} else if json.Unmarshal(o.Table, &location) != nil || location == "" {
		return nil, "", misuse("table is a path or a URL")
	}
	d, err := dataset.Open(ctx, dataset.Options{
		Sources: []string{location}, Format: o.Format, FormatOptions: o.FormatOptions, StorageOptions: o.StorageOptions,
		Index: dataset.IndexOn, Notify: notify,
	})
	if err != nil {
		return nil, "", err
	} else if d.Samples == 0 {
		return view.NewTable(d.Schema), "", nil
	}
	ids := make([]int64, d.Samples)
	for id := range d.Samples {
		ids[id] = id
	}
	chunk, err := loader.Lookup(ctx, d, ids)
	if err != nil {
		return nil, "", err
	}
	record, hash := chunk.Record(d.Schema), sha256.New()
	err = ipc.NewWriter(hash, ipc.WithSchema(d.Schema)).Write(record)
	return view.NewTable(d.Schema, record), fmt.Sprintf("%x", hash.Sum(nil)), err
}

// load sets the table's keys, and the columns to add.
func (j *joining) load(ctx context.Context, key string) (hash string, _ error) {
	whole, hash, err := j.open(ctx, j.frame.View.Notify)
	if err != nil {
		return "", fmt.Errorf("cannot join this table: %w", err)
	}
	known := namesIn(whole.Schema.Fields())
	names := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return name == key })
	if j.Columns != nil {
		names = j.Columns
	}
	for _, name := range append([]string{key}, names...) {
		if !slices.Contains(known, name) {
			return "", explain.Coded("column", "the table to join has no column %q: its columns are %s", name, strings.Join(known, ", "))
		}
	}
	if len(names) == 0 {
		return "", fmt.Errorf("the table to join has no column beside its key %q: to keep the samples that it lists, filter", key)
	}
	taken, newNames := append(namesIn(j.frame.View.Schema.Fields()), table.ID, table.Key, table.Source, table.Pad), slices.Clone(names)
	for i, name := range names {
		if slices.Contains(taken, name) {
			newNames[i] += j.Suffix
		}
		if slices.Contains(taken, newNames[i]) || slices.Contains(newNames[:i], newNames[i]) {
			return "", fmt.Errorf("both the dataset and the table to join have %q: pass a suffix= for the table's, "+
				"choose among them with columns=, or rename the dataset's", newNames[i])
		}
	}
	j.added = whole.Select(names, newNames)
	p := &part{rows: int(whole.Len())}
	column, err := whole.Values(key, p.rows, func(i int) int64 { return int64(i + 1) })
	if err != nil {
		return "", err
	}
	p.columns = map[string]values{key: {array: column}}
	theirs, err := p.scalars(&ref{column: named(key), text: key, label: "the table to join"}, "a key")
	if err == nil {
		j.theirs, err = keysOf(theirs, key)
	}
	return hash, err
}

func named(name string) column { return column{name: name} }

// makeLists gives the first row of each key the values of all its rows.
func (j *joining) makeLists(m *matcher) error {
	offsets := make([]int64, len(m.firsts)+1)
	for _, first := range m.firsts {
		if first > 0 {
			offsets[first]++
		}
	}
	for row := range m.firsts {
		offsets[row+1] += offsets[row]
	}
	members, next := make([]int64, offsets[len(m.firsts)]), slices.Clone(offsets)
	for i, first := range m.firsts {
		if first > 0 {
			members[next[first-1]] = int64(i + 1)
			next[first-1]++
		}
	}
	var fields []arrow.Field
	var lists []arrow.Array
	for _, field := range j.added.Schema.Fields() {
		elements, err := j.added.Values(field.Name, len(members), func(i int) int64 { return members[i] })
		if err != nil {
			return err
		}
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(offsets))}
		data := array.NewData(arrow.LargeListOf(field.Type), len(m.firsts), buffers, []arrow.ArrayData{elements.Data()}, 0, 0)
		fields, lists = append(fields, table.Field(field.Name, data.DataType())), append(lists, array.MakeFromData(data))
	}
	schema := arrow.NewSchema(fields, nil)
	j.added = view.NewTable(schema, array.NewRecordBatch(schema, lists, int64(len(m.firsts))))
	return nil
}
