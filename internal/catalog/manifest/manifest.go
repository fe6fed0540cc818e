// Package manifest reads the description of a packed dataset. docs/stored-formats.md specifies it.
package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"headrace/internal/catalog/index"
	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Layout is the version of the manifest, of the plan and of the receipts.
const Layout = 1

// Names from the dataset's folder.
const (
	Name     = index.PublishedFolder + "/pack.json"
	SumsName = index.PublishedFolder + "/SHA256SUMS"
	// WorkFolder exists only while a pack is unfinished.
	WorkFolder = index.PublishedFolder + "/packing/"
	PlanName   = WorkFolder + "plan.json"
	// ShardPrefix starts the name of every shard.
	ShardPrefix = "shard-"
)

var shardName = regexp.MustCompile(`^shard-\d{5,}(-\d{5,})?\.(tar|parquet)$`)

// IsShard reports whether pack gives its shards such a name.
func IsShard(name string) bool { return shardName.MatchString(name) }

// Manifest is written last. Shards that it lacks are no part of the dataset.
type Manifest struct {
	Layout int    `json:"layout"`
	Format string `json:"format"`
	// Versions has the first pack, and then each append.
	Versions []Version `json:"versions"`
	Shards   []Shard   `json:"shards"`
}

// Version is the first so many shards.
type Version struct {
	Shards  int   `json:"shards"`
	Samples int64 `json:"samples"`
	// Schema is an Arrow IPC stream with no batches.
	Schema []byte `json:"schema"`
	// Job is a hash of the source and the options that made it.
	Job string `json:"job"`
}

// Shard is one file.
type Shard struct {
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Samples int64  `json:"samples"`
	SHA256  string `json:"sha256"`
}

// Latest is the last whole version.
func (m *Manifest) Latest() Version { return m.Versions[len(m.Versions)-1] }

// Has reports whether a job made any of the versions.
func (m *Manifest) Has(job string) bool {
	return slices.ContainsFunc(m.Versions, func(v Version) bool { return v.Job == job })
}

// Read returns nil if the folder has no manifest.
func Read(ctx context.Context, folder source.Folder) (*Manifest, error) {
	m := new(Manifest)
	if found, err := ReadJSON(ctx, folder, Name, m); !found || err != nil {
		return nil, err
	}
	sound, shards := len(m.Versions) > 0, 0
	for _, version := range m.Versions {
		_, err := DecodeSchema(version.Schema)
		sound, shards = sound && err == nil && version.Shards >= max(1, shards), version.Shards
	}
	for _, shard := range m.Shards {
		sound = sound && IsShard(shard.Name)
	}
	if !sound || shards != len(m.Shards) {
		return nil, damaged(folder, Name)
	}
	return m, nil
}

// ReadJSON reads one of the files that have a layout, and reports whether it is there.
func ReadJSON(ctx context.Context, folder source.Folder, name string, value any) (found bool, err error) {
	for range mostTries {
		if found, err = readJSON(ctx, folder, name, value); !errors.Is(err, store.ErrChanged) {
			break
		}
	}
	return found, err
}

// An append may just have replaced a file, but on some servers the ETag never holds still.
const mostTries = 4

func readJSON(ctx context.Context, folder source.Folder, name string, value any) (found bool, err error) {
	text, found, err := format.ReadOptional(ctx, folder, name)
	if !found {
		return false, err
	}
	var head struct{ Layout int }
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")): // some web servers answer every path
		return false, nil
	case json.Unmarshal(text, &head) == nil && head.Layout > Layout:
		return true, fmt.Errorf("%s has layout %d, and this Headrace reads layout %d: upgrade Headrace", folder.URL(name), head.Layout, Layout)
	case head.Layout < 1 || json.Unmarshal(text, value) != nil:
		return true, damaged(folder, name)
	}
	return true, nil
}

func damaged(folder source.Folder, name string) error {
	return fmt.Errorf("%s is damaged: copy it again, or pack again with --overwrite", folder.URL(name))
}

// DecodeSchema undoes table.EncodeSchema.
func DecodeSchema(encoded []byte) (*arrow.Schema, error) {
	reader, err := ipc.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	return reader.Schema(), nil
}
