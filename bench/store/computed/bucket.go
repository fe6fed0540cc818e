package computed

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"sort"
	"strconv"
	"strings"
	"sync"

	"headrace/internal/catalog/index"
	"headrace/internal/store"
)

// BucketName is where the datasets lie, each in a folder that is named for its Shape.
const BucketName = "computed"

// Bucket holds every dataset.
type Bucket struct {
	// Endpoint is the server's URL, which a manifest records.
	Endpoint string
	// Manifests is a folder that keeps them for later runs.
	Manifests string

	indexes sync.Map // of func() (*published, error), by Shape
}

// Object is one object's description and content.
type Object struct {
	store.Info
	io.ReaderAt
}

// Open returns fs.ErrNotExist for a key that names nothing. The first key of an index may take a while.
func (b *Bucket) Open(key string) (Object, error) {
	folder, name, _ := strings.Cut(key, "/")
	shape, ok := ParseShape(folder)
	if !ok {
		return Object{}, fs.ErrNotExist
	}
	if name, ok := strings.CutPrefix(name, index.PublishedFolder+"/"); ok {
		content, err := b.indexFile(shape, name)
		return Object{store.Info{Key: key, Size: int64(len(content)), Version: `"index"`}, bytes.NewReader(content)}, err
	}
	return shape.open(name)
}

func (s Shape) open(name string) (Object, error) {
	number, err := strconv.ParseInt(strings.TrimSuffix(name, ".tar"), 10, 64)
	if err != nil || number < 0 || number >= s.Shards || s.shard(number).name() != name {
		return Object{}, fs.ErrNotExist
	}
	return s.object(number), nil
}

func (s Shape) object(number int64) Object {
	shard := s.shard(number)
	return Object{store.Info{Key: s.String() + "/" + shard.name(), Size: shard.size(), Version: shard.version()}, shard}
}

func (b *Bucket) indexFile(shape Shape, name string) ([]byte, error) {
	load, _ := b.indexes.LoadOrStore(shape, sync.OnceValues(func() (*published, error) { return b.publish(context.Background(), shape) }))
	found, err := load.(func() (*published, error))()
	if err != nil {
		return nil, err
	}
	return found.file(name)
}

// List yields, in order, the shards of one dataset whose keys start with prefix and come after a key.
func List(prefix, after string) iter.Seq[store.Info] {
	return func(yield func(store.Info) bool) {
		folder, _, _ := strings.Cut(prefix, "/")
		shape, ok := ParseShape(folder)
		if !ok {
			return
		}
		first := sort.Search(int(shape.Shards), func(n int) bool {
			key := shape.object(int64(n)).Key
			return key >= prefix && key > after
		})
		for number := int64(first); number < shape.Shards; number++ {
			if info := shape.object(number).Info; !strings.HasPrefix(info.Key, prefix) || !yield(info) {
				return
			}
		}
	}
}
