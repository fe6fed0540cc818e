package huggingface

import (
	"bytes"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format"
	"headrace/internal/format/folder"
	"headrace/internal/store"
	"headrace/internal/table"
)

// columnOf names the column for a file of media, as `datasets` does.
func columnOf(file *store.Object) string {
	if kind := format.MediaKind(file.Name); kind != "volume" && !format.HasExtension(file.Name, ".gz") {
		return kind
	}
	return ""
}

func isMetadata(object *store.Object) bool { return format.IsMetadata(object.Name) }

// mediaColumn returns the commonest kind of media, or nothing if the files are not a folder of media.
// Metadata says which files count, so with it there may be any number of others.
func mediaColumn(files []*store.Object, described bool) (column string) {
	counts := map[string]int{}
	for _, file := range files {
		if kind := columnOf(file); kind != "" {
			if counts[kind]++; counts[kind] > counts[column] {
				column = kind
			}
		} else if !described && !format.IsNote(file.Name) {
			return ""
		}
	}
	if !described && len(counts) > 1 {
		return ""
	}
	return column
}

// metadataFiles returns the tables that name files, to judge by the first: others are called metadata.csv too.
func metadataFiles(ctx context.Context, files []*store.Object) ([]*store.Object, error) {
	tables := slices.DeleteFunc(slices.Clone(files), func(o *store.Object) bool { return !isMetadata(o) })
	if len(tables) == 0 {
		return nil, nil
	}
	const sample = 256 << 10
	var from int64
	if strings.HasSuffix(tables[0].Name, ".parquet") {
		from = max(0, tables[0].Size-sample)
	}
	text, err := tables[0].Bytes(ctx, from, sample)
	// Without its zeros, UTF-16 reads as ASCII.
	if err != nil || !bytes.Contains(bytes.ReplaceAll(text, []byte{0}, nil), []byte(fileName)) {
		return nil, err
	}
	return tables, nil
}

// openDescribedMedia opens an imagefolder or its like that has metadata. It returns nil for any other split.
func (l *layout) openDescribedMedia(ctx context.Context, open opener, s *format.Split, settings map[string]string) (format.Reader, error) {
	column := mediaColumn(s.Files, true)
	if column == "" || settings["sample"] != "" || l.innerName != "" || l.dropMetadata {
		return nil, nil
	}
	tables, err := metadataFiles(ctx, s.Files)
	shared := err == nil && len(tables) == 0
	if shared {
		tables, err = metadataFiles(ctx, l.metadataAbove(s))
	}
	if err != nil || len(tables) == 0 {
		return nil, err
	}
	return l.openDescribed(ctx, open, description{tables, column, s, shared}, settings)
}

// openMedia opens a split in which each file is a picture or the like, and a sample. It returns nil for any other.
func (l *layout) openMedia(s *format.Split) format.Reader {
	column := mediaColumn(keep(s.Files, func(o *store.Object) bool { return !l.dropMetadata || !isMetadata(o) }), false)
	if column == "" || l.innerName != "" {
		return nil
	}
	files, content := mediaOf(s), table.Field(column, arrow.BinaryTypes.LargeBinary)
	if rule, err := folder.NewRule(folder.NamesOf(files), format.Options{Split: format.AllSplits}); err != nil || rule.Groups() {
		return nil
	}
	classes := l.classes()
	labels := array.NewInt64Builder(table.Allocator)
	for _, file := range files {
		label, found := slices.BinarySearch(classes, classOf(file))
		if !found {
			return folder.NewReader(files, content, nil, nil)
		}
		labels.Append(int64(label))
	}
	return folder.NewReader(files, content, arrow.NewSchema([]arrow.Field{table.LabelField("label", classes)}, nil),
		&table.Chunk{Len: len(files), Columns: []table.Column{{Array: labels.NewArray()}}})
}

// metadataAbove returns the metadata files in the folders above a split, which may describe several splits.
func (l *layout) metadataAbove(s *format.Split) []*store.Object {
	return slices.DeleteFunc(slices.Clone(l.listing.Objects), func(o *store.Object) bool {
		above, _ := path.Split(o.Name)
		return !isMetadata(o) || !slices.ContainsFunc(s.Files, func(file *store.Object) bool { return strings.HasPrefix(file.Name, above) })
	})
}

func mediaOf(s *format.Split) []*store.Object {
	return slices.DeleteFunc(slices.Clone(s.Files), func(o *store.Object) bool { return columnOf(o) == "" })
}

func classOf(file *store.Object) string { return path.Base(path.Dir(file.Name)) }

// classes returns the sorted names of the files' folders, from each split that has several at one depth.
// A label so means the same in every split.
func (l *layout) classes() []string {
	if l.dropLabels {
		return nil
	}
	all := map[string]bool{}
	for _, s := range l.splits {
		names, depths := map[string]bool{}, map[int]bool{}
		for _, file := range mediaOf(s) {
			names[classOf(file)], depths[strings.Count(file.Name, "/")] = true, true
		}
		if len(depths) == 1 && len(names) > 1 && !format.HasRoles(slices.Collect(maps.Keys(names))) {
			maps.Copy(all, names)
		}
	}
	return slices.Sorted(maps.Keys(all))
}
