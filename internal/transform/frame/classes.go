package frame

import (
	"slices"
	"strings"
	"sync"

	"headrace/internal/transform/view"
)

// classes numbers the values of a column.
type classes struct {
	ref     *ref
	purpose string
	// codes has each position's class, or is nil where there is only one.
	codes  *view.Numbers
	counts []int64

	// mutex is held for reading while codes are set, and for writing to add a class, which may widen them.
	mutex   sync.RWMutex
	numbers map[scalar]int64
	values  []scalar
	// small has 1 more than the number of each small integer, and saves hashing those.
	small [1 << 16]uint32
}

func oneClass(samples int64) *classes { return &classes{counts: []int64{samples}} }

func newClasses(r *ref, samples int64, purpose string) *classes {
	return &classes{ref: r, purpose: purpose, codes: view.NewNumbers(samples, 0), numbers: map[scalar]int64{}}
}

// read gives the classes from a position on.
func (c *classes) read(from int64, out []int64) {
	if c.codes == nil {
		clear(out)
	} else {
		c.codes.Read(from, out)
	}
}

func (c *classes) add(p *part) error {
	v, err := p.at(c.ref)
	if err != nil {
		return err
	}
	codes := p.room.Ints(p.rows)
	ints, areInts := v.integers(p.room)
	texts, areTexts := v.texts()
	var others []scalar
	if !areInts && !areTexts {
		if others, err = v.sound(c.ref, c.purpose); err != nil {
			return err
		}
	}
	c.mutex.RLock()
	defer c.mutex.RUnlock()
	for i, value := range ints {
		if uint64(value) < uint64(len(c.small)) && c.small[value] > 0 {
			codes[i] = int64(c.small[value] - 1)
		} else {
			codes[i] = c.number(scalar{kind: integer, bits: uint64(value)})
		}
	}
	for i := 0; areTexts && i < p.rows; i++ {
		codes[i] = c.number(ofText(texts.Value(i)))
	}
	for i, value := range others {
		codes[i] = c.number(value)
	}
	c.codes.SetAll(p.positions, codes)
	return nil
}

// number is called, and returns, with the mutex held for reading.
func (c *classes) number(value scalar) int64 {
	code, known := c.numbers[value]
	if known {
		return code
	}
	c.mutex.RUnlock()
	defer c.mutex.RLock()
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if code, known = c.numbers[value]; !known {
		value.text, code = strings.Clone(value.text), int64(len(c.values))
		c.numbers[value], c.values, c.codes = code, append(c.values, value), c.codes.Fitted(code)
		if value.kind == integer && value.bits < uint64(len(c.small)) {
			c.small[value.bits] = uint32(code + 1)
		}
	}
	return code
}

// sorted numbers the classes by their values, so that all ranks number them alike, and returns those.
// JSON of several types gets the one that the metadata table gives it.
func (c *classes) sorted() []scalar {
	kinds := 0
	for _, value := range c.values {
		kinds |= 1 << value.kind
	}
	for i, value := range c.values {
		if kinds == 1<<integer|1<<float {
			c.values[i] = ofFloat(value.float())
		} else if kinds&(kinds-1) != 0 && kinds != 1<<integer|1<<unsigned {
			c.values[i] = ofText(value.String())
		}
	}
	values := slices.Compact(slices.SortedFunc(slices.Values(c.values), scalar.compare))
	renumbered := make([]int64, len(c.values))
	for old, value := range c.values {
		class, _ := slices.BinarySearchFunc(values, value, scalar.compare)
		renumbered[old] = int64(class)
	}
	counts := make([][]int64, view.Workers(len(values)))
	for worker := range counts {
		counts[worker] = make([]int64, len(values), len(values)+16) // apart from the others' cache lines
	}
	view.Sweep(c.codes.Len(), len(counts), func(worker int, positions, codes []int64) {
		c.codes.Read(positions[0], codes)
		own := counts[worker]
		for i, old := range codes {
			codes[i] = renumbered[old]
			own[codes[i]]++
		}
		c.codes.SetAll(positions, codes)
	})
	c.counts, c.codes = sum(counts), c.codes.Fitted(int64(len(values)-1))
	return values
}

// sum adds the workers' counts to those of the first.
func sum(counts [][]int64) []int64 {
	for _, own := range counts[1:] {
		for i, count := range own {
			counts[0][i] += count
		}
	}
	return counts[0]
}
