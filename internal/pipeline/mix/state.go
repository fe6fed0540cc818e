package mix

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"headrace/internal/catalog/dataset"
	"headrace/internal/order"
	"headrace/internal/pipeline"
	"headrace/internal/read/loader"
)

// stateVersion covers the deal, and state's JSON, which docs/stored-formats.md specifies.
const stateVersion = 2

const kind = "mix"

// state is the place before the next batch. A cut is the start, or the last change of batching.
type state struct {
	Version int            `json:"version"`
	Kind    string         `json:"kind"`
	Order   order.Settings `json:"order"`
	// Epoch counts passes, and Taken the samples of this pass on all ranks. Steps came before the cut.
	Epoch int64 `json:"epoch"`
	Taken int64 `json:"taken"`
	Steps int64 `json:"steps"`
	stretch
	Parts []partState `json:"parts"`
}

// stretch is what was Dealt after a cut, at Step samples a step.
type stretch struct {
	Step int64 `json:"step"`
	// WorldSize is set where a part's order depends on it: it is the ranks at the cut. The next two are those of timeline.
	WorldSize   int64   `json:"world_size,omitempty"`
	Interleaved int64   `json:"interleaved,omitempty"`
	Wheel       wheel   `json:"wheel,omitempty"`
	Dealt       int64   `json:"dealt"`
	Phases      []phase `json:"phases"`
}

func (s stretch) along(phases []phase) timeline {
	return timeline{phases: phases, columns: s.Step, ranks: s.Interleaved, wheel: s.Wheel}
}

// partState is where a part stood at the cut.
type partState struct {
	State loader.State `json:"state"`
	// Carried samples were left in steps that were begun before the cut, and come first: sample i in column i mod Step.
	// Carry names them until all are delivered.
	Carried int64   `json:"carried,omitempty"`
	Carry   []int64 `json:"carry,omitempty"`
	Files   files   `json:"files,omitzero"`
	// Dropped is set while the mix lacks the part. A cut needs its data, so the first that it missed waits in Behind.
	Dropped bool     `json:"dropped,omitempty"`
	Behind  *stretch `json:"behind,omitempty"`
}

// place is a state, fitted to a mix and a loader.
type place struct {
	state
	timeline timeline
	// given has, for each of the state's parts, its number in the mix or absent, and datasets the data as that state reads it.
	given    []int
	datasets []*dataset.Dataset
	// adjacent is how many columns in a row one rank has.
	adjacent int64
	// firstEpoch is the one that new parts begin with.
	firstEpoch int64
}

// State checks a start, and returns it as it would be saved.
func (m *Mix) State(ctx context.Context, o loader.Options, from pipeline.From) (any, error) {
	at, err := m.place(ctx, o, from)
	return at.state, err
}

var errState = errors.New("this is not the state of a loader over a mix: pass what its state_dict() returned")

func (m *Mix) place(ctx context.Context, o loader.Options, from pipeline.From) (at place, err error) {
	at.state = state{Version: stateVersion, Kind: kind, Order: o.Order, stretch: stretch{Step: stepOf(o)}}
	if len(from.State) > 0 {
		if at.state, err = gather(from.State); err != nil {
			return at, err
		}
	} else if pass := m.passSteps(o) * stepOf(o); from.Epoch < 0 || from.Epoch > mostSamples/max(1, pass) {
		return at, fmt.Errorf("the mix has no epoch %d", from.Epoch)
	} else {
		at.Epoch, at.Dealt = from.Epoch, from.Epoch*pass
		if !m.counted() { // whose place so far on only reading would find
			at.Steps, at.Dealt, at.firstEpoch = from.Epoch*m.passSteps(o), 0, from.Epoch
		}
	}
	// Ranks take the columns of an unshuffled mix in turn, as they do the samples of one dataset.
	if at.adjacent = o.BatchSize; !at.Order.Shuffle && m.counted() {
		at.adjacent = 1
	}
	if err := m.match(ctx, &at, o); err != nil {
		return at, err
	}
	if err := m.batch(&at, o, len(from.State) == 0); err != nil {
		return at, err
	}
	if err := m.startParts(ctx, &at, o); err != nil {
		return at, err
	}
	m.schedule(&at, len(from.State) == 0)
	return at, nil
}

