package frame

import (
	"context"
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
	codes  []uint32
	counts []int64

	mutex   sync.Mutex
	numbers map[scalar]uint32
	values  []scalar
}

func oneClass(samples int64) *classes { return &classes{counts: []int64{samples}} }

func newClasses(ctx context.Context, f *Frame, name, purpose string) (*classes, error) {
	r, err := f.find(ctx, name)
	return &classes{ref: r, purpose: purpose, codes: make([]uint32, f.View.Samples), numbers: map[scalar]uint32{}}, err
}

func (c *classes) at(position int) int {
	if c.codes == nil {
		return 0
	}
	return int(c.codes[position])
}

func (c *classes) add(p *part) error {
	values, err := p.sound(c.ref, c.purpose)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var code uint32
	for i, value := range values {
		if i == 0 || value != values[i-1] {
			var known bool
			if code, known = c.numbers[value]; !known {
				value.text, code = strings.Clone(value.text), uint32(len(c.values))
				c.numbers[value], c.values = code, append(c.values, value)
			}
		}
		c.codes[p.positions[i]] = code
	}
	return err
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
	renumbered := make([]uint32, len(c.values))
	for old, value := range c.values {
		class, _ := slices.BinarySearchFunc(values, value, scalar.compare)
		renumbered[old] = uint32(class)
	}
	c.counts = make([]int64, len(values))
	for position, old := range c.codes {
		c.codes[position] = renumbered[old]
		c.counts[renumbered[old]]++
	}
	return values
}

func (c *classes) array() view.Array {
	codes := view.NewNumbers(int64(len(c.codes)), int64(len(c.counts)-1))
	for position, code := range c.codes {
		codes.Set(int64(position), int64(code))
	}
	return codes.Array()
}
