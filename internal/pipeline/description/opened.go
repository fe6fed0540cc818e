package description

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/pipeline"
	"headrace/internal/pipeline/mix"
	"headrace/internal/read/loader"
	"headrace/internal/transform/decode"
	"headrace/internal/transform/frame"
	"headrace/internal/transform/recipe"
)

// Opened is what a description stands for.
type Opened struct {
	pipeline.Plan
	// Parts are the datasets of a mix, or the only one.
	Parts []*dataset.Dataset
	// Samples is the length of an epoch, or -1.
	Samples int64

	sources  []source
	settings *mix.Settings
}

type source struct {
	views  *recipe.Views
	recipe recipe.Recipe
}

func (o *Opened) apply(ctx context.Context) error {
	for _, s := range o.sources {
		made, err := s.views.Apply(ctx, s.recipe)
		if err != nil {
			return err
		}
		o.Parts = append(o.Parts, made.View)
	}
	if o.settings == nil {
		o.Plan, o.Samples = pipeline.Of(o.Parts[0]), o.Parts[0].Samples
		return nil
	}
	m, err := mix.New(o.Parts, *o.settings)
	if err == nil {
		o.Plan, o.Samples = m, m.Samples
	}
	return err
}

// Resumed stays on the earlier sides of splits, if a state went on with those.
func (o *Opened) Resumed(ctx context.Context) (*Opened, error) {
	resumed := &Opened{sources: slices.Clone(o.sources), settings: o.settings}
	for i, s := range o.sources {
		if s.views.Resumed.Load() {
			resumed.sources[i].recipe.Sides = frame.FirstSides
		}
	}
	return resumed, resumed.apply(ctx)
}

// Single is the dataset, unless it is a mix.
func (o *Opened) Single() (*dataset.Dataset, error) {
	if o.settings != nil {
		return nil, errors.New("a mix is only read in batches: describe one of its datasets for this")
	}
	return o.Parts[0], nil
}

// Output is the schema of the batches.
func (o *Opened) Output(options loader.Options) *arrow.Schema {
	pad := o.Masks(options)
	if m, ok := o.Plan.(*mix.Mix); ok {
		return decode.New(m.BatchSchema(options.WithIDs, pad), 1).Output
	}
	return decode.New(loader.NewColumns(o.Parts[0], options.WithIDs, pad).Output, 1).Output
}

func (d Description) mixSettings() (*mix.Settings, error) {
	s := &mix.Settings{All: d.Epoch == "all_exhausted"}
	if !s.All && d.Epoch != "" && d.Epoch != "first_exhausted" {
		if s.Samples, _ = strconv.ParseInt(d.Epoch, 10, 64); s.Samples < 1 {
			return nil, fmt.Errorf("epoch is first_exhausted, all_exhausted or a number of samples, not %q", d.Epoch)
		}
	}
	var weights []float64
	var schedule map[string][]float64
	if d.Weights.IsZero() {
		schedule = nil
	} else if d.Weights.Decode(&weights) == nil {
		schedule = map[string][]float64{"0": weights}
	} else if d.Weights.Decode(&schedule) != nil {
		return nil, errors.New("weights is a list of numbers, or a mapping from the steps at which they start to such lists")
	}
	byStep := map[int64][]float64{}
	for name, weights := range schedule {
		step, err := strconv.ParseInt(name, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("weights start at a step, which %q is not", name)
		}
		byStep[step] = weights
	}
	for _, step := range slices.Sorted(maps.Keys(byStep)) {
		s.Schedule = append(s.Schedule, mix.Change{Step: step, Weights: byStep[step]})
	}
	if len(d.Source) > 0 {
		return nil, errors.New("a description has a source or a mix, and not both")
	}
	for _, view := range d.Views {
		if view["decode"] == nil && view["rename"] == nil {
			return nil, errors.New("a mix takes only decode and rename: give other views to its datasets")
		}
	}
	return s, nil
}
