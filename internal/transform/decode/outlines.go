package decode

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// masksType has the rows of each object's mask.
var masksType = arrow.ListOf(arrow.ListOf(arrow.LargeListOf(arrow.PrimitiveTypes.Uint8)))

// markMask takes a column of pictures, or one with a list of each object's outline.
func (m *marking) markMask(name string, s spec) error {
	i, err := table.Find(m.schema, name)
	if err != nil && name == "segmentation" {
		return fmt.Errorf(`%w. COCO has it with format_options={"segmentation": True}`, err)
	} else if err != nil {
		return err
	}
	if _, isList := m.fields[i].Type.(arrow.ListLikeType); !isList {
		return m.markFile(name, s)
	} else if s.Mask.Colors != nil || s.Mask.Threshold != nil {
		return fmt.Errorf("column %q holds outlines, which have no colors and no threshold: leave those out", name)
	}
	earlier, _ := specOf(m.fields[i])
	s.Mask, s.Outlines, s.Per = nil, true, earlier.Per
	m.fields[i] = s.note(m.fields[i])
	return nil
}

// placeOutlines takes them as JSON text, or as the lists and structs that Arrow writes as such.
func placeOutlines(lists array.ListLike, row int, p image.Placement) (out placed, _ error) {
	width, _ := p.Output()
	out.width = int(width)
	from, to := elementsOf(lists, row)
	for i := from; i < to; i++ {
		mask, err := image.DrawOutline([]byte(lists.ListValues().ValueStr(i)), p)
		if err != nil {
			return out, fmt.Errorf("object %d: %w", i-from, err)
		}
		out.masks = append(out.masks, mask)
	}
	return out, nil
}

func buildMasks(rows []placed) arrow.Array {
	samples := array.NewBuilder(table.Allocator, masksType).(*array.ListBuilder)
	objects := samples.ValueBuilder().(*array.ListBuilder)
	lines := objects.ValueBuilder().(*array.LargeListBuilder)
	for _, row := range rows {
		samples.Append(true)
		for _, mask := range row.masks {
			objects.Append(true)
			for at := 0; at < len(mask); at += row.width {
				lines.Append(true)
				lines.ValueBuilder().(*array.Uint8Builder).AppendValues(mask[at:at+row.width], nil)
			}
		}
	}
	return samples.NewArray()
}
