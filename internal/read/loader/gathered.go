package loader

import (
	"encoding/json"
	"errors"
)

// Ungather returns the ranks' states in a gathered one or a list, or else the state itself.
func Ungather(text []byte) ([]json.RawMessage, error) {
	var gathered struct {
		Version   int               `json:"version"`
		Processes []json.RawMessage `json:"processes"`
	}
	if json.Unmarshal(text, &gathered.Processes) != nil && json.Unmarshal(text, &gathered) == nil && gathered.Processes != nil && gathered.Version > 1 {
		return nil, errNewer
	}
	if len(gathered.Processes) == 0 {
		return []json.RawMessage{text}, nil
	}
	return gathered.Processes, nil
}

var errNewer = errors.New("the state was saved by a newer Headrace: upgrade to resume from it")

// Merge adds what another rank knows of the same run.
func (s State) Merge(other State) State {
	if a, b := s.Position, other.Position; a != nil && b != nil && a.Dealt == nil && b.Dealt == nil &&
		s.Dataset == other.Dataset && s.Order == other.Order && a.Epoch == b.Epoch && a.Block == b.Block {
		s.Marks = s.Marks.Merge(other.Marks)
	}
	return s
}

// onlyFor reports whether the state belongs to this rank alone.
func (s State) onlyFor(o Options) bool {
	if s.Position != nil && s.Position.Dealt != nil {
		return checkDealt(s.Position.Dealt, o) == nil
	}
	return s.Cursor != nil && s.Rank == o.Rank && s.WorldSize == o.WorldSize
}
