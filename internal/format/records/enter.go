package records

import (
	"bytes"
	"errors"
	"io"
)

// Enterer is a Dialect whose plain shards can be read from the middle.
type Enterer interface {
	// Search returns nil if the shard of which Begin gave extra cannot be entered.
	Search(extra []byte) *Search
}

// Doubter is a Surveyor that can tell data in which a Search would often go wrong.
type Doubter interface {
	// Doubts is asked after each sample of a probe. If it ever holds, the shard is not called enterable.
	Doubts() bool
}

// Search finds marks, such as headers or starts of lines. Each leads to a place at which Dialect.Next would stop, and
// a range has the samples from where its first mark leads to where the next range's does. So a mark that is missed
// costs only balance, while a false one is an error. What is a mark must not depend on where the search began.
type Search struct {
	// Width is the bytes ahead that Pass needs to judge one position, and Lookback those it needs of Input.Behind.
	Width, Lookback int
	// Unsized means that a sample's end is found only by reading past it.
	Unsized bool
	// Pass returns how many of the bytes ahead, which data starts, can be no mark.
	Pass func(in *Input, data []byte) int
	// Enter goes from a possible mark to the place that it leads to. After false or an error, it was no mark.
	Enter func(in *Input) (bool, error)
	// Strays, if set, reports whether a sample looks like the way out of one that was entered by a false mark.
	Strays func(sample []byte) bool
}

// Lines is the Search whose marks follow any of the bytes in endings.
func Lines(endings string, enter func(in *Input) (bool, error)) *Search {
	return &Search{Width: 1, Lookback: 1, Unsized: true, Enter: enter, Pass: func(in *Input, data []byte) int {
		if bytes.ContainsAny(in.Behind(1), endings) {
			return 0
		} else if end := bytes.IndexAny(data, endings); end >= 0 {
			return end + 1
		}
		return len(data)
	}}
}

// find leaves in where the first mark in [from, to) leads. It fails only if the store does.
func (s *Search) find(in *Input, from, to int64) (found bool, err error) {
	for from < min(to, in.shard.Object.Size) {
		in.move(from)
		data, err := in.Peek(s.Width)
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if n := s.Pass(in, data[:min(int64(len(data)), to-from+int64(s.Width)-1)]); n > 0 {
			from += int64(n)
			continue
		}
		found, err := s.Enter(in)
		if in.body.err != nil || found && err == nil {
			return true, in.body.err
		}
		from++
	}
	return false, nil
}
