package mix

import (
	"context"
	"fmt"
	"slices"

	"headrace/internal/read/loader"
)

// match finds the state's parts by their identity, in any order.
func (m *Mix) match(ctx context.Context, at *place) error {
	for n, saved := range at.Parts {
		i, err := m.find(ctx, saved.State, at.given)
		if err != nil {
			return err
		} else if i < 0 {
			return fmt.Errorf("the state's dataset number %d, of %d samples, is not in this mix, or its files differ: "+
				"to stop reading one, keep it with a weight of 0", n, saved.State.Samples)
		}
		d, _, err := saved.State.Belongs(ctx, m.parts[i])
		if err != nil {
			return err
		} else if saved.Carried < 0 || saved.Carry != nil && int64(len(saved.Carry)) != saved.Carried || !d.Counted() && saved.State.Position == nil ||
			slices.ContainsFunc(saved.Carry, func(id int64) bool { return id < 0 || d.Counted() && id >= d.Stored() }) {
			return errState
		}
		at.given, at.datasets = append(at.given, i), append(at.datasets, d)
	}
	return nil
}

// find returns the first part that a state is of, and that is not taken, or -1.
func (m *Mix) find(ctx context.Context, saved loader.State, taken []int) (int, error) {
	for i, part := range m.parts {
		if identity, err := part.Resumed(ctx, saved.Dataset).Identity(ctx); err != nil || identity == saved.Dataset && !slices.Contains(taken, i) {
			return i, err
		}
	}
	return -1, nil
}

// addParts starts those that the state lacks.
func (m *Mix) addParts(ctx context.Context, at *place, o loader.Options) error {
	for i, part := range m.parts {
		if slices.Contains(at.given, i) {
			continue
		}
		settings := at.Order
		if settings.Seed += int64(len(at.Parts)); !part.Ranged() && part.Draw == nil && settings.Shuffle {
			settings.Share = m.windowShare(i)
		}
		start, err := loader.StartOf(ctx, part, settings, at.firstEpoch)
		if err == nil && (start.Version > 1 || at.firstEpoch > 0) { // later ranks must find the lanes that these chose
			own := at.partOptions(o)
			own.Steps = 0
			start, err = start.Fit(part, own)
		}
		if err != nil {
			return err
		}
		at.Version = stateVersion
		at.Parts, at.given, at.datasets = append(at.Parts, partState{State: start}), append(at.given, i), append(at.datasets, part)
	}
	return nil
}

// windowShare is a streamed part's share of the window. Half of that is split evenly, and half by weight.
func (m *Mix) windowShare(part int) float64 {
	weights, count := make([]float64, len(m.parts)), 0.0
	for i, d := range m.parts {
		if d.Ranged() {
			continue
		}
		for _, change := range m.Schedule {
			weights[i] = max(weights[i], change.Weights[i])
		}
		count++
	}
	if total := sum(weights); total > 0 {
		return (1/count + weights[part]/total) / 2
	}
	return 1 / count
}