// batch fits the state to the loader's batching, with a cut if that is another, or if a part has to begin again.
func (m *Mix) batch(at *place, o loader.Options, fresh bool) (err error) {
	anew := fresh || at.Step != stepOf(o) || at.Dealt%(o.BatchSize*o.WorldSize) != 0
	returned := make([]bool, len(at.Parts))
	for n, d := range at.datasets {
		anew = anew || d == nil && at.given[n] != absent || d != nil && at.Parts[n].State.Outdated(d)
		if behind := at.Parts[n].Behind; d != nil && behind != nil {
			if at.Parts[n], err = at.Parts[n].cut(d, o, *behind, behind.countsOf(n)); err != nil {
				return err
			}
			returned[n] = true
		}
	}
	if anew && !fresh {
		if err := at.cut(o); err != nil {
			return err
		}
	}
	if anew {
		if at.Version, at.WorldSize, at.Interleaved, at.Wheel = stateVersion, 0, 0, 0; !at.Order.Shuffle {
			at.WorldSize = o.WorldSize
		}
		if at.adjacent == 1 && !at.Order.Shuffle {
			at.Interleaved = o.WorldSize
		}
		if m.hasWindows() && at.Step >= leastColumns {
			at.Wheel = wheelFor(at.Step)
		}
	}
	for n, d := range at.datasets {
		if saved := at.Parts[n].State; d != nil && (anew || returned[n]) && (saved.Version > 1 || saved.Outdated(d)) {
			if at.Parts[n].State, err = saved.Fit(d, at.partOptions(o)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (at *place) partOptions(o loader.Options) loader.Options {
	o.Adjacent = at.adjacent
	return partOptions(o, at.Step, o.WorldSize, at.WorldSize)
}

// column is the one that a slot of a rank's step reads.
func column(o loader.Options, adjacent, slot int64) int64 {
	return (slot/adjacent*o.WorldSize+o.Rank)*adjacent + slot%adjacent
}

// gather parses the state of one rank, or merges those of all.
func gather(text []byte) (s state, err error) {
	texts, err := loader.Ungather(text)
	for i := 0; i < len(texts) && err == nil; i++ {
		var other state
		if other, err = parse(texts[i]); i == 0 {
			s = other
		}
		for n := range min(len(s.Parts), len(other.Parts)) {
			s.Parts[n].State = s.Parts[n].State.Merge(other.Parts[n].State)
		}
	}
	return s, err
}

func parse(text []byte) (s state, err error) {
	var head struct{ Version int }
	if json.Unmarshal(text, &head) == nil && head.Version > stateVersion {
		return s, errors.New("the state was saved by a newer Headrace: upgrade to resume from it")
	}
	if json.Unmarshal(text, &s) != nil || s.Kind != kind || s.Version < 1 || len(s.Parts) == 0 || len(s.Parts) > mostParts ||
		min(s.Epoch, s.Taken, s.Steps) < 0 || s.Steps > mostSamples || !s.isSound(len(s.Parts)) {
		return s, errState
	}
	for _, p := range s.Parts {
		if p.Carried < 0 || p.Carry != nil && int64(len(p.Carry)) != p.Carried || p.Behind != nil && !p.Behind.isSound(len(s.Parts)) {
			return s, errState
		}
	}
	return s, nil
}

func (s stretch) isSound(parts int) bool {
	for i, p := range s.Phases {
		if _, err := shares(p.Weights, len(p.Weights)); len(p.Weights) > parts || err != nil || p.From >= s.Dealt || i > 0 && p.From <= s.Phases[i-1].From {
			return false
		}
	}
	return s.Step >= 1 && s.Step <= 1<<24 && min(s.Dealt, s.WorldSize, s.Interleaved, int64(s.Wheel)) >= 0 && s.Dealt <= mostSamples && s.Wheel < circle &&
		s.Step%max(1, s.WorldSize) == 0 && s.Step%max(1, s.Interleaved) == 0 && (s.Dealt == 0 || len(s.Phases) > 0 && s.Phases[0].From == 0)
}

// schedule keeps the past from the state, unless there is none to keep, and takes the future from the mix.
func (m *Mix) schedule(at *place, fromStart bool) {
	phases, now := slices.Clone(at.Phases), at.Dealt
	if fromStart {
		now = 0
	}
	for i, change := range m.Schedule {
		if change.Step-at.Steps > mostSamples/at.Step {
			break
		} else if i+1 < len(m.Schedule) && m.Schedule[i+1].Step-at.Steps <= now/at.Step {
			continue
		}
		weights := make([]float64, len(at.given))
		for n, i := range at.given {
			if i != absent {
				weights[n] = change.Weights[i]
			}
		}
		if len(phases) == 0 || !sameWeights(phases[len(phases)-1].Weights, weights) {
			phases = append(phases, phase{From: max(now, (change.Step-at.Steps)*at.Step), Weights: weights})
		}
	}
	at.timeline = at.along(phases)
	at.Phases = at.timeline.until(at.Dealt)
}

// sameWeights allows for parts that were added with no weight, and for a sum that was taken in another order.
func sameWeights(before, after []float64) bool {
	for i, weight := range after {
		if i < len(before) {
			weight -= before[i]
		}
		if weight > 1e-12 || weight < -1e-12 {
			return false
		}
	}
	return true
}
