package index

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// summary is a shard's Layout without its offsets. It heads the shard's record, and the manifest repeats it.
type summary struct {
	Count int64 `json:"count"`
	// Schema is an Arrow IPC stream with no batches.
	Schema []byte `json:"schema,omitempty"`
	// Units are count, bytes and hold.
	Units [][3]int64 `json:"units,omitempty"`
	Extra []byte     `json:"extra,omitempty"`
	// Width is the bytes of each size in the pages that end the record. Zero means no pages.
	Width       int64  `json:"width,omitempty"`
	Fingerprint uint64 `json:"fingerprint,omitempty"`
	// Versions are the objects' whole versions, where they say more than the record's name does.
	Versions []string `json:"versions,omitempty"`
}

func (s *summary) pages() paging { return paging{s.Count, s.Width} }

// record is the way to a shard's pages: an object in a folder, or bytes if none could be written.
// One stays in memory for each shard, so it holds little.
type record struct {
	paging
	folder *source.Folder
	name   string
	size   int64
	bytes  []byte
}

// object is unpinned: its content is checksummed, and another process may write the same again.
func (r *record) object() *store.Object {
	return &store.Object{Store: r.folder.Store, Key: r.folder.Key(r.name), Name: r.name, Size: r.size}
}

func (r *record) save(ctx context.Context, folder *source.Folder, name string) error {
	if err := folder.Store.Put(ctx, folder.Key(name), r.bytes); err != nil {
		return err
	}
	r.folder, r.name, r.bytes = folder, name, nil
	return nil
}

// scanned is a record with its summary, until the shard has its layout.
type scanned struct {
	*record
	summary
}

func newRecord(layout *format.Layout, fingerprint uint64, versions []string) (*scanned, error) {
	schema, err := table.EncodeSchema(layout.Schema)
	if err != nil {
		return nil, err
	}
	r := &record{paging: pagingOf(layout.Offsets)}
	head := summary{Count: layout.Count, Schema: schema, Units: encodeUnits(layout.Units), Extra: layout.Extra, Width: r.width, Fingerprint: fingerprint, Versions: versions}
	frame, err := encodeFrame(recordMagic, head)
	r.bytes = r.appendPages(frame, layout.Offsets)
	r.size = int64(len(r.bytes))
	return &scanned{r, head}, err
}

func encodeUnits(units []format.Unit) (encoded [][3]int64) {
	for _, unit := range units {
		encoded = append(encoded, [3]int64{unit.Count, unit.Bytes, unit.Hold})
	}
	return encoded
}

func readRecord(ctx context.Context, folder *source.Folder, name string) (*scanned, error) {
	object, err := stat(ctx, *folder, name)
	if err != nil {
		return nil, err
	}
	head, err := object.Bytes(ctx, 0, 4<<10)
	if err != nil {
		return nil, err
	}
	size, err := frameSize(recordMagic, head)
	if err == nil && size > int64(len(head)) {
		head, err = object.Bytes(ctx, 0, size)
	}
	r := &scanned{record: &record{folder: folder, name: name, size: object.Size}}
	if err == nil {
		err = decodeFrame(recordMagic, head, &r.summary)
	}
	if r.paging = r.pages(); err == nil && object.Size != size+r.pagesSize() {
		err = errCorrupt
	}
	return r, err
}

// stat leaves the object unpinned, as record.object does.
func stat(ctx context.Context, folder source.Folder, name string) (*store.Object, error) {
	info, err := folder.Store.Stat(ctx, folder.Key(name))
	return &store.Object{Store: folder.Store, Key: folder.Key(name), Name: name, Size: info.Size}, err
}

// schemas parses each distinct schema once, so that equal ones are one pointer.
type schemas map[string]*arrow.Schema

func (s schemas) layout(from *summary) (*format.Layout, error) {
	schema := s[string(from.Schema)]
	if schema == nil {
		reader, err := ipc.NewReader(bytes.NewReader(from.Schema))
		if err != nil {
			return nil, errCorrupt
		}
		schema = reader.Schema()
		s[string(from.Schema)] = schema
	}
	layout := &format.Layout{Count: from.Count, Schema: schema, Extra: from.Extra}
	for _, unit := range from.Units {
		layout.Units = append(layout.Units, format.Unit{Count: unit[0], Bytes: unit[1], Hold: unit[2]})
	}
	return layout, nil
}
