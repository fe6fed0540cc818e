package index

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// A scan looks for the saved records of many shards at once, and reads fewer of them whole.
const shardsAtOnce, wholeShardsAtOnce = 256, 32

// Build says how to scan.
type Build struct {
	// Output, if set, takes the records in place of the cache folder.
	Output *source.Folder
	// Damaged, if set, is told of each shard that breaks off, whose earlier samples are then kept.
	Damaged func(error)
	// Progress is told the bytes of the shards done so far.
	Progress func(done, total int64)
	Notify   func(message string)
}

// Scan gives every missing shard its layout. Each is saved when it is done, so an interrupted scan goes on.
func (x *Index) Scan(ctx context.Context, build Build) error {
	cache, err := CacheFolder(ctx)
	if err != nil {
		return err
	}
	missing := x.Missing()
	var done, total int64
	for _, shard := range missing {
		total += Size(shard)
	}
	scan := scanner{Index: x, Build: build, cache: &cache, turn: turn{shards: missing}, reading: make(chan struct{}, wholeShardsAtOnce)}
	defer scan.turn.end()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(shardsAtOnce)
	var mutex sync.Mutex
	for _, shard := range missing {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			r, err := scan.record(ctx, shard)
			if err != nil {
				return err
			}
			mutex.Lock()
			defer mutex.Unlock()
			done += Size(shard)
			build.Progress(done, total)
			if shard.Object != nil && shard.Object.Recorded == nil {
				if r.Versions == nil && build.Output == nil {
					// The tables and counts that came with an older record are named after this version.
					shard.Object.Version = store.Portable(shard.Object.Version)
				}
				shard.Object.Recorded = &store.Recorded{Fingerprint: r.Fingerprint}
			}
			return x.adopt(shard, r.record, &r.summary)
		})
	}
	if err := group.Wait(); err != nil || len(x.Missing()) == 0 {
		return err
	}
	return context.Canceled
}

// Size is the bytes of a shard's objects.
func Size(shard *format.Shard) (size int64) {
	if shard.Object != nil {
		return shard.Object.Size
	}
	for _, part := range shard.Parts {
		size += part.Size
	}
	return size
}

type scanner struct {
	*Index
	Build
	cache      *source.Folder
	reading    chan struct{}
	turn       turn
	unwritable sync.Once
}

// record finds or makes a shard's record, and sees that it lies where it should.
func (s *scanner) record(ctx context.Context, shard *format.Shard) (*scanned, error) {
	name := RecordName(s.variant, shard)
	if s.Output != nil {
		if r := s.saved(ctx, s.Output, name, shard); r != nil {
			return r, nil
		}
	}
	r := s.saved(ctx, s.cache, name, shard)
	if r == nil && s.Output == nil {
		s.awaitTurn(ctx)
		r = s.saved(ctx, s.cache, name, shard)
	}
	var err error
	switch {
	case r != nil && s.Output == nil:
		return r, nil
	case r != nil:
		r.bytes, err = r.object().Bytes(ctx, 0, r.size)
	default:
		r, err = s.scan(ctx, shard)
		if r != nil && err != nil && s.Damaged != nil {
			s.Damaged(err)
			return r, nil // not saved, so that every later open meets the damage too
		}
	}
	if err != nil {
		return nil, err
	}
	if s.Output != nil {
		return r, r.save(ctx, s.Output, name)
	}
	if err := r.save(ctx, s.cache, name); err != nil && ctx.Err() == nil {
		s.unwritable.Do(func() {
			s.Notify(fmt.Sprintf("the index stays in memory, as it cannot be saved (set XDG_CACHE_HOME to another folder): %v", err))
		})
	}
	return r, nil
}

// saved returns nil for a record that is absent or unusable: either way, the shard is scanned.
func (s *scanner) saved(ctx context.Context, folder *source.Folder, name string, shard *format.Shard) *scanned {
	r, err := readRecord(ctx, folder, name)
	if err != nil || rewritten(shard, r.Versions) {
		return nil
	}
	if weaklyVersioned(shard) {
		if fingerprint, err := shard.Object.Fingerprint(ctx); err != nil || fingerprint != r.Fingerprint {
			return nil
		}
	}
	return r
}

// weaklyVersioned is true of a web object without an ETag. Its URL, which lacks the query, may stand for other content too.
func weaklyVersioned(shard *format.Shard) bool {
	return shard.Object != nil && (shard.Object.Version == "" || strings.HasSuffix(shard.Object.Version, " GMT"))
}

func (s *scanner) scan(ctx context.Context, shard *format.Shard) (*scanned, error) {
	if !shard.Counted {
		s.reading <- struct{}{}
		defer func() { <-s.reading }()
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return scanShard(ctx, s.reader, shard)
}

// RecordOf scans a shard, and returns its record as it is stored.
func RecordOf(ctx context.Context, reader format.Reader, shard *format.Shard) ([]byte, error) {
	r, err := scanShard(ctx, reader, shard)
	if err != nil {
		return nil, err
	}
	return r.bytes, nil
}

// scanShard returns both a record and an error for a shard that breaks off.
func scanShard(ctx context.Context, reader format.Reader, shard *format.Shard) (*scanned, error) {
	layout, damage := reader.Scan(ctx, shard)
	if corrupt := new(format.Corrupt); damage != nil && !errors.As(damage, &corrupt) {
		return nil, damage
	} else if layout == nil {
		layout = &format.Layout{Schema: arrow.NewSchema(nil, nil)}
	}
	var fingerprint uint64
	if shard.Object != nil && !shard.Counted || weaklyVersioned(shard) {
		var err error
		if fingerprint, err = shard.Object.Fingerprint(ctx); err != nil {
			return nil, err
		}
	}
	r, err := newRecord(layout, fingerprint, wholeVersions(shard))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shard.URL(), err)
	}
	return r, damage
}
