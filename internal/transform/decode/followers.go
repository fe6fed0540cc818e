package decode

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// follower is a column of lists that goes by an image: its boxes, its keypoints, its outlines, or what each box has.
type follower struct {
	spec
	number int
	// boxes is the follower whose dropped boxes take this one's elements along.
	boxes *follower
	// rows has the batch's results, from Fill until Attach.
	rows []placed
}

// follow places one row's boxes and keypoints.
func (s *Stage) follow(chunk *table.Chunk, row int, placements map[int]image.Placement) (failed int, err error) {
	for _, f := range s.followers {
		column, p := chunk.Columns[f.number].Array, placements[f.Of]
		switch {
		case f.Boxes == nil && f.Keypoints == nil && !f.Outlines || p.Width == 0:
		case f.Outlines:
			f.rows[row], err = placeOutlines(column.(array.ListLike), row, p)
		case f.Boxes != nil:
			f.rows[row], err = f.Boxes.place(objectsOf(column, row), p)
		default:
			f.rows[row], err = f.Keypoints.place(objectsOf(column, row), p)
		}
		if err != nil {
			return f.number, err
		}
	}
	for _, f := range s.followers {
		if f.boxes == nil {
			continue
		}
		boxes, own := f.boxes.rows[row], &f.rows[row]
		from, to := elementsOf(chunk.Columns[f.number].Array.(array.ListLike), row)
		if f.Keypoints != nil {
			from, to = 0, len(own.objects)
		}
		if to-from != boxes.count {
			return f.number, fmt.Errorf("it has %d values for %d boxes: name only the boxes' own columns in labels=", to-from, boxes.count)
		} else if f.Keypoints != nil {
			own.objects = only(own.objects, boxes.kept)
		} else if f.Outlines {
			own.masks = only(own.masks, boxes.kept)
		}
	}
	return 0, nil
}

func only[T any](objects []T, kept []int) []T {
	for i, at := range kept {
		objects[i] = objects[at]
	}
	return objects[:len(kept)]
}

// attach replaces the follower's column.
func (f *follower) attach(chunk *table.Chunk, kind arrow.DataType) {
	column := &chunk.Columns[f.number]
	if f.Boxes != nil || f.Keypoints != nil {
		*column = table.Column{Array: build(kind, f.rows)}
	} else if f.Outlines {
		*column = table.Column{Array: buildMasks(f.rows)}
	} else if f.boxes != nil {
		*column = table.Column{Array: thin(column.Array, f.boxes.rows)}
	}
}
