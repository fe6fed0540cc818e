package frame

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"sync"

	"headrace/internal/transform/metadata"
	"headrace/internal/transform/view"
)

// finder has the keys' 64-bit hashes in order, and their positions.
type finder struct {
	hashes, positions *view.Numbers
	hasText           bool
}

// Find returns the position of each key in a column, or -1. AreText says that the keys are not numbers.
func (f *Frame) Find(ctx context.Context, name string, keys []string, areText []bool) ([]int64, error) {
	if err := f.View.NeedCounts("lookups"); err != nil {
		return nil, err
	}
	known, ok := f.finders.Load(name)
	if !ok {
		made, err := f.newFinder(ctx, name)
		if err != nil {
			return nil, err
		}
		known, _ = f.finders.LoadOrStore(name, made)
	}
	index, found := known.(*finder), make([]int64, len(keys))
	for i, key := range keys {
		if areText[i] && !index.hasText {
			return nil, misuse("%s: %s holds whole numbers, so %q is no key of it", f.label(), name, key)
		} else if !areText[i] && index.hasText {
			return nil, misuse("%s: %s holds text, so %s is no key of it", f.label(), name, key)
		}
		positions := index.of(key)
		// A view may hold one sample several times, and that is no conflict.
		if slices.ContainsFunc(positions, func(position int64) bool { return f.View.ID(position) != f.View.ID(positions[0]) }) {
			return nil, fmt.Errorf("%s has duplicate keys: %s is %q at %d positions, such as %v. Read those with ds[positions]",
				f.label(), name, key, len(positions), positions[:min(5, len(positions))])
		}
		found[i] = append(positions, -1)[0]
	}
	return found, nil
}

func (x *finder) of(key string) (positions []int64) {
	hash := int64(ofText(key).hash(0))
	at := int64(sort.Search(int(x.hashes.Len()), func(i int) bool { return x.hashes.At(int64(i)) >= hash }))
	for ; at < x.hashes.Len() && x.hashes.At(at) == hash; at++ {
		positions = append(positions, x.positions.At(at))
	}
	return positions
}

func (f *Frame) newFinder(ctx context.Context, name string) (*finder, error) {
	column, err := f.find(ctx, name)
	if err != nil {
		return nil, err
	}
	r, err := f.remembered(ctx, "find "+name, func() (result, error) {
		var mutex sync.Mutex
		pairs, hasText := make([][2]int64, 0, f.View.Samples), false
		err := f.each(ctx, []*ref{column}, metadata.Query{}, func(p *part) error {
			values, err := p.scalars(column, "get")
			if err != nil {
				return err
			}
			own, err := keysOf(values, name)
			mutex.Lock()
			defer mutex.Unlock()
			hasText = hasText || own.hasText
			for i, key := range own.texts {
				if key != noKey {
					pairs = append(pairs, [2]int64{int64(ofText(key).hash(0)), p.positions[i]})
				}
			}
			return err
		})
		slices.SortFunc(pairs, func(a, b [2]int64) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
		hashes, positions := view.NewNumbers(int64(len(pairs)), 1<<62), view.NewNumbers(int64(len(pairs)), f.View.Samples)
		for i, pair := range pairs {
			hashes.Set(int64(i), pair[0])
			positions.Set(int64(i), pair[1])
		}
		return result{Arrays: []view.Array{hashes.Array(), positions.Array()}, Note: strconv.FormatBool(hasText)}, err
	})
	x := &finder{hasText: r.Note == "true"}
	if err == nil {
		x.hashes, err = r.Arrays[0].Whole()
	}
	if err == nil {
		x.positions, err = r.Arrays[1].Whole()
	}
	return x, err
}
