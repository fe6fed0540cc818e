package huggingface

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

const fileName = "file_name"

// description is the metadata files of a split of media.
type description struct {
	tables []*store.Object
	// column is what file_name becomes.
	column string
	split  *format.Split
	// shared means that the tables lie above the split, and have rows of other splits too.
	shared bool
}

// openDescribed makes a sample of each row of the metadata.
func (l *layout) openDescribed(ctx context.Context, open opener, d description, settings map[string]string) (format.Reader, error) {
	for _, object := range d.tables {
		if path.Ext(object.Name) != path.Ext(d.tables[0].Name) {
			return nil, fmt.Errorf("%s and %s both describe the files: keep one kind", d.tables[0].URL(), object.Name)
		}
		if err := format.CheckSize("the file", object.Size, format.MaxMetadata); err != nil {
			return nil, fmt.Errorf("%s: %w", object.URL(), err)
		}
	}
	tables, err := open(ctx, &source.Listing{Objects: d.tables, Label: l.listing.Label}, format.Options{Settings: settings})
	if err != nil {
		return nil, err
	}
	schema, err := scanAll(ctx, tables)
	if err != nil {
		return nil, err
	}
	r, err := newMediaReader(l.listing, schema, d.column)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.tables[0].URL(), err)
	}
	own := map[*store.Object]bool{nil: true} // a missing file is a fault in every split
	for _, file := range d.split.Files {
		own[file] = true
	}
	parts, listed := slices.Clone(d.tables), map[*store.Object]bool{nil: true}
	for _, shard := range tables.Shards() {
		err := eachChunk(ctx, tables, shard, schema, func(chunk *table.Chunk) {
			for row := range chunk.Len {
				s := sample{table.Ref{Chunk: chunk, Row: row}, shard.Object}
				files := r.files(s)
				if d.shared && len(files) > 0 && !own[files[0].object] {
					continue
				}
				r.samples = append(r.samples, s)
				for _, file := range files {
					if !listed[file.object] {
						parts, listed[file.object] = append(parts, file.object), true
					}
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if len(parts) == len(d.tables) {
		return nil, fmt.Errorf("%s names no file of the split %s: each %s must be a path from that table's folder", d.tables[0].URL(), d.split.Name, fileName)
	}
	r.shards = []*format.Shard{{Parts: parts, Counted: true, Layout: r.layout()}}
	return r, nil
}

func scanAll(ctx context.Context, reader format.Reader) (schema *arrow.Schema, err error) {
	for _, shard := range reader.Shards() {
		if shard.Layout, err = reader.Scan(ctx, shard); err != nil {
			return nil, err
		}
		if schema, err = table.Unify(schema, shard.Layout.Schema, format.Widening(reader)); err != nil {
			return nil, fmt.Errorf("%s: %w", shard.URL(), err)
		}
	}
	return schema, nil
}

func eachChunk(ctx context.Context, reader format.Reader, shard *format.Shard, schema *arrow.Schema, visit func(*table.Chunk)) error {
	streamer, ok := reader.(format.Streamer)
	if !ok || shard.Object == nil {
		return fmt.Errorf("%s is not a table: write it as CSV, JSON Lines or Parquet", shard.URL())
	}
	stream, err := streamer.Stream(ctx, shard, schema, format.Cursor{}, -1)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		chunk, err := stream.Next(1<<16, 4<<20)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(chunk)
	}
}

// mediaField returns the field that a column of file names becomes: x for x_file_name, and a list for file_names.
func mediaField(field arrow.Field, column string) (arrow.Field, bool) {
	name, many := strings.CutSuffix(field.Name, fileName+"s")
	if !many {
		name = strings.TrimSuffix(name, fileName)
	}
	if name == field.Name || name != "" && !strings.HasSuffix(name, "_") || table.Encoding(field) != "" {
		return field, false
	}
	if name = strings.TrimSuffix(name, "_"); name == "" {
		if name = column; many {
			name += "s"
		}
	}
	isText := func(t arrow.DataType) bool { return t.ID() == arrow.STRING || t.ID() == arrow.LARGE_STRING }
	if list, ok := field.Type.(arrow.ListLikeType); many && ok && isText(list.Elem()) {
		return table.Field(name, arrow.ListOf(arrow.BinaryTypes.LargeBinary)), true
	}
	return table.Field(name, arrow.BinaryTypes.LargeBinary), !many && isText(field.Type)
}

// namesAt returns the file names of a row of such a column.
func namesAt(values arrow.Array, row int) (names []string) {
	if values.IsNull(row) {
		return nil
	}
	list, ok := values.(array.ListLike)
	if !ok {
		return []string{values.ValueStr(row)}
	}
	from, to := list.ValueOffsets(row)
	for i := from; i < to; i++ {
		names = append(names, list.ListValues().ValueStr(int(i)))
	}
	return names
}
