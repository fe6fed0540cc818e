package dataset

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"headrace/internal/format"
	"headrace/internal/format/zip"
	"headrace/internal/store"
)

// A folder with more files than mostListed holds samples, and a file of over largestList bytes is no mere list.
const mostListed, mostBeside, largestList = 1000, 16, 64 << 20

// LeftOut names the stored columns that were not chosen when the data was opened.
func (d *Dataset) LeftOut() []string {
	names := []string{}
	if root := d.Root(); root.AllColumns != nil {
		for _, field := range root.AllColumns.Fields() {
			if !root.Schema.HasField(field.Name) {
				names = append(names, field.Name)
			}
		}
	}
	return names
}

// Role is the usual split that the chosen one stands for, or else that the name or the folder of each file does.
func (d *Dataset) Role() string {
	if split := d.Root().asked.Split; split != "" {
		return format.UsualSplit(format.SplitWord(split))
	}
	var roles []string
	for _, shard := range d.Shards {
		if shard.Object == nil {
			return ""
		}
		folder, name := path.Split(shard.Object.Key)
		role := format.UsualSplit(format.SplitWord(name))
		if role == "" {
			role = format.UsualSplit(path.Base(folder))
		}
		roles = append(roles, role)
	}
	if roles = slices.Compact(roles); len(roles) != 1 {
		return ""
	}
	return roles[0]
}

// Beside opens, if this dataset is one file, the small ones of its kind in its folder that have a column.
func (d *Dataset) Beside(ctx context.Context, column string) (others []*Dataset) {
	asked := d.Root().asked
	if asked.Again || len(asked.Sources) != 1 || len(d.Shards) != 1 || d.Shards[0].Object == nil {
		return nil
	}
	own := d.Shards[0].Object
	prefix, name := path.Split(own.Key)
	folder, isNamed := strings.CutSuffix(asked.Sources[0], name)
	if !isNamed {
		return nil
	}
	var names []string
	for _, info := range filesIn(ctx, own, prefix) {
		if in, other := path.Split(info.Key); in == prefix && other != name && path.Ext(other) == path.Ext(name) && info.Size <= largestList {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	for _, name := range names[:min(len(names), mostBeside)] {
		other, err := Open(ctx, Options{
			Sources: []string{folder + name}, Format: asked.Format, FormatOptions: asked.FormatOptions,
			StorageOptions: asked.StorageOptions, Columns: []string{column},
		})
		if err == nil && other.Counted() {
			others = append(others, other)
		}
	}
	return others
}

// filesIn has at least the first files of an object's folder, unless that cannot be listed.
func filesIn(ctx context.Context, object *store.Object, prefix string) (files []store.Info) {
	if holder := zip.Holder(object); holder != nil {
		members, _, _ := zip.Files(ctx, holder)
		for _, member := range members {
			files = append(files, store.Info{Key: member.Name(), Size: member.Size()})
		}
		return files
	}
	_ = object.Store.List(ctx, prefix, false, func(info store.Info) error {
		if files = append(files, info); len(files) > mostListed {
			return errors.ErrUnsupported
		}
		return nil
	})
	return files
}
