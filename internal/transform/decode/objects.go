package decode

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// Boxes says how a column's boxes are written, and which of them stay.
type Boxes struct {
	// Format is xyxy, xywh or cxcywh, in pixels or, with an n after it, in shares of the image's sides.
	Format string `json:"format"`
	// A box stays if both sides have MinSize pixels in the output, which shows MinVisible of its area.
	MinSize    float64 `json:"min_size"`
	MinVisible float64 `json:"min_visible"`
}

// Keypoints says how a column's points are written: xy or xyv, with an n as for Boxes.
type Keypoints struct {
	Format string `json:"format"`
	// Flipped has, for each point, the one that takes its place in a mirrored image.
	Flipped []int `json:"flipped"`
}

var (
	boxesType     = arrow.ListOf(arrow.FixedSizeListOf(4, arrow.PrimitiveTypes.Float32))
	keypointsType = arrow.ListOf(arrow.ListOf(arrow.FixedSizeListOf(3, arrow.PrimitiveTypes.Float32)))
)

func checkFormat(format string, formats ...string) error {
	if !slices.Contains(formats, strings.TrimSuffix(format, "n")) {
		return fmt.Errorf(`say how they are written with format=, which is one of %q, with an "n" after it for shares of the image's sides, and not %q`, formats, format)
	}
	return nil
}

func (b *Boxes) check() error {
	if b.MinSize < 0 || b.MinVisible < 0 || b.MinVisible > 1 {
		return errors.New("min_size is pixels, and min_visible a share from 0 to 1")
	}
	return checkFormat(b.Format, "xyxy", "xywh", "cxcywh")
}

func (k *Keypoints) check(flips bool) error {
	if flips && k.Flipped == nil {
		return errors.New("the image is flipped, which makes a left hand a right one: pass flipped=, with the point that takes each one's place, " +
			"or [] if none trade places")
	}
	for i, point := range slices.Sorted(slices.Values(k.Flipped)) {
		if point != i {
			return fmt.Errorf("flipped must have each point's number once, and is %v", k.Flipped)
		}
	}
	return checkFormat(k.Format, "xy", "xyv")
}

// holdsNumbers is true of lists of numbers, at any depth.
func holdsNumbers(t arrow.DataType) bool {
	list, ok := t.(arrow.ListLikeType)
	return ok && (arrow.IsInteger(list.Elem().ID()) || arrow.IsFloating(list.Elem().ID()) || list.Elem().ID() == arrow.NULL || holdsNumbers(list.Elem()))
}

// elementsOf is where a row's list lies among the values. A null has none.
func elementsOf(lists array.ListLike, row int) (from, to int) {
	if lists.IsNull(row) {
		return 0, 0
	}
	start, end := lists.ValueOffsets(row)
	return int(start), int(end)
}

// objectsOf gives the numbers of each object in a row. A plain list of numbers is one object.
func objectsOf(column arrow.Array, row int) (objects [][]float64) {
	lists := column.(array.ListLike)
	from, to := elementsOf(lists, row)
	if _, nested := lists.ListValues().(array.ListLike); !nested && to > from {
		return [][]float64{appendNumbers(nil, column, row)}
	}
	for i := from; i < to; i++ {
		objects = append(objects, appendNumbers(nil, lists.ListValues(), i))
	}
	return objects
}

// appendNumbers takes a null for NaN.
func appendNumbers(out []float64, values arrow.Array, i int) []float64 {
	switch typed := values.(type) {
	case array.ListLike:
		for at, to := elementsOf(typed, i); at < to; at++ {
			out = appendNumbers(out, typed.ListValues(), at)
		}
		return out
	case *array.Float64:
		if typed.IsValid(i) {
			return append(out, typed.Value(i))
		}
	}
	number, err := strconv.ParseFloat(values.ValueStr(i), 64)
	if err != nil {
		number = math.NaN()
	}
	return append(out, number)
}

// placed is one row of boxes, keypoints or masks in the output's pixels.
type placed struct {
	objects [][]float32
	// masks has each object's rows of so many pixels.
	masks [][]byte
	width int
	// kept numbers the boxes that stay, of count.
	kept  []int
	count int
}

func scaleOf(format string, p image.Placement) (x, y float64) {
	if strings.HasSuffix(format, "n") {
		return float64(p.Width), float64(p.Height)
	}
	return 1, 1
}

