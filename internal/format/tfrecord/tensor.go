package tfrecord

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/zlib"

	"headrace/internal/format"
	"headrace/internal/table"
)

// mostEmptyLists bounds the lists that a shape with a zero in it may ask for, as no bytes pay for them.
const mostEmptyLists = 1 << 16

var errRagged = errors.New("its row lengths do not add up to its values")

// tensor is one value of a leaf: items in nested sequences. It is used again for the next.
type tensor struct {
	// raw holds numbers in the column's type, and blobs anything else.
	raw   []byte
	blobs [][]byte
	items int64
	// shapes holds each item's shape, one after another.
	shapes []int64
	// rows holds, for each level of sequences, the length of each sequence on it.
	rows [][]int64

	empties  int64
	other    values
	inflated bytes.Buffer
	inflater io.ReadCloser
}

func (d *decoder) fillDeclared(c *column, out *table.Rows, position int) error {
	l, v, t := c.leaf, &d.values, &d.tensor
	if err := v.parse(d.found[c.slots[0]].value); err != nil {
		return err
	}
	if _, fixed := product(l.shape); v.kind == none || v.len() == 0 && len(l.lengths) == 0 && fixed && !slices.Contains(l.shape, 0) {
		return nil
	}
	if want := l.storedKind(); v.kind != want {
		return fmt.Errorf("it holds %s, where features.json implies %s", v.kind, want)
	}
	t.raw, t.blobs, t.shapes, t.items, t.empties = t.raw[:0], v.blobs, t.shapes[:0], 0, 0
	var err error
	if l.encoding == "" {
		err = t.readPlain(l, v)
	} else {
		err = t.readEncoded(l, v, d.found[c.slots[len(c.slots)-1]].value)
	}
	if err != nil {
		return err
	}
	if err := t.readRows(l, d.found, c.slots[1:]); err != nil {
		return err
	}
	return t.give(l, out, position)
}

func (l *leaf) storedKind() kind {
	switch {
	case l.encoding != "" || l.width() == 0:
		return blobs
	case arrow.IsFloating(l.element.ID()):
		return floats
	}
	return ints
}

// readPlain undoes the storing of all floats as float32, and of all other numbers as int64.
func (t *tensor) readPlain(l *leaf, v *values) error {
	width := l.width()
	for _, value := range v.ints {
		t.raw = binary.LittleEndian.AppendUint64(t.raw, uint64(value))[:len(t.raw)+width]
	}
	if width == 4 {
		t.raw = append(t.raw, v.floats...)
	} else {
		for _, value := range arrow.Float32Traits.CastFromBytes(v.floats) {
			if width == 2 {
				t.raw = binary.LittleEndian.AppendUint16(t.raw, table.NarrowHalf(value))
			} else {
				t.raw = binary.LittleEndian.AppendUint64(t.raw, math.Float64bits(float64(value)))
			}
		}
	}
	count := int64(v.len())
	if len(l.lengths) == 0 {
		return t.addItem(l.shape, count)
	}
	size, _ := product(l.shape)
	if count%max(1, size) != 0 || size == 0 && count > 0 {
		return fmt.Errorf("its %d values are no whole number of items of the shape %v", count, l.shape)
	}
	for ; count > 0; count -= size {
		t.shapes, t.items = append(t.shapes, l.shape...), t.items+1
	}
	return nil
}

func (t *tensor) readEncoded(l *leaf, v *values, shapes []byte) error {
	rank, width := len(l.shape), l.width()
	if l.brain {
		width = 2
	}
	if l.dynamic && (t.other.parse(shapes) != nil || len(t.other.ints) != rank*len(v.blobs)) {
		return fmt.Errorf("%q does not give the shape of each value", l.features[1])
	}
	for i, blob := range v.blobs {
		shape := l.shape
		if l.dynamic {
			if shape = t.other.ints[i*rank : (i+1)*rank]; slices.Min(shape) < 0 {
				return fmt.Errorf("it has the shape %v", shape)
			}
		}
		if l.encoding == "zlib" {
			limit := int64(format.MaxSample - len(t.raw))
			if count, fixed := product(shape); fixed {
				limit = min(limit, count*int64(width))
			}
			if err := t.inflate(blob, limit); err != nil {
				return fmt.Errorf("cannot decompress it: %w", err)
			}
			blob = t.inflated.Bytes()
		}
		if len(blob)%width != 0 {
			return fmt.Errorf("its %d bytes are no whole number of values of %d", len(blob), width)
		}
		if err := t.addItem(shape, int64(len(blob)/width)); err != nil {
			return err
		}
		for ; l.brain && len(blob) > 0; blob = blob[2:] {
			t.raw = append(t.raw, 0, 0, blob[0], blob[1])
		}
		t.raw = append(t.raw, blob...)
	}
	return nil
}

func (t *tensor) inflate(blob []byte, limit int64) (err error) {
	if t.inflater == nil {
		t.inflater, err = zlib.NewReader(bytes.NewReader(blob))
	} else {
		err = t.inflater.(zlib.Resetter).Reset(bytes.NewReader(blob), nil)
	}
	if err != nil {
		t.inflater = nil
		return err
	}
	t.inflated.Reset()
	if _, err = t.inflated.ReadFrom(io.LimitReader(t.inflater, limit+1)); int64(t.inflated.Len()) > limit {
		return fmt.Errorf("it grows past the %d bytes that it may have", limit)
	}
	return err
}

// addItem notes an item of count values, which fix its unknown dimension.
func (t *tensor) addItem(shape []int64, count int64) error {
	known, fixed := product(shape)
	if (fixed || known == 0) && count != known || count%max(1, known) != 0 {
		return fmt.Errorf("its %d values do not fit the shape %v", count, shape)
	}
	t.shapes, t.items = append(t.shapes, shape...), t.items+1
	resolved := t.shapes[len(t.shapes)-len(shape):]
	if !fixed {
		resolved[slices.Index(shape, varying)] = count / max(1, known)
	}
	if zero := slices.Index(resolved, 0); zero > 0 {
		lists, _ := product(resolved[:zero])
		if t.empties += lists; t.empties > mostEmptyLists {
			return fmt.Errorf("it has the shape %v, and no values", resolved)
		}
	}
	return nil
}

// readRows finds the lengths of the sequences, from the inside out.
func (t *tensor) readRows(l *leaf, found []entry, slots []int) error {
	t.rows = slices.Grow(t.rows[:0], len(l.lengths))[:len(l.lengths)]
	inside := t.items
	for level := len(l.lengths) - 1; level >= 0; level-- {
		t.rows[level] = append(t.rows[level][:0], inside)
		if level > 0 {
			if err := t.other.parse(found[slots[level-1]].value); err != nil {
				return err
			}
			t.rows[level] = append(t.rows[level][:0], t.other.ints...)
		}
		for _, length := range t.rows[level] {
			if want := l.lengths[level]; want != varying && length != want {
				return fmt.Errorf("a sequence has %d items, where features.json says %d", length, want)
			}
			if inside -= length; length < 0 || inside < 0 {
				return errRagged
			}
		}
		if inside != 0 {
			return errRagged
		}
		inside = int64(len(t.rows[level]))
	}
	if len(l.lengths) == 0 && t.items != 1 {
		return fmt.Errorf("it has %d values, where features.json says one", t.items)
	}
	return nil
}
