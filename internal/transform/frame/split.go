package frame

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"headrace/internal/format"
	"headrace/internal/table"
	"headrace/internal/transform/metadata"
	"headrace/internal/transform/view"
)

// The versions of splits. The first hashed ids, whole keys and a group's type, which all depend on the other data.
const FirstSides, LatestSides = 1, 2

type splitArguments struct {
	kinded
	splitting
	// Side is "train" or "test". With Folds, Fold says which of them is the test side.
	Side string `json:"side"`
	Fold int64  `json:"fold"`
}

// splitting is what decides each sample's part.
type splitting struct {
	// TestSize is a share or, as an integer, a count.
	TestSize json.Number `json:"test_size,omitempty"`
	Folds    int64       `json:"folds"`
	Seed     int64       `json:"seed"`
	Stratify string      `json:"stratify"`
	Group    string      `json:"group"`
	Version  int64       `json:"version"`
}

// splitter gives each sample a draw, and cuts the draws into parts.
type splitter struct {
	splitting
	frame *Frame
	cuts  cuts
	// exact parts have their sizes to the sample, where no group prevents it.
	exact bool
	// hashed is the group or the key. Without one, samples go by their rows.
	hashed *ref
}

func split(ctx context.Context, f *Frame, a splitArguments) (*Frame, error) {
	s, err := newSplitter(ctx, f, a.splitting)
	if err != nil {
		return nil, err
	} else if a.Side != "train" && a.Side != "test" {
		return nil, misuse(`a split's side is "train" or "test", not %q`, a.Side)
	} else if a.Fold < 0 || a.Fold >= max(1, a.Folds) {
		return nil, misuse("fold is from 0 to %d, not %d", max(1, a.Folds)-1, a.Fold)
	}
	keeps := func(part int64) bool { return (part == a.Fold) == (a.Side == "test") }
	var next *Frame
	if f.View.Counted() {
		next, err = s.ofCounted(ctx, keeps)
	} else {
		next, err = s.ofStream(fmt.Sprintf("split %v %d %q %d %s", s.cuts, s.Seed, s.Group, a.Fold, a.Side), keeps)
	}
	if err != nil {
		return nil, err
	}
	next.splits++
	return next, nil
}

func newSplitter(ctx context.Context, f *Frame, a splitting) (s *splitter, err error) {
	// A side that is split again needs other draws, as its samples were chosen by the first ones.
	a.Seed, a.Version = a.Seed+f.splits<<48, cmp.Or(a.Version, f.sides)
	s = &splitter{splitting: a, frame: f}
	samples, size := f.View.Samples, cmp.Or(a.TestSize, "0.2")
	share, _ := size.Float64() // it is a number
	if _, err := size.Int64(); err == nil {
		s.exact, share = true, share/float64(samples)
	}
	switch {
	case a.Version != FirstSides && a.Version != LatestSides:
		return nil, misuse("a split's version is 1 or 2, not %d", a.Version)
	case !f.View.Counted() && (s.exact || a.Stratify != "" || a.Version == FirstSides):
		return nil, f.View.NeedCounts("split by stratify=, version=1 or a count")
	case a.Folds != 0 && (a.Folds < 2 || a.Folds > samples && samples >= 0):
		return nil, misuse("k is from 2 to the number of samples, not %d", a.Folds)
	case a.Folds != 0:
		for fold := range a.Folds - 1 {
			s.cuts = append(s.cuts, float64(fold+1)/float64(a.Folds))
		}
	case share <= 0 || share >= 1:
		return nil, misuse("test_size is a share between 0 and 1, or a count below the number of samples, not %s", size)
	default:
		s.cuts = cuts{share}
	}
	names, err := f.Names(ctx)
	if err == nil && (a.Group != "" || slices.Contains(names, table.Key)) {
		s.hashed, err = f.find(ctx, cmp.Or(a.Group, table.Key))
	}
	return s, err
}

func (s *splitter) refs() []*ref {
	if s.hashed == nil {
		return nil
	}
	return []*ref{s.hashed}
}

// draws has each sample's draw in the upper half. The lower half ranks samples that share one.
func (s *splitter) draws(p *part) ([]uint64, error) {
	const lower = 1<<32 - 1
	draws, start, first := make([]uint64, p.rows), startOf(s.Seed), s.Version == FirstSides
	if s.hashed == nil {
		var last *format.Shard
		var own uint64
		for i, id := range p.ids {
			shard, row := s.place(p, id)
			if shard != last {
				last, own = shard, startIn(shard, start)
			}
			if draws[i] = mix(own^uint64(row))&^lower | mix(uint64(id))&lower; first {
				draws[i] = mix(start^uint64(id)) &^ lower
			}
		}
		return draws, nil
	}
	values, err := p.sound(s.hashed, "a split")
	loose := s.frame.View.Shards[0].Object == nil
	for i, value := range values {
		switch {
		case first || s.Group == table.Key || s.Group == "" && !loose:
			draws[i] = value.hash(start) &^ lower
		case s.Group != "":
			draws[i] = value.canonical().hash(start) &^ lower
		default:
			draws[i] = ofText(ownName(value.text)).hash(start)&^lower | value.hash(start)&lower
		}
	}
	return draws, err
}

