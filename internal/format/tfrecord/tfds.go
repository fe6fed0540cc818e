package tfrecord

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// TFDS is a folder that TensorFlow Datasets prepared, or one above it.
var TFDS = format.Format{Name: "tfds", Detect: detectTFDS, Open: openTFDS, Settings: settings}

const lookups = 64

var errNotInfo = errors.New("it does not describe a TFDS dataset")

// detectTFDS parses dataset_info.json, as Hugging Face has another file of that name.
func detectTFDS(ctx context.Context, listing *source.Listing) (bool, error) {
	infos := findInfos(listing)
	if len(infos) == 0 {
		return false, nil
	}
	_, err := readInfo(ctx, infos[0])
	if errors.Is(err, errNotInfo) {
		return false, nil
	}
	return err == nil, err
}

// folder is one version of one configuration.
type folder struct {
	listing *source.Listing
	path    string
	*info
}

func (f folder) find(ctx context.Context, name string) (*store.Object, error) {
	return f.listing.Beside(ctx, path.Join(f.path, name))
}

// read returns nil for a file that is absent.
func (f folder) read(ctx context.Context, name string) ([]byte, error) {
	object, err := f.find(ctx, name)
	if object == nil {
		return nil, err
	}
	return format.ReadMetadata(ctx, object)
}

func openTFDS(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	object, err := chooseInfo(listing, options.Name)
	if err != nil {
		return nil, err
	}
	f := folder{listing: listing, path: path.Dir(object.Name)}
	if f.info, err = readInfo(ctx, object); err != nil {
		return nil, err
	}
	full, name := path.Join(f.Name, f.ConfigName, f.Version), strings.ReplaceAll(options.Name, ":", "/")
	if name != "" && !matches(f.path, name) && !matches(full, name) {
		return nil, fmt.Errorf("%s has no configuration %q: it holds %s", listing.Label, options.Name, full)
	}
	chosen, err := format.ChooseSplits(options.Split, f.splitNames())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listing.Label, err)
	}
	options.Split = cmp.Or(options.Split, f.Splits[0].Name)
	r := &tfdsReader{lengths: map[string]int64{}}
	var objects []*store.Object
	for _, s := range chosen {
		more, err := f.shards(ctx, f.Splits[s])
		if err != nil {
			return nil, err
		}
		for i, length := range f.Splits[s].ShardLengths {
			if r.lengths[more[i].Name], err = length.Int64(); err != nil {
				return nil, fmt.Errorf("%s: %w: %w", object.URL(), errNotInfo, err)
			}
		}
		objects = append(objects, more...)
	}
	declared := &declared{}
	if options.Settings[payloadSetting] != asBytes {
		if declared, err = f.features(ctx); err != nil {
			return nil, err
		}
	}
	if r.reader, err = newReader(ctx, listing, options, format.ShardsOf(objects, false), declared); err != nil {
		return nil, err
	}
	return r, nil
}

// shards looks for TFRecord files whatever the stated format, as a converted dataset has both.
func (f folder) shards(ctx context.Context, s split) ([]*store.Object, error) {
	label, count := f.listing.Label, s.shardCount()
	if count <= 0 || count > 1<<24 {
		return nil, fmt.Errorf("%s: %s gives the split %q %d shards: prepare the dataset again", label, infoName, s.Name, count)
	}
	name := f.shardName(s, "tfrecord", 0)
	switch first, err := f.find(ctx, name); {
	case err != nil:
		return nil, err
	case first != nil:
	case f.FileFormat == "array_record":
		return nil, fmt.Errorf("%s: %w", label, errArrayRecord)
	case f.FileFormat != "" && f.FileFormat != "tfrecord":
		return nil, fmt.Errorf("%s is stored as %s, and only TFRecord is read here: name its files with a glob", label, f.FileFormat)
	default:
		return nil, fmt.Errorf("%s has the metadata of a TFDS dataset, but not its data, such as %s: copy or prepare the shards too",
			label, name)
	}
	objects := make([]*store.Object, count)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(lookups)
	for i := 0; i < count && groupCtx.Err() == nil; i++ {
		group.Go(func() (err error) {
			name := f.shardName(s, "tfrecord", i)
			if objects[i], err = f.find(groupCtx, name); objects[i] == nil && err == nil {
				return fmt.Errorf("%s lacks %s, which %s lists: copy the dataset again", label, name, infoName)
			}
			return err
		})
	}
	return objects, cmp.Or(group.Wait(), ctx.Err())
}

func (f folder) features(ctx context.Context) (*declared, error) {
	const name = "features.json"
	data, err := f.read(ctx, name)
	if data == nil || err != nil {
		return &declared{}, err
	}
	d, err := parseFeatures(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %s cannot be read (%w): copy it again", f.listing.Label, path.Join(f.path, name), err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(lookups)
	for name, l := range d.leaves {
		if l.labelFile == "" {
			continue
		}
		group.Go(func() error {
			text, err := f.read(ctx, l.labelFile)
			var classes []string
			for line := range strings.Lines(string(text)) {
				if line = strings.TrimSpace(line); line != "" {
					classes = append(classes, line)
				}
			}
			if classes != nil {
				l.field = table.LabelField(name, classes)
			}
			return err
		})
	}
	return d, group.Wait()
}

// tfdsReader holds each shard to the count that dataset_info.json gives.
type tfdsReader struct {
	*reader
	lengths map[string]int64
}

func (r *tfdsReader) checkCount(shard *format.Shard, count int64) error {
	if want, ok := r.lengths[shard.Object.Name]; ok && want != count {
		return fmt.Errorf("%s has %d records, where %s says %d: it is truncated or of another version, so copy the dataset again",
			shard.URL(), count, infoName, want)
	}
	return nil
}

// Scan implements format.Reader.
func (r *tfdsReader) Scan(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	layout, err := r.reader.Scan(ctx, shard)
	if err != nil {
		return nil, err
	}
	return layout, r.checkCount(shard, layout.Count)
}

// Stream implements format.Streamer.
func (r *tfdsReader) Stream(ctx context.Context, shard *format.Shard, schema *arrow.Schema, from format.Cursor, to int64) (format.Stream, error) {
	stream, err := r.reader.Stream(ctx, shard, schema, from, to)
	if partial := from.Within.From > 0 || from.Within.To > 0 && from.Within.To < shard.Object.Size; err != nil || to >= 0 || partial {
		return stream, err
	}
	return &countedStream{Stream: stream, reader: r, shard: shard}, nil
}

type countedStream struct {
	format.Stream
	reader *tfdsReader
	shard  *format.Shard
}

func (s *countedStream) Next(rows int, bytes int64) (*table.Chunk, error) {
	chunk, err := s.Stream.Next(rows, bytes)
	if errors.Is(err, io.EOF) {
		err = cmp.Or(s.reader.checkCount(s.shard, s.Cursor().Row), err)
	}
	return chunk, err
}
