package index

import (
	"context"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store/local"
	"headrace/internal/store/retry"
)

// Index gives a reader's shards their layouts, and then locates their samples.
type Index struct {
	reader format.Reader
	// variant names the format and its settings, as another reading of a shard needs another scan.
	variant string
	records map[*format.Shard]*record
	schemas schemas
	pages   func() *lru.Cache[pageKey, *cachedPages]
	// pagesSize is the bytes of all records' pages.
	pagesSize int64
	folder    *source.Folder
}

// New returns an index that knows no shard yet.
func New(reader format.Reader, variant string) *Index {
	x := &Index{reader: reader, variant: variant, records: make(map[*format.Shard]*record, len(reader.Shards())), schemas: schemas{}}
	x.pages = sync.OnceValue(x.newPageCache)
	return x
}

// Missing lists the shards that still have no layout.
func (x *Index) Missing() (missing []*format.Shard) {
	for _, shard := range x.reader.Shards() {
		if shard.Layout == nil {
			missing = append(missing, shard)
		}
	}
	return missing
}

func (x *Index) adopt(shard *format.Shard, r *record, head *summary) (err error) {
	x.records[shard], x.pagesSize = r, x.pagesSize+r.pagesSize()
	shard.Layout, err = x.schemas.layout(head)
	return err
}

// CacheFolder is where indexes go unless the user says otherwise.
func CacheFolder(context.Context) (source.Folder, error) {
	path, err := local.CacheFolder("index")
	return source.Folder{Store: retry.WrapLocal(&local.Store{Withheld: local.Private}), Prefix: path + "/"}, err
}
