package pack

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/catalog/index"
	"headrace/internal/catalog/manifest"
	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/table"
	"headrace/internal/transform/metadata"
)

// A tar's small columns, with the places of its large values, are kept beside it. So the metadata table is made,
// also after an append, without reading the shards back. A shard that lacks them is read.
const (
	smallFolder = index.PublishedFolder + "/rows/"
	// mostSmall is passed by shards of text, whose copy would cost as much as reading them.
	mostSmall = 8 << 20
)

func smallName(shard manifest.Shard) string { return smallFolder + "v1-" + shard.SHA256 + ".arrows" }

// smallColumns collects those of one shard.
type smallColumns struct {
	schema  *arrow.Schema
	parts   []*rows
	size    int64
	dropped bool
}

// keepsBlobs reports whether the small columns point into the bytes that were read, after those are written.
func keepsBlobs(schema *arrow.Schema) bool {
	return slices.ContainsFunc(schema.Fields(), func(field arrow.Field) bool { return table.IsBlob(field) && metadata.Copies(field, Tar) })
}

// chunkNotes are what the tar's writer tells of the rows of one chunk.
type chunkNotes struct {
	from   *rows
	refs   []table.Ref
	keys   *array.LargeStringBuilder
	places map[int][][]byte
}

func (s *smallColumns) begin(r *rows) *chunkNotes {
	notes := &chunkNotes{from: r, keys: array.NewLargeStringBuilder(table.Allocator), places: map[int][][]byte{}}
	for i, field := range r.schema.Fields() {
		if !metadata.Copies(field, Tar) {
			notes.places[i] = make([][]byte, r.Len)
		}
	}
	return notes
}

func (n *chunkNotes) sample(row int, key string) {
	n.refs = append(n.refs, table.Ref{Row: row})
	n.keys.Append(key)
}

func (n *chunkNotes) place(column int, place format.Place) {
	if places, ok := n.places[column]; ok {
		places[n.refs[len(n.refs)-1].Row] = place.Append(nil)
	}
}

func (s *smallColumns) end(n *chunkNotes) error {
	if s.dropped || len(n.refs) == 0 {
		return nil
	}
	all := n.from.slice(0, n.from.Len)
	for i, places := range n.places {
		all.with(table.EncodedField(n.from.schema.Field(i).Name, format.EncodingPlace), table.Column{Blobs: places})
	}
	for i := range n.refs {
		n.refs[i].Chunk = all.Chunk
	}
	chunk, err := table.Gather(all.schema, n.refs)
	if err != nil {
		return err
	}
	part := &rows{schema: all.schema, Chunk: chunk}
	part.with(table.Field(table.Key, arrow.BinaryTypes.LargeString), table.Column{Array: n.keys.NewArray()})
	for row := range part.Len {
		s.size += part.rowSize(row)
	}
	s.parts = append(s.parts, part)
	if s.schema, err = table.Unify(s.schema, part.schema, table.Widen); err != nil || s.size > mostSmall {
		*s = smallColumns{dropped: true}
	}
	return nil
}

// bytes returns an Arrow stream of one batch, or nil.
func (s *smallColumns) bytes() []byte {
	var refs []table.Ref
	for _, part := range s.parts {
		wide, err := part.conform(s.schema)
		if err != nil {
			return nil
		}
		for row := range wide.Len {
			refs = append(refs, table.Ref{Chunk: wide.Chunk, Row: row})
		}
	}
	if refs == nil {
		return nil
	}
	var out bytes.Buffer
	writer := ipc.NewWriter(&out, ipc.WithSchema(s.schema))
	if chunk, err := table.Gather(s.schema, refs); err != nil || writer.Write(chunk.Record(s.schema)) != nil || writer.Close() != nil {
		return nil
	}
	return out.Bytes()
}

// smallRanger answers the metadata table's reads from the small columns, where it can.
type smallRanger struct {
	format.Ranger
	folder source.Folder
	shards map[string]manifest.Shard
	loaded *lru.Cache[string, func() arrow.RecordBatch]
}

func newSmallRanger(inner format.Ranger, folder source.Folder, shards []manifest.Shard) *smallRanger {
	r := &smallRanger{Ranger: inner, folder: folder, shards: map[string]manifest.Shard{}}
	r.loaded, _ = lru.New[string, func() arrow.RecordBatch](24) // fails only for a size under 1
	for _, shard := range shards {
		r.shards[shard.Name] = shard
	}
	return r
}

func (r *smallRanger) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	name := span.Shard.Object.Name
	load := sync.OnceValue(func() arrow.RecordBatch { return r.load(ctx, r.shards[name]) })
	if earlier, found, _ := r.loaded.PeekOrAdd(name, load); found {
		load = earlier
	}
	record := load()
	if record == nil || !answers(record.Schema(), span.Schema) {
		return r.Ranger.Read(ctx, span)
	}
	chunk, err := table.Conform(record.NewSlice(span.First, span.First+int64(span.Len())), span.Schema)
	if err != nil {
		return r.Ranger.Read(ctx, span)
	}
	for _, column := range chunk.Columns {
		for row, place := range column.Blobs {
			if len(place) == format.PlaceSize {
				column.Blobs[row] = format.ParsePlace(place).Value()
			}
		}
	}
	return chunk, nil
}

// answers is false where a later shard has changed what the table makes of a column.
func answers(kept, asked *arrow.Schema) bool {
	for _, field := range asked.Fields() {
		if own, ok := kept.FieldsByName(field.Name); ok && table.IsBlob(own[0]) != table.IsBlob(field) {
			return false
		}
	}
	return true
}

// load returns nil for what is absent or unusable: either way, the shard is read.
func (r *smallRanger) load(ctx context.Context, shard manifest.Shard) arrow.RecordBatch {
	data, found, _ := format.ReadOptional(ctx, r.folder, smallName(shard))
	if !found {
		return nil
	}
	if record, err := ReadBatch(data); err == nil && record.NumRows() == shard.Samples {
		return record
	}
	return nil
}

// ReadBatch decodes an Arrow stream of one batch.
func ReadBatch(stream []byte) (arrow.RecordBatch, error) {
	reader, err := ipc.NewReader(bytes.NewReader(stream), ipc.WithAllocator(table.Allocator))
	if err != nil {
		return nil, err
	}
	return reader.Read()
}
