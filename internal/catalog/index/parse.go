package index

import (
	"bytes"
	"encoding/base64"
	"io"

	"github.com/klauspost/compress/zstd"

	"headrace/internal/format"
)

// parseManifest reads what encodeFrame made of a Manifest. Keys that it does not know are passed over.
func parseManifest(frame []byte) (*Manifest, error) {
	body, err := frameBody(manifestMagic, frame)
	if err != nil {
		return nil, err
	}
	text, err := zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(2), zstd.WithDecoderMaxMemory(format.MaxMetadata))
	if err != nil {
		return nil, err
	}
	defer text.Close()
	r := newJSONReader(io.LimitReader(text, format.MaxMetadata))
	if m := r.manifest(); !r.failed && m.consistent() {
		return m, nil
	}
	return nil, errCorrupt
}

func (r *jsonReader) manifest() *Manifest {
	m := &Manifest{Selections: map[string]selection{}}
	r.object(func(key []byte) {
		switch string(key) {
		case "origin":
			m.Origin = string(r.text())
		case "place":
			m.Place = string(r.text())
		case "objects":
			r.array(func() { m.Objects = append(m.Objects, r.objectEntry()) })
		case "selections":
			r.object(func(key []byte) {
				name := string(key)
				m.Selections[name] = r.selection()
			})
		case "shards":
			m.Shards = make(map[string]*shardEntry, min(len(m.Objects), 1<<18))
			r.object(func(key []byte) {
				name := string(key)
				m.Shards[name] = r.shardEntry()
			})
		case "schemas":
			r.array(func() { m.Schemas = append(m.Schemas, r.bytes()) })
		default:
			r.skip()
		}
	})
	return m
}

func (r *jsonReader) objectEntry() (e objectEntry) {
	r.object(func(key []byte) {
		switch string(key) {
		case "name":
			e.Name = string(r.text())
		case "size":
			e.Size = r.integer()
		case "version":
			e.Version = string(r.text())
		case "fingerprint":
			e.Fingerprint = r.unsigned()
		default:
			r.skip()
		}
	})
	return e
}

func (r *jsonReader) selection() (s selection) {
	r.object(func(key []byte) {
		switch string(key) {
		case "folder":
			s.Folder = string(r.word()) == "true"
		case "objects":
			r.array(func() { s.Objects = append(s.Objects, r.position()) })
		default:
			r.skip()
		}
	})
	return s
}

func (r *jsonReader) shardEntry() *shardEntry {
	e := new(shardEntry)
	r.object(func(key []byte) {
		switch string(key) {
		case "count":
			e.Count = r.integer()
		case "units":
			r.array(func() { e.Units = append(e.Units, r.unit()) })
		case "extra":
			e.Extra = r.bytes()
		case "width":
			e.Width = r.integer()
		case "objects":
			r.array(func() { e.Objects = append(e.Objects, string(r.text())) })
		case "schema_number":
			e.SchemaNumber = r.position()
		case "record":
			e.Record = string(r.text())
		case "record_size":
			e.RecordSize = r.integer()
		default:
			r.skip()
		}
	})
	return e
}

func (r *jsonReader) unit() (unit [3]int64) {
	n := 0
	r.array(func() {
		if figure := r.integer(); n < len(unit) {
			unit[n] = figure
		}
		n++
	})
	return unit
}

func (r *jsonReader) bytes() []byte {
	data, err := base64.StdEncoding.AppendDecode(nil, r.text())
	r.require(err == nil)
	return data
}
