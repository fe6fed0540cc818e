package computed

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"headrace/internal/catalog/index"
	"headrace/internal/format"
	"headrace/internal/format/tar"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

const manifestName = "manifest"

var schema = arrow.NewSchema([]arrow.Field{
	table.Field(table.Key, arrow.BinaryTypes.LargeString),
	table.Field("cls", arrow.PrimitiveTypes.Int64),
	table.Field("bin", arrow.BinaryTypes.LargeBinary),
}, nil)

// published is a dataset's index, as package index writes it. Arithmetic takes the place of the scan alone.
type published struct {
	shape    Shape
	shards   []*format.Shard
	records  map[string]*format.Shard
	manifest []byte
}

func (b *Bucket) publish(ctx context.Context, shape Shape) (*published, error) {
	p := &published{shape: shape, records: map[string]*format.Shard{}}
	direct := direct{p}
	access := source.Access{Options: map[string]string{"endpoint": b.Endpoint, "anonymous": "true", "region": "us-east-1"}}
	from, err := access.Parse(ctx, []string{direct.URL(shape.String() + "/")})
	if err != nil {
		return nil, err
	}
	home := from.Homes()[0]
	home.Folder.Store = direct
	var objects []*store.Object
	for info := range List(home.Folder.Prefix, "") {
		objects = append(objects, &store.Object{Name: path.Base(info.Key), Size: info.Size, Version: info.Version})
	}
	listing := from.Restore(home, objects, true)
	p.shards = format.ShardsOf(objects, false)
	variant := index.Variant(tar.Format.Name, listing, format.Options{}, p)
	for _, shard := range p.shards {
		p.records[index.RecordName(variant, shard)] = shard
	}

	// A change to the samples or to the index's format changes a record, and so the name.
	record, err := p.file(index.RecordName(variant, p.shards[0]))
	if err != nil {
		return nil, err
	}
	kept := filepath.Join(b.Manifests, fmt.Sprintf("%s-%016x", shape, xxh3.Hash(record)))
	if p.manifest, err = os.ReadFile(kept); err == nil {
		return p, nil
	}
	x, folder := index.New(p, variant), home.Folder.Sub(index.PublishedFolder)
	if err := x.Scan(ctx, index.Build{Output: &folder, Progress: func(int64, int64) {}, Notify: func(m string) { log.Print(m) }}); err != nil {
		return nil, err
	}
	if err := x.Publish(ctx, folder, from, listing); err != nil {
		return nil, err
	}
	if err := os.WriteFile(kept+".unfinished", p.manifest, 0o644); err != nil {
		return nil, err
	}
	return p, os.Rename(kept+".unfinished", kept)
}

func (p *published) file(name string) ([]byte, error) {
	if name == manifestName {
		return p.manifest, nil
	}
	shard := p.records[name]
	if shard == nil {
		return nil, fs.ErrNotExist
	}
	return index.RecordOf(context.Background(), p, shard)
}

// Shards implements format.Reader.
func (p *published) Shards() []*format.Shard { return p.shards }

// Scan implements format.Reader.
func (p *published) Scan(_ context.Context, of *format.Shard) (*format.Layout, error) {
	object, err := p.shape.open(of.Object.Name)
	if err != nil {
		return nil, err
	}
	shard := object.ReaderAt.(shard)
	offsets := make([]int64, shard.count+1)
	for row := range offsets {
		offsets[row] = shard.offset(int64(row))
	}
	return &format.Layout{Count: shard.count, Schema: schema, Offsets: offsets}, nil
}

// direct is the bucket without the network, and without an index. Of what is written, it keeps the manifest.
type direct struct{ *published }

func (direct) URL(key string) string { return "s3://" + BucketName + "/" + key }

func (direct) Stat(context.Context, string) (store.Info, error) {
	return store.Info{}, store.ErrNotFound
}

func (direct) List(context.Context, string, bool, func(store.Info) error) error {
	return store.ErrUnsupported
}

func (d direct) Read(_ context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	object, err := d.shape.open(path.Base(key))
	return io.NopCloser(io.NewSectionReader(object, r.Offset, r.Length)), object.Info, err
}

func (d direct) Put(_ context.Context, key string, data []byte) error {
	if strings.HasSuffix(key, "/"+manifestName) {
		d.manifest = data
	}
	return nil
}