func (s *splitter) place(p *part, id int64) (*format.Shard, int64) {
	if p.shard != nil {
		return p.shard, id
	}
	shard, row, _ := s.frame.View.Find(id)
	return s.frame.View.Shards[shard], row
}

func (s *splitter) ofStream(change string, keeps func(part int64) bool) (*Frame, error) {
	return s.frame.streamed(change, &stage{refs: s.refs(), needsRows: s.hashed == nil, judge: func(p *part) ([]bool, []int64, error) {
		draws, err := s.draws(p)
		keep := make([]bool, len(draws))
		for i, draw := range draws {
			keep[i] = keeps(s.cuts.ofDraw(draw))
		}
		return keep, nil, err
	}})
}

func (s *splitter) ofCounted(ctx context.Context, keeps func(part int64) bool) (*Frame, error) {
	var r result
	var err error
	if s.hashed != nil || s.Stratify != "" {
		r, err = s.frame.remembered(ctx, s.splitting, func() (result, error) { return s.assign(ctx) })
	} else if r, err = s.assign(ctx); len(r.Notices) > 0 { // which reads nothing
		s.frame.View.Notify(r.Notices[0])
	}
	if err != nil {
		return nil, err
	}
	parts, err := r.Arrays[0].Whole()
	if err != nil {
		return nil, err
	}
	bits, _ := maskOf(parts.Len(), func(position int64) bool { return keeps(parts.At(position)) })
	return s.frame.keep(bits.array())
}

// assign gives each position its part.
func (s *splitter) assign(ctx context.Context) (r result, err error) {
	f, samples, refs := s.frame, s.frame.View.Samples, s.refs()
	parts, ranked := view.NewNumbers(samples, int64(len(s.cuts))), s.exact || s.Stratify != ""
	var draws []uint64
	var strata *classes
	if ranked {
		draws, strata = make([]uint64, samples), oneClass(samples)
	}
	if s.Stratify != "" {
		if strata, err = newClasses(ctx, f, s.Stratify, "stratify"); err != nil {
			return r, err
		}
		refs = append(refs, strata.ref)
	}
	err = f.each(ctx, refs, metadata.Query{Typed: s.Version == FirstSides}, func(p *part) error {
		own, err := s.draws(p)
		for i := 0; err == nil && i < p.rows; i++ {
			if ranked {
				draws[p.positions[i]] = own[i]
			} else {
				parts.Set(p.positions[i], s.cuts.ofDraw(own[i]))
			}
		}
		if err == nil && s.Stratify != "" {
			err = strata.add(p)
		}
		return err
	})
	if err != nil {
		return r, err
	}
	if phases := []float64{0.5}; ranked {
		if s.Stratify != "" {
			phases = phasesOf(strata.sorted(), s.Seed)
		}
		if s.Group == "" {
			s.cuts.byRank(draws, strata, phases, parts)
		} else {
			s.cuts.byGroup(draws, strata, phases, parts)
		}
	}
	r.Arrays = []view.Array{parts.Array()}
	r.Notices, err = s.checkSizes(parts)
	return r, err
}

func (s *splitter) checkSizes(parts *view.Numbers) (notices []string, _ error) {
	sizes, samples := make([]int64, len(s.cuts)+1), float64(parts.Len())
	for position := range parts.Len() {
		sizes[parts.At(position)]++
	}
	cause, whole := fmt.Sprintf("have too few values of %q", s.Group), table.ID
	if s.hashed != nil {
		whole = table.Key
	}
	if s.Group == "" {
		cause = fmt.Sprintf("are few, or share their names or rows with those of other folders or files, which group=%q tells apart", whole)
	}
	if slices.Contains(sizes, 0) {
		return nil, fmt.Errorf("%s: a part of the split would be empty, as its %d samples %s: ask for larger parts, or try another seed",
			s.frame.label(), parts.Len(), cause)
	}
	wanted := s.cuts[0] * samples
	if off := math.Abs(float64(sizes[0]) - wanted); s.Group == "" && off > 6*math.Sqrt(wanted) && off > wanted/4 {
		notices = []string{fmt.Sprintf("%s: a part of the split has %d samples for about %.0f, as the samples %s", s.frame.label(), sizes[0], wanted, cause)}
	}
	return notices, nil
}
