package parquet

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"headrace/internal/store"
)

const (
	// smallExtent is the most that is read whole, together with its neighbours, and not a piece at a time.
	// For a column that is decoded at once, that is sharedExtent.
	smallExtent  = 64 << 10
	sharedExtent = 2 << 20
	// One request covers at most mergedExtent, and passes over gaps of at most mergeGap.
	mergedExtent = 2 << 20
	mergeGap     = 1 << 10
	maxRequests  = 32
)

// fetcher starts the requests of a row group together, so that it waits for the store once.
type fetcher struct {
	ctx    context.Context
	object *store.Object
	// partial is set if other streams may want other rows of the same pages.
	partial bool
	small   []wanted
}

// wanted is an input to load. It is brief if it is read to its end at once.
type wanted struct {
	*input
	brief bool
}

// add returns an input, which is ready after start.
func (f *fetcher) add(e extent, brief bool) *input {
	in := newInput(f.ctx, f.object, e)
	if in.loaded = e.size() <= smallExtent || brief && e.size() <= sharedExtent; in.loaded {
		f.small = append(f.small, wanted{in, brief})
	}
	return in
}

// start loads the small inputs, and makes the first requests of the leaves' others.
func (f *fetcher) start(leaves []*leaf) error {
	var requests errgroup.Group
	requests.SetLimit(maxRequests)
	for _, l := range leaves {
		if in := l.awaited(); in != nil {
			requests.Go(in.open)
		}
	}
	slices.SortFunc(f.small, func(a, b wanted) int { return cmp.Compare(a.pos, b.pos) })
	for rest := f.small; len(rest) > 0; {
		run, n := extent{rest[0].pos, rest[0].end}, 1
		for ; n < len(rest) && rest[n].pos-run.to <= mergeGap && rest[n].end-run.from <= mergedExtent; n++ {
			run.to = max(run.to, rest[n].end)
		}
		inputs := rest[:n]
		requests.Go(func() error { return f.load(run, inputs) })
		rest = rest[n:]
	}
	return requests.Wait()
}

func (f *fetcher) load(run extent, inputs []wanted) (err error) {
	read := func() ([]byte, int64, error) {
		data := make([]byte, run.size())
		return data, run.size(), f.object.ReadAt(f.ctx, data, run.from)
	}
	var data []byte
	if f.partial {
		data, err = sharedBytes.Get(f.ctx, piece{f.object, run}, read)
	} else {
		data, _, err = read()
	}
	if err != nil {
		return err
	}
	for _, in := range inputs {
		if in.ahead = data[in.pos-run.from : in.end-run.from]; !in.brief {
			in.ahead = bytes.Clone(in.ahead)
		}
	}
	return nil
}
