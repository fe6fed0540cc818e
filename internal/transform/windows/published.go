package windows

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/transform/metadata"
)

// countsName is that of a column's counts in an index's folder. The file has an unsigned varint for each row, in gzip.
func countsName(contentKey, column string) string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q %q", contentKey, column))
	return fmt.Sprintf("tokens/v1-%x.gz", hash[:16])
}

// HasTokens reports whether a column has the name and the type of tokens that windows would have to count.
func HasTokens(schema *arrow.Schema) bool {
	return slices.ContainsFunc(schema.Fields(), func(field arrow.Field) bool {
		return (field.Name == inputs || field.Name == "tokens") && holdsTokens(field) && field.Type.ID() != arrow.FIXED_SIZE_LIST
	})
}

// PublishCounts reads the tokens of a dataset as it was opened, and writes their counts into its index's folder.
// An empty column is chosen as for windows.
func PublishCounts(ctx context.Context, d *dataset.Dataset, column string, folder source.Folder) error {
	_, index, err := d.Whole()
	if err != nil {
		return err
	} else if index == nil {
		return fmt.Errorf("%s is read as %s, which has no index to keep counts of tokens with", d.Source.Label, d.Format)
	}
	// Counts that left bad rows out would mislead the readers that do not skip them.
	c := &cutter{parent: d.Derive(""), settings: settings{Length: 1, Column: column}}
	c.parent.SkipErrors = false
	if err := c.check(); err != nil {
		return err
	}
	draft, err := os.CreateTemp("", "headrace-tokens-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	zipped := gzip.NewWriter(draft)
	out := bufio.NewWriter(zipped)
	err = c.readAll(ctx, func(tokens int64) {
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(tokens))) // Flush reports a failure
	})
	if err := errors.Join(err, out.Flush(), zipped.Close()); err != nil {
		return err
	}
	return metadata.Upload(ctx, draft.Name(), folder.Store, folder.Key(countsName(index.ContentKey(), c.source.Field(0).Name)))
}

var errUnpublished = errors.New("no counts of these tokens are published")

// readPublished serves a view of stored rows in stored order, whose stored columns keep their names.
func (c *cutter) readPublished(ctx context.Context, visit func(int64)) error {
	d, column := c.parent, c.source.Field(0).Name
	stored, own := d.Root().Schema.Fields(), d.Schema.Fields()
	isStored := len(own) >= len(stored) && slices.EqualFunc(stored, own[:len(stored)], arrow.Field.Equal) && d.Root().Schema.HasField(column)
	_, index, err := d.Whole()
	if err != nil || index == nil || index.Folder() == nil || !isStored || d.Reshaped() || d.Selection != nil && !d.Selection.Rising {
		return errUnpublished
	}
	object := &store.Object{Store: index.Folder().Store, Key: index.Folder().Key(countsName(index.ContentKey(), column))}
	info, err := object.Store.Stat(ctx, object.Key)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDenied) {
		return errUnpublished
	} else if err != nil {
		return err
	}
	object.Size, object.Version = info.Size, info.Version
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(metadata.Download(ctx, object, out)) }()
	if err := c.visitCounts(in, visit); err != nil && ctx.Err() == nil {
		d.Notify(fmt.Sprintf("%s is unusable (%v), so the tokens are read in its place: run `headrace index --publish --tokens` again", object.URL(), err))
		return errUnpublished
	}
	return ctx.Err()
}

func (c *cutter) visitCounts(file io.Reader, visit func(int64)) error {
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	in, position := bufio.NewReader(unzipped), int64(0)
	for id := range c.parent.Root().Samples {
		tokens, err := binary.ReadUvarint(in)
		if err != nil {
			return err
		} else if tokens > math.MaxInt64/uint64(c.parent.Root().Samples) {
			return fmt.Errorf("it counts %d tokens in one row", tokens)
		}
		for ; position < c.parent.Samples && c.parent.ID(position) == id; position++ {
			visit(int64(tokens))
		}
	}
	if _, err := in.ReadByte(); err == nil { // the end also has the checksum
		return errors.New("it counts more rows than there are")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
