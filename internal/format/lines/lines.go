// Package lines reads plain text, a sample a line.
package lines

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format"
	"headrace/internal/format/records"
	"headrace/internal/format/text"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// Format is plain text.
var Format = format.Format{Name: "text", Detect: detect, Open: open, Settings: []string{"encoding", "skip_rows"}}

const column = "text"

var extensions = []string{".txt", ".text"}

// detect tells a corpus from a folder of documents, each of which is a sample.
func detect(ctx context.Context, listing *source.Listing) (bool, error) {
	const largestDocument = 16 << 20
	files := format.Data(listing)
	if len(files) > 1 {
		files = slices.DeleteFunc(files, func(o *store.Object) bool { return format.IsDescription(listing, o) })
	}
	if len(files) == 0 {
		return false, nil
	}
	first := files[0]
	nested := slices.ContainsFunc(files, func(o *store.Object) bool { return path.Dir(o.Name) != path.Dir(first.Name) })
	isDocument := func(o *store.Object) bool { return !isShard(o, nested) }
	if !slices.ContainsFunc(files, func(o *store.Object) bool { return !format.HasExtension(o.Name, extensions...) }) {
		return len(files) == 1 || format.TotalSize(files)/int64(len(files)) > largestDocument || !slices.ContainsFunc(files, isDocument), nil
	}
	// As in wiki.train.raw. Binary files have these extensions too.
	if slices.ContainsFunc(files, func(o *store.Object) bool { return !format.HasExtension(o.Name, ".raw", ".tokens") || isDocument(o) }) {
		return false, nil
	}
	head, err := listing.Head(ctx, first)
	head = format.PlainHead(head)
	end := bytes.LastIndexByte(head, '\n')
	return end >= 0 && utf8.Valid(head[:end]) && bytes.IndexByte(head, 0) < 0, err
}

// isShard holds for a file that is named as a split or a shard. A small train_17.txt is a document if folders may label it.
func isShard(file *store.Object, nested bool) bool {
	stem, extension := format.CutExtension(path.Base(file.Name))
	large := file.Size >= 1<<20
	if format.SplitWord(stem) == "" {
		compressed := extension != format.PlainExtension(file.Name)
		return format.IsNumbered(stem) || compressed && large
	}
	return large || !nested || strings.TrimRight(stem, "0123456789") == stem
}

type reader struct {
	*records.Reader
	format.SplitName
}

func open(_ context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	var d dialect
	var errs [2]error
	d.Encoding, errs[0] = text.ParseEncoding(options.Settings)
	d.skipRows, errs[1] = text.Count(options.Settings, "skip_rows")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	files, err := text.Files(listing, extensions, options)
	if err != nil {
		return nil, err
	}
	return reader{records.New(d, format.ShardsOf(files, false)), format.SplitName(options.Split)}, nil
}

type dialect struct {
	text.Encoding
	skipRows int
}

func (d dialect) Begin(in *records.Input) ([]byte, error) { return nil, text.Start(in, d.skipRows) }

func (dialect) Next(in *records.Input, _ []byte) error {
	length := 0
	err := text.Gather(in, func(data []byte, _ bool) bool {
		length = text.LineLength(data)
		return length < len(data) || bytes.HasSuffix(data, []byte("\n"))
	})
	if err != nil {
		return err
	} else if length == 0 {
		return io.EOF
	}
	return in.Skip(int64(length))
}

func (d dialect) Surveyor([]byte) records.Surveyor { return d }
func (d dialect) Survey(in *records.Input) error   { return d.Next(in, nil) }

func (dialect) Schema() (*arrow.Schema, error) {
	return arrow.NewSchema([]arrow.Field{table.Field(column, arrow.BinaryTypes.LargeString)}, nil), nil
}

func (dialect) Decoder(_ []byte, schema *arrow.Schema) (func([]byte, *table.Rows) error, error) {
	at, wanted := table.Positions(schema)[column]
	return func(line []byte, out *table.Rows) error {
		if !wanted {
			return nil
		} else if !utf8.Valid(line) {
			return text.ErrEncoding
		} else if bytes.IndexByte(line, 0) >= 0 {
			return errors.New("the line has NUL bytes, as an interrupted download leaves them: copy the file again")
		}
		out.Builder(at).(*array.LargeStringBuilder).BinaryBuilder.Append(bytes.TrimRight(line, "\r\n"))
		return nil
	}, nil
}

// Search implements records.Enterer.
func (dialect) Search([]byte) *records.Search {
	return records.Lines("\n", func(*records.Input) (bool, error) { return true, nil })
}
