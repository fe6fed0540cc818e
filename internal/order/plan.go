package order

import (
	"errors"
	"math"
	"slices"
)

// Version changes with any change to the order. Saved states name it, and golden vectors pin it.
const Version = 2

// Settings are the user's part in the order. Window and Block are bytes, and zero is the default.
type Settings struct {
	Shuffle bool  `json:"shuffle"`
	Seed    int64 `json:"seed"`
	Window  int64 `json:"window,omitempty"`
	Block   int64 `json:"block,omitempty"`
	// Share, unless zero, is the part of the window that one dataset of a mix has.
	Share float64 `json:"share,omitempty"`
}

// Unit is samples that are read from the first on. See format.Unit.
type Unit struct {
	First, Count, Bytes, Hold int64
	Revisitable               bool
}

// Plan is all that the order depends on.
type Plan struct {
	Settings
	// Samples is Endless for uncounted data.
	Samples, Bytes int64
	// Units and Blocks are set for counted data that cannot be read by range. Without Blocks, such data has
	// the order of version 1, of which only Sample and Migrate are left.
	Units, Blocks []Unit
	Uncounted     *Uncounted
	// Draw is set if each epoch has its own samples. Unless it Pools, it has the order of version 1.
	Draw  *Draw
	Pools bool
	// Step is the global batch size. Ranks take Adjacent samples of it in turn.
	Step, WorldSize, Adjacent int64
	// Slices is how many lanes unshuffled data has: the ranks that began to read it.
	Slices int64
}

// Position is a place in the order. It is the same on every rank.
type Position struct {
	Epoch int64 `json:"epoch"`
	// Block is the samples in a block, or its bytes in uncounted data. In a Draw, it is how many groups in a row
	// are of distinct classes. Window is the samples that a lane shuffles at a time. Both stay for the whole epoch.
	Block  int64 `json:"block,omitempty"`
	Window int64 `json:"window,omitempty"`
	// Cuts has one entry, and one more for each change of batching in this epoch.
	Cuts []Cut `json:"cuts"`
	// Earlier or Dealt says what the order of version 1 had delivered of this epoch.
	Earlier []Cut  `json:"earlier,omitempty"`
	Dealt   *Dealt `json:"dealt,omitempty"`
}

// Cut is a division of what was left of the epoch into lanes and steps.
type Cut struct {
	Lanes int64 `json:"lanes"`
	Step  int64 `json:"step"`
	Taken int64 `json:"taken"`
}

// Endless is a count of samples that is never reached.
const Endless = math.MaxInt64

// Last returns the cut that is being read.
func (p Position) Last() Cut { return p.Cuts[len(p.Cuts)-1] }

// Taken counts the epoch's samples before the position.
func (p Position) Taken() (taken int64) {
	for _, cut := range p.Cuts {
		taken += cut.Taken
	}
	for _, cut := range p.Earlier {
		taken += cut.Taken
	}
	return taken
}

// Uneven reports whether lanes differ in length, so that they lie on a line. Such orders came with version 2.
func (p *Plan) Uneven() bool {
	return p.Uncounted != nil || p.Shuffle && p.Blocks != nil && p.Draw == nil
}

// Start is the first position of an epoch.
func (p *Plan) Start(epoch int64) Position {
	at, lanes := Position{Epoch: epoch}, int64(0)
	switch {
	case p.Uncounted != nil:
		at.Block, lanes, at.Window = p.chooseExtents()
	case p.Uneven():
		lanes, at.Window = p.chooseLanes(p.Blocks)
	default:
		at.Block = p.block()
		lanes = p.lanes(at.Block)
	}
	at.Cuts = []Cut{{Lanes: lanes, Step: p.Step}}
	return at
}

// later starts a later epoch of the same stream, with the lanes that its first ranks chose.
func (p *Plan) later(at Position, epochs int64) Position {
	if !p.Uneven() || at.Earlier != nil {
		return p.Start(at.Epoch + epochs)
	}
	return Position{Epoch: at.Epoch + epochs, Window: at.Window, Cuts: []Cut{{Lanes: at.Last().Lanes, Step: p.Step}}}
}

var errPosition = errors.New("its position does not fit this dataset")

// Resume checks a saved position, and makes a new cut of what is left if the batching has changed.
func (p *Plan) Resume(saved Position) (Position, error) {
	if !p.holds(saved) {
		return Position{}, errPosition
	}
	last := saved.Last()
	lanes := last.Lanes
	if !p.Uneven() {
		lanes = p.lanes(saved.Block)
	}
	switch {
	case last.Step == p.Step && last.Lanes == lanes && (p.Uneven() || saved.Taken() > 0):
	case saved.Taken() == 0 && saved.Dealt == nil:
		return p.Start(saved.Epoch), nil
	default:
		saved.Cuts = append(slices.Clone(saved.Cuts), Cut{Lanes: lanes, Step: p.Step})
	}
	return saved, nil
}

func (p *Plan) holds(at Position) bool {
	left := p.Samples
	for _, cut := range slices.Concat(at.Earlier, at.Cuts) {
		if cut.Lanes < 1 || cut.Lanes > 1<<25 || cut.Step < 1 || cut.Step > 1<<24 || cut.Taken < 0 || cut.Taken > min(left, Endless/4) {
			return false
		}
		left -= cut.Taken
	}
	switch {
	case len(at.Cuts) == 0 || at.Epoch < 0 || at.Window < 0 || at.Window > longestWindow || at.Block < 0:
		return false
	case at.Earlier != nil && (!p.Uneven() || p.Uncounted != nil) || at.Dealt != nil && p.Uncounted == nil:
		return false
	case p.Uneven() && slices.ContainsFunc(at.Cuts, func(cut Cut) bool { return cut.Lanes != at.Last().Lanes }):
		return false
	case p.Uncounted != nil:
		return p.Uncounted.holds(p.Settings, at)
	case p.Uneven():
		return at.Last().Lanes <= max(1, int64(len(p.Blocks)))
	case p.Draw != nil:
		return left%p.Draw.Group == 0
	}
	return !p.inBlocks() || at.Block >= 1 && at.Block <= max(1, p.Samples)
}

// Left counts the epoch's samples from a position on.
func (p *Plan) Left(at Position) int64 { return p.Samples - at.Taken() }

// Advance moves n samples on. It enters the next epoch only to take a sample of it.
func (p *Plan) Advance(at Position, n int64) Position {
	if over := n - p.Left(at); over > 0 {
		at, n = p.later(at, 1+(over-1)/p.Samples), (over-1)%p.Samples+1
	}
	at.Cuts = slices.Clone(at.Cuts)
	at.Cuts[len(at.Cuts)-1].Taken += n
	return at
}
