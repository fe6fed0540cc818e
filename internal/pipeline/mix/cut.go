package mix

import (
	"slices"

	"headrace/internal/read/loader"
)

// carriedIn counts the carried samples of a column.
func (s state) carriedIn(part int, column int64) int64 {
	return timeline{columns: s.Step}.draws(column, s.Parts[part].Carried)
}

// partOptions read a part as an endless stream, a whole step's share at a time.
func partOptions(o loader.Options, step, worldSize, slices int64) loader.Options {
	o.BatchSize, o.Accumulate, o.WorldSize, o.Steps, o.DropLast, o.Slices = step/worldSize, 1, worldSize, 1<<36, false, slices
	return o
}

// cut starts the columns anew. The columns have come unequally far in each part, so what the slower ones have left of
// the part's begun steps is carried over.
func (at *place) cut(o loader.Options) error {
	past := timeline{phases: at.Phases, columns: at.Step, ranks: at.Interleaved}
	counts := make([][]int64, at.Step)
	for column := range counts {
		counts[column] = make([]int64, len(at.Parts))
		past.count(int64(column), at.Dealt, counts[column])
	}
	before := partOptions(o, at.Step, max(1, at.WorldSize), at.WorldSize)
	before.Rank = 0
	for n, part := range at.Parts {
		var carry, left []int64
		rows := int64(0)
		for column := range at.Step {
			rows = max(rows, counts[column][n]-at.carriedIn(n, column))
		}
		for i, id := range part.Carry {
			if int64(i)/at.Step >= counts[int64(i)%at.Step][n] {
				carry = append(carry, id)
			}
		}
		for column := range at.Step {
			for row := max(0, counts[column][n]-at.carriedIn(n, column)); row < rows; row++ {
				left = append(left, row*at.Step+column)
			}
		}
		d := at.datasets[n]
		slices.Sort(left)
		ids, err := part.State.Peek(d, before, left)
		if err == nil && rows > 0 {
			part.State, err = part.State.Skip(d, before, rows*at.Step)
		}
		if err != nil {
			return err
		}
		carry = append(carry, ids...)
		at.Parts[n] = partState{State: part.State, Carried: int64(len(carry)), Carry: carry}
	}
	if o.Steps > 0 {
		at.Taken = at.Taken / at.Step * stepOf(o) // a pass is a number of steps, whatever their size
	}
	at.Steps, at.Dealt, at.Phases, at.Step = at.Steps+(at.Dealt+at.Step-1)/at.Step, 0, nil, stepOf(o)
	return nil
}

// dropCarried forgets the carried samples once all columns are past them.
func (at *place) dropCarried() {
	if !slices.ContainsFunc(at.Parts, func(p partState) bool { return p.Carry != nil }) {
		return
	}
	needed, counts := make([]bool, len(at.Parts)), make([]int64, len(at.Parts))
	for column := range at.Step {
		at.timeline.count(column, at.Dealt, counts)
		for n, count := range counts {
			needed[n] = needed[n] || count < at.carriedIn(n, column)
		}
	}
	at.Parts = slices.Clone(at.Parts)
	for n := range at.Parts {
		if !needed[n] {
			at.Parts[n].Carry = nil
		}
	}
}
