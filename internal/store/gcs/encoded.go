package gcs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/storage/v1"

	"headrace/internal/store"
	"headrace/internal/store/remote"
)

// An object that was uploaded with `gcloud storage cp -z` lies compressed, under its plain name. Those
// that our formats unpack themselves are read as they lie, by range. Any other is inflated here, whole.
const largestInflated = 32 << 20

const encodedRemedy = "upload it again without -z or -Z"

var unpackedByFormats = []string{".gz", ".gzip", ".tgz", ".tar", ".jsonl", ".ndjson", ".csv", ".tsv", ".tfrecord", ".tfrecords"}

func formatsUnpack(key string) bool {
	return slices.Contains(unpackedByFormats, strings.ToLower(path.Ext(key)))
}

func inflates(o *storage.Object) bool {
	return o.ContentEncoding == "gzip" && !formatsUnpack(o.Name) && o.Size >= 4 && o.Size <= largestInflated
}

// info has the size that readers see. That of inflated content is in the last bytes of its gzip.
func (s *Store) info(ctx context.Context, o *storage.Object) (store.Info, error) {
	info := stored(o)
	if !inflates(o) {
		return info, nil
	}
	trailer, err := s.tail(ctx, info, 4)
	if err == nil {
		info.Size = int64(binary.LittleEndian.Uint32(trailer))
	}
	return info, err
}

func (s *Store) infos(ctx context.Context, objects []*storage.Object) ([]store.Info, error) {
	objects = slices.DeleteFunc(objects, func(o *storage.Object) bool { return partName.MatchString(o.Name) })
	infos := make([]store.Info, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i, o := range objects {
		if infos[i] = stored(o); inflates(o) {
			group.Go(func() (err error) {
				infos[i], err = s.info(ctx, o)
				return remote.Name(s, o.Name, err)
			})
		}
	}
	return infos, group.Wait()
}

func (s *Store) tail(ctx context.Context, stored store.Info, n int64) ([]byte, error) {
	body, _, _, err := s.readStored(ctx, stored.Key, store.Range{Offset: stored.Size - n, Length: n, Version: stored.Version})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := make([]byte, n)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, store.Transient(fmt.Errorf("the body broke off (%v): check the network", err))
	}
	return data, nil
}

// readEncoded reads a range of an object's inflated content. If it is not encoded, the failure of the plain read stands.
func (s *Store) readEncoded(ctx context.Context, key string, r store.Range, failure error) (io.ReadCloser, store.Info, error) {
	o, err := s.describe(ctx, key)
	if err != nil {
		return nil, store.Info{}, err
	}
	info := stored(o)
	switch {
	case o.ContentEncoding != "gzip" || r.Version != "" && r.Version != info.Version:
		return nil, info, cmp.Or(failure, store.ErrChanged)
	case !inflates(o):
		return nil, info, fmt.Errorf("%w: it is stored with Content-Encoding: gzip, so it cannot be read by range: %s", store.ErrUnsupported, encodedRemedy)
	}
	stored, err := s.tail(ctx, info, info.Size)
	if err != nil {
		return nil, info, err
	}
	if info.Size = int64(binary.LittleEndian.Uint32(stored[len(stored)-4:])); r.Offset+r.Length > info.Size {
		return nil, info, fmt.Errorf("%w: it has %d bytes, and %d are needed", store.ErrChanged, info.Size, r.Offset+r.Length)
	}
	plain, err := inflate(stored, info.Size, r)
	if err != nil {
		return nil, info, fmt.Errorf("%w: it is stored with Content-Encoding: gzip, and %v: %s", store.ErrUnsupported, err, encodedRemedy)
	}
	return io.NopCloser(plain), info, nil
}

// inflate first counts the content, as the trailer tells the size only of one gzip member below 4 GiB.
func inflate(stored []byte, size int64, r store.Range) (io.Reader, error) {
	plain, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, errors.New("is no gzip")
	}
	if n, err := io.Copy(io.Discard, io.LimitReader(plain, size+1)); err != nil || n != size {
		return nil, errors.New("is not one whole gzip stream")
	}
	if err = plain.Reset(bytes.NewReader(stored)); err == nil {
		_, err = io.CopyN(io.Discard, plain, r.Offset)
	}
	return io.LimitReader(plain, r.Length), err
}