func (b *Boxes) place(boxes [][]float64, p image.Placement) (out placed, _ error) {
	across, down := scaleOf(b.Format, p)
	width, height := p.Output()
	out.count = len(boxes)
	for i, box := range boxes {
		if len(box) != 4 || slices.ContainsFunc(box, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
			return out, fmt.Errorf("a box is four numbers, and not %v", box)
		}
		left, top, right, bottom := box[0], box[1], box[2], box[3]
		if strings.HasPrefix(b.Format, "cxcy") {
			left, top = left-right/2, top-bottom/2
		}
		if strings.Contains(b.Format, "wh") {
			right, bottom = left+right, top+bottom
		}
		if right < left || bottom < top {
			return out, fmt.Errorf("the box %v ends before it starts, read as %s: check format=", box, b.Format)
		}
		left, top = p.Point(left*across, top*down)
		right, bottom = p.Point(right*across, bottom*down)
		left, right = min(left, right), max(left, right)
		area := (right - left) * (bottom - top)
		left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
		if w, h := right-left, bottom-top; min(w, h) > 0 && min(w, h) >= b.MinSize && w*h >= b.MinVisible*area {
			out.objects, out.kept = append(out.objects, []float32{float32(left), float32(top), float32(right), float32(bottom)}), append(out.kept, i)
		}
	}
	return out, nil
}

// place gives zeros for a point that is not marked, or is cropped away.
func (k *Keypoints) place(objects [][]float64, p image.Placement) (out placed, _ error) {
	across, down := scaleOf(k.Format, p)
	width, height := p.Output()
	step, most := len(strings.TrimSuffix(k.Format, "n")), len(k.Flipped)
	for _, numbers := range objects {
		if len(numbers)%step != 0 || len(numbers) > 0 && len(k.Flipped) > 0 && len(numbers) != step*len(k.Flipped) {
			return out, fmt.Errorf("an object has %d numbers, which are not its points as %s: check format= and flipped=", len(numbers), k.Format)
		}
		most = max(most, len(numbers)/step)
	}
	for _, numbers := range objects {
		points := make([]float32, 3*most)
		for i := range len(numbers) / step {
			from, visibility := numbers[i*step:], 2.0
			if p.Flipped() && len(k.Flipped) > 0 {
				from = numbers[k.Flipped[i]*step:]
			}
			if step == 3 {
				visibility = from[2]
			}
			if x, y := p.Point(from[0]*across, from[1]*down); visibility > 0 && x >= 0 && x <= width && y >= 0 && y <= height {
				copy(points[3*i:], []float32{float32(x), float32(y), float32(visibility)})
			}
		}
		out.objects = append(out.objects, points)
	}
	return out, nil
}

// build makes a column of boxesType or keypointsType.
func build(kind arrow.DataType, rows []placed) arrow.Array {
	lists := array.NewBuilder(table.Allocator, kind).(*array.ListBuilder)
	for _, row := range rows {
		lists.Append(true)
		for _, object := range row.objects {
			inner, size := lists.ValueBuilder(), 4
			if points, ok := inner.(*array.ListBuilder); ok {
				points.Append(true)
				inner, size = points.ValueBuilder(), 3
			}
			for numbers := range slices.Chunk(object, size) {
				inner.(*array.FixedSizeListBuilder).Append(true)
				inner.(*array.FixedSizeListBuilder).ValueBuilder().(*array.Float32Builder).AppendValues(numbers, nil)
			}
		}
	}
	return lists.NewArray()
}

// thin keeps, of each row's list, the elements of the boxes that stay.
func thin(column arrow.Array, boxes []placed) arrow.Array {
	lists, offsets := column.(array.ListLike), make([]int32, 1, len(boxes)+1)
	var elements []int64
	for row, placed := range boxes {
		from, _ := elementsOf(lists, row)
		for _, i := range placed.kept {
			elements = append(elements, int64(from+i))
		}
		offsets = append(offsets, int32(len(elements)))
	}
	values, _ := table.Take(lists.ListValues(), elements) // a part of one array cannot be too large
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(offsets))}
	return array.MakeFromData(array.NewData(arrow.ListOf(values.DataType()), len(boxes), buffers, []arrow.ArrayData{values.Data()}, 0, 0))
}
