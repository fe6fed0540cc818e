package decode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

const mostClasses = 1 << 24

func (s spec) mixes() bool { return s.Image != nil && s.Image.Mixup != nil }

// IsMixed reports whether a column's samples are blended with others of their batch.
func IsMixed(field arrow.Field) bool {
	s, _ := specOf(field)
	return s.mixes()
}

func (m *marking) markLabels(name string, classes int) error {
	i, err := table.Find(m.schema, name)
	if err != nil {
		return err
	}
	named := len(table.Classes(m.fields[i]))
	switch {
	case !arrow.IsInteger(m.fields[i].Type.ID()):
		return fmt.Errorf("it holds %s, and not a class's number: call encode_labels first", m.fields[i].Type)
	case classes == 0 && named == 0:
		return errors.New("its classes have no names to count: pass num_classes")
	case classes == 0:
		classes = named
	case classes < 0 || classes > mostClasses:
		return fmt.Errorf("num_classes must be from 1 to %d, not %d", mostClasses, classes)
	}
	m.fields[i] = spec{Classes: classes}.note(m.fields[i])
	return nil
}

// oneHot gives a row's class the probability 1.
func oneHot(labels arrow.Array, row int, into []byte) error {
	out := arrow.GetData[float32](into)
	class, err := strconv.Atoi(labels.ValueStr(row))
	if err != nil || class < 0 || class >= len(out) {
		return fmt.Errorf("mixup needs a class from 0 to %d, and it is %s: check num_classes, or filter such samples out", len(out)-1, labels.ValueStr(row))
	}
	clear(out)
	out[class] = 1
	return nil
}

// Mix applies an image's mixup, if there is one, to a whole batch that Fill has decoded.
func (s *Stage) Mix(ctx context.Context, draws []int64, out []byte) error {
	images := slices.IndexFunc(s.columns, column.mixes)
	labels := slices.IndexFunc(s.columns, func(c column) bool { return c.Classes > 0 })
	if images < 0 || len(draws) == 0 {
		return ctx.Err()
	} else if labels < 0 {
		return fmt.Errorf("column %q has mixup, and its labels were replaced or left out afterwards: decode last", s.Output.Field(s.columns[images].number).Name)
	}
	o, regions := s.columns[images].Image, s.regions(len(draws), out)
	mixture := o.Mixture(uint64(draws[0]))
	spread(ctx, len(s.decoders), len(mixture.Parts), 1, func(_, part int) {
		roll(regions[images], len(draws), mixture.Parts[part], func(own, other []byte) {
			if mixture.Cut {
				copy(own, other)
			} else {
				image.Blend(o.Dtype, own, other, mixture.Own)
			}
		})
	})
	roll(regions[labels], len(draws), [2]int{0, int(s.columns[labels].rowBytes)}, func(own, other []byte) { image.Blend("float32", own, other, mixture.Own) })
	return ctx.Err()
}

// roll changes a part of each row by that of the row before it, as that was. The first row follows the last.
func roll(region []byte, rows int, part [2]int, change func(own, other []byte)) {
	of := func(row int) []byte { return region[row*(len(region)/rows):][part[0]:part[1]] }
	last := slices.Clone(of(rows - 1))
	for row := rows - 1; row > 0; row-- {
		change(of(row), of(row-1))
	}
	change(of(0), last)
}
