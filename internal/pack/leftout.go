package pack

import (
	"archive/tar"
	"bufio"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"headrace/internal/catalog/dataset"
	"headrace/internal/format"
	"headrace/internal/format/zip"
	"headrace/internal/source"
	"headrace/internal/store"
)

// reportLeftOut names the files that readers take for no data, such as READMEs and hidden files.
func reportLeftOut(ctx context.Context, d *dataset.Dataset, o Options) {
	byFolder := o.Sample == "folder" || d.Root().Schema.HasField(namesColumn)
	var names, garbled []string
	note := func(name string) {
		if !utf8.ValidString(name) {
			garbled = append(garbled, name)
		}
		if format.IsClutter(name) || byFolder && strings.EqualFold(path.Base(name), "DICOMDIR") {
			names = append(names, name)
		}
	}
	// A listing that fails here only costs the notice: the reader has had its own.
	if homes := d.Source.Homes(); d.Format == "files" && d.Source.Local && len(homes) == 1 && homes[0].Selection == "" {
		walkClutter(ctx, homes[0].Folder, note)
	} else if d.Format == "files" || d.Format == "zip" {
		listing, err := d.Source.List(ctx)
		if err == nil && d.Format == "zip" {
			listing, err = zip.Members(ctx, listing)
		}
		for i := 0; err == nil && i < len(listing.Objects) && (len(listing.Objects) > 1 || listing.Folder); i++ {
			note(listing.Objects[i].Name)
		}
	} else if d.Format == "huggingface" && d.Root().Samples == d.Samples {
		names = withoutRows(ctx, d)
	} else if d.Format == "webdataset" && !d.Root().Schema.HasField(dataColumn) {
		if dotless := withoutDots(ctx, d.Shards[0].Object); len(dotless) > 0 {
			o.Notify(fmt.Sprintf("members with no dot in their name are no WebDataset samples, and are left out: %s. "+
				`To pack each member, pass --format-option sample=file (format_options={"sample": "file"})`, examples(dotless)))
		}
	}
	if slices.Sort(garbled); len(garbled) > 0 {
		o.Notify(fmt.Sprintf("%d file names are not UTF-8, so their keys get U+FFFD and may coincide: %s. To keep them apart, rename them, as with convmv",
			len(garbled), examples(garbled)))
	}
	if slices.Sort(names); len(names) > 0 {
		o.Notify(fmt.Sprintf("%d files are no samples, and are left out: %s", len(names), examples(names)))
	}
}

// walkClutter spares a folder of millions a second look at each file.
func walkClutter(ctx context.Context, root source.Folder, note func(name string)) {
	walker, ok := store.As[store.Walker](root.Store)
	if !ok {
		return
	}
	_ = walker.Walk(ctx, root.Prefix, func(key string, isFolder bool) bool {
		return isFolder || !utf8.ValidString(key[len(root.Prefix):]) || format.IsClutter(key[len(root.Prefix):]) || strings.EqualFold(path.Base(key), "DICOMDIR")
	}, func(info store.Info) error {
		note(info.Key[len(root.Prefix):])
		return nil
	})
}

// withoutRows returns the media files that lie among those of a metadata file, which does not name them.
func withoutRows(ctx context.Context, d *dataset.Dataset) (names []string) {
	keys, err := (&input{Dataset: d.Root()}).keys(ctx)
	if err != nil {
		return nil
	}
	listing, err := d.Source.List(ctx)
	if err != nil {
		return nil
	}
	sortOf := func(name string) [2]string { return [2]string{path.Dir(name), strings.ToLower(path.Ext(name))} }
	packed, sorts := map[string]bool{}, map[[2]string]bool{}
	for _, key := range keys {
		packed[key], sorts[sortOf(key)] = true, true
	}
	for _, object := range listing.Objects {
		if !packed[object.Name] && sorts[sortOf(object.Name)] {
			names = append(names, object.Name)
		}
	}
	return names
}

// withoutDots looks only at the start of a tar, as a scan keeps no note of what it passes over.
func withoutDots(ctx context.Context, object *store.Object) (names []string) {
	const looked = 4 << 20
	body, err := object.Open(ctx, 0, min(object.Size, looked))
	if err != nil {
		return nil
	}
	defer body.Close()
	buffered := bufio.NewReader(body)
	var plain io.Reader = buffered
	if head, _ := buffered.Peek(16); format.SniffCodec(head) != nil {
		inflated, err := format.SniffCodec(head).Reader(buffered)
		if err != nil {
			return nil
		}
		defer inflated.Close()
		plain = io.LimitReader(inflated, 4*looked)
	}
	for members := tar.NewReader(plain); ; {
		header, err := members.Next()
		if err != nil {
			return names
		}
		if header.Typeflag == tar.TypeReg && !strings.Contains(path.Base(header.Name), ".") && !format.IsClutter(strings.TrimPrefix(header.Name, "./")) {
			names = append(names, header.Name)
		}
	}
}

const mostExamples = 5

func examples(names []string) string {
	quoted := make([]string, min(len(names), mostExamples))
	for i := range quoted {
		quoted[i] = strconv.Quote(names[i])
	}
	if len(names) > mostExamples {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
