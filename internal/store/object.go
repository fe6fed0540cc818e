package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

// Object is one file of a dataset. All its reads see one version.
type Object struct {
	Store Store
	Key   string
	// Name is the path from the dataset's root, so it is the same on a copy.
	Name    string
	Size    int64
	Version string
	// Recorded is set when Size and Version come from an index and not from the store.
	Recorded *Recorded

	repin  sync.Mutex
	pinned atomic.Pointer[string]
}

// URL names the object for people.
func (o *Object) URL() string { return o.Store.URL(o.Key) }

// Open streams bytes [from, to).
func (o *Object) Open(ctx context.Context, from, to int64) (io.ReadCloser, error) {
	if from < 0 || from > to || to > o.Size {
		return nil, fmt.Errorf("%s: bytes %d to %d are needed, but it has %d: it is truncated or corrupt, so copy it again",
			o.URL(), from, to, o.Size)
	}
	if err := o.Outdated(); err != nil {
		return nil, err
	}
	if from == to {
		return io.NopCloser(io.MultiReader()), nil
	}
	body, err := o.read(ctx, from, to, o.pin())
	if errors.Is(err, ErrChanged) && o.Recorded != nil && o.Recorded.Kinship != Original {
		if err = o.adoptCopy(ctx); err == nil {
			body, err = o.read(ctx, from, to, o.pin())
		}
	}
	if err != nil {
		return nil, o.explain(err)
	}
	return explainedBody{body, o}, nil
}

type explainedBody struct {
	io.ReadCloser
	object *Object
}

func (b explainedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	return n, b.object.explain(err)
}

// A store limits each connection's speed, so a large read is cut into parts.
const partBytes, partsAtOnce = 16 << 20, 16

// ReadAt fills p from offset.
func (o *Object) ReadAt(ctx context.Context, p []byte, offset int64) error {
	if len(p) <= partBytes || offset+int64(len(p)) > o.Size || Whole(o.Store) {
		return o.readPart(ctx, p, offset)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(partsAtOnce)
	for from := 0; from < len(p); from += partBytes {
		group.Go(func() error { return o.readPart(ctx, p[from:min(from+partBytes, len(p))], offset+int64(from)) })
	}
	return group.Wait()
}

func (o *Object) readPart(ctx context.Context, p []byte, offset int64) error {
	body, err := o.Open(ctx, offset, offset+int64(len(p)))
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(body, p)
	return err
}

// Bytes returns up to n bytes from offset: fewer where the object ends.
func (o *Object) Bytes(ctx context.Context, offset, n int64) ([]byte, error) {
	p := make([]byte, max(0, min(n, o.Size-offset)))
	return p, o.ReadAt(ctx, p, offset)
}

// Fingerprint hashes a sample of the content. It is part of the index format and of a dataset's identity.
func (o *Object) Fingerprint(ctx context.Context) (uint64, error) {
	if o.Recorded != nil && o.Recorded.Fingerprint != 0 {
		return o.Recorded.Fingerprint, nil
	}
	const piece = 4 << 10
	if o.Size <= 2*piece {
		whole, err := o.Bytes(ctx, 0, o.Size)
		return xxh3.Hash(whole), err
	}
	sample := make([]byte, 2*piece)
	middle := make(chan error, 1)
	go func() { middle <- o.ReadAt(ctx, sample[piece:], o.Size/2) }()
	headErr, middleErr := o.ReadAt(ctx, sample[:piece], 0), <-middle
	if headErr != nil {
		return 0, headErr
	}
	return xxh3.Hash(sample), middleErr
}

func (o *Object) pin() string {
	if version := o.pinned.Load(); version != nil {
		return *version
	}
	return o.Version
}

func (o *Object) read(ctx context.Context, from, to int64, version string) (io.ReadCloser, error) {
	body, info, err := o.Store.Read(ctx, o.Key, Range{Offset: from, Length: to - from, Version: version})
	if err == nil && info.Size != o.Size {
		body.Close()
		return nil, o.changed(info.Size)
	}
	return body, err
}

func (o *Object) explain(err error) error {
	switch {
	case errors.Is(err, ErrChanged) && o.Recorded != nil:
		err = fmt.Errorf("%w (it was replaced after indexing: %s)", err, IndexAgain)
	case errors.Is(err, ErrChanged):
		err = fmt.Errorf("%w (it was replaced after the dataset was opened: open the dataset again)", err)
	}
	return failure{err}
}

type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// Failed reports whether an error comes from reading an Object, and not from what was read.
func Failed(err error) bool { return errors.As(err, new(failure)) }
