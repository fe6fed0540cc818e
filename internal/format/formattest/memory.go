package formattest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"headrace/internal/source"
	"headrace/internal/store"
)

// Memory is a store that counts what is read from it.
type Memory struct {
	// Requests counts calls of Read, and Bytes what was taken from their bodies. Tests may reset them.
	Requests, Bytes atomic.Int64
	// Asked counts the bytes of the requests, which a server would send, and Open the bodies that are not closed.
	Asked, Open atomic.Int64

	files sync.Map
}

type file struct {
	info store.Info
	data []byte
}

// NewMemory holds the files, by name.
func NewMemory(files map[string][]byte) *Memory {
	m := &Memory{}
	for key, data := range files {
		m.put(key, data)
	}
	return m
}

// Listing names the given files, in that order, or else all files as a folder.
func (m *Memory) Listing(names ...string) *source.Listing {
	objects := map[string]*store.Object{}
	for _, value := range m.files.Range {
		info := value.(file).info
		objects[info.Key] = objectOf(m, info, "")
	}
	listing := &source.Listing{Folder: len(names) == 0, Label: m.URL(strings.Join(names, ",")), Sibling: siblings(m, "")}
	if listing.Folder {
		names = slices.Sorted(maps.Keys(objects))
	}
	for _, name := range names {
		listing.Objects = append(listing.Objects, objects[name])
	}
	return listing
}

// URL implements store.Store.
func (m *Memory) URL(key string) string { return "memory://" + key }

// Stat implements store.Store.
func (m *Memory) Stat(_ context.Context, key string) (store.Info, error) {
	found, err := m.find(key)
	return found.info, err
}

// List implements store.Store.
func (m *Memory) List(_ context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	for key, value := range m.files.Range {
		if rest, ok := strings.CutPrefix(key.(string), prefix); ok && (recursive || !strings.Contains(rest, "/")) {
			if err := visit(value.(file).info); err != nil {
				return err
			}
		}
	}
	return nil
}

// Read implements store.Store.
func (m *Memory) Read(ctx context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	m.Requests.Add(1)
	found, err := m.find(key)
	switch {
	case err != nil:
		return nil, store.Info{}, err
	case ctx.Err() != nil:
		return nil, store.Info{}, ctx.Err()
	case r.Version != "" && r.Version != found.info.Version:
		return nil, store.Info{}, fmt.Errorf("%s: %w", m.URL(key), store.ErrChanged)
	case r.Offset < 0 || r.Length <= 0 || r.Length > found.info.Size-r.Offset:
		return nil, store.Info{}, fmt.Errorf("%s has no %d bytes at %d", m.URL(key), r.Length, r.Offset)
	}
	m.Asked.Add(r.Length)
	m.Open.Add(1)
	return counted{bytes.NewReader(found.data[r.Offset:][:r.Length]), m}, found.info, nil
}

// Put implements store.Store.
func (m *Memory) Put(_ context.Context, key string, data []byte) error {
	m.put(key, bytes.Clone(data))
	return nil
}

func (m *Memory) put(key string, data []byte) {
	m.files.Store(key, file{store.Info{Key: key, Size: int64(len(data)), Version: fmt.Sprint(xxh3.Hash(data))}, data})
}

func (m *Memory) find(key string) (file, error) {
	value, ok := m.files.Load(key)
	if !ok {
		return file{}, fmt.Errorf("%s: %w", m.URL(key), store.ErrNotFound)
	}
	return value.(file), nil
}

type counted struct {
	reader io.Reader
	memory *Memory
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	c.memory.Bytes.Add(int64(n))
	return n, err
}

func (c counted) Close() error {
	c.memory.Open.Add(-1)
	return nil
}

// LiveBytes is the size of the heap, without its garbage.
func LiveBytes() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
