package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math"
	"slices"

	"golang.org/x/image/vector"
)

// DrawOutline takes one object's segmentation as COCO writes it: polygons, or run lengths. Each pixel of a placed image
// gets 1 if the object lies under its middle.
func DrawOutline(text []byte, p Placement) ([]byte, error) {
	columns, rows := p.x.nearest(p.Width), p.y.nearest(p.Height)
	out := make([]byte, len(columns)*len(rows))
	var polygons [][]float64
	var coded runLengths
	if json.Unmarshal(text, &polygons) != nil {
		if json.Unmarshal(text, &coded) != nil {
			return nil, fmt.Errorf("%.40s is neither a list of polygons nor run lengths: repair it", text)
		}
		return out, coded.draw(out, columns, rows, p)
	} else if len(polygons) == 0 {
		return nil, errors.New("it has a box and no outline, so its mask would be empty: add one, or leave the masks out")
	}
	for _, polygon := range polygons {
		if len(polygon)%2 != 0 {
			return nil, fmt.Errorf("a polygon has %d numbers, which are no pairs: repair it", len(polygon))
		}
		covered := cover(polygon, image.Rect(0, 0, p.Width, p.Height))
		for i, y := range rows {
			if y < covered.Rect.Min.Y || y >= covered.Rect.Max.Y {
				continue
			}
			for j, x := range columns {
				out[i*len(columns)+j] |= covered.AlphaAt(x, y).A >> 7
			}
		}
	}
	return out, nil
}

// cover gives the share of each pixel that lies in a polygon.
func cover(polygon []float64, within image.Rectangle) *image.Alpha {
	// Far beyond the image, the rasteriser's numbers would overflow.
	near := func(v float64, side int) float64 { return min(max(v, -float64(side)), 2*float64(side)) }
	var box image.Rectangle
	var points [][2]float64
	for point := range slices.Chunk(polygon, 2) {
		x, y := near(point[0], within.Dx()), near(point[1], within.Dy())
		left, top := int(math.Floor(x)), int(math.Floor(y))
		box, points = box.Union(image.Rect(left, top, left+1, top+1)), append(points, [2]float64{x, y})
	}
	covered := image.NewAlpha(box.Intersect(within))
	if box = covered.Rect; box.Empty() {
		return covered
	}
	pen := vector.NewRasterizer(box.Dx(), box.Dy())
	move := pen.MoveTo
	for _, point := range points {
		move(float32(point[0]-float64(box.Min.X)), float32(point[1]-float64(box.Min.Y)))
		move = pen.LineTo
	}
	pen.ClosePath()
	pen.Draw(covered, box, image.Opaque, image.Point{})
	return covered
}

// runLengths counts pixels outside and inside by turns, down each column.
type runLengths struct {
	Size   [2]int          `json:"size"`
	Counts json.RawMessage `json:"counts"`
}

func (r runLengths) draw(out []byte, columns, rows []int, p Placement) error {
	if r.Size != [2]int{p.Height, p.Width} {
		return fmt.Errorf("its run lengths are for %d by %d pixels, and its image has %d by %d: check the pairing, and exif=", r.Size[1], r.Size[0], p.Width, p.Height)
	}
	var ends []int
	var packed string
	if json.Unmarshal(r.Counts, &packed) == nil {
		ends = unpackCounts(packed)
	} else if json.Unmarshal(r.Counts, &ends) != nil {
		ends = nil
	}
	total, all := 0, p.Width*p.Height
	for i, count := range ends {
		if count < 0 || count > all {
			total = -1
			break
		}
		total += count
		ends[i] = total
	}
	if total != all {
		return errors.New("its run lengths do not add up to its pixels: repair it")
	}
	for j, x := range columns {
		run, _ := slices.BinarySearch(ends, x*p.Height)
		for i, y := range rows { // they rise, as nothing is flipped upside down
			for ends[run] <= x*p.Height+y {
				run++
			}
			out[i*len(columns)+j] = byte(run & 1)
		}
	}
	return nil
}

// unpackCounts reads signed numbers of five bits a character. From the fourth on, each is added to the last but one.
func unpackCounts(text string) (counts []int) {
	const more, sign = 0x20, 0x10
	value, shift := 0, 0
	for _, c := range []byte(text) {
		c -= '0'
		value, shift = value|int(c&(more-1))<<shift, shift+5
		if c&more != 0 {
			continue
		} else if c&sign != 0 {
			value |= -1 << shift
		}
		if len(counts) > 2 {
			value += counts[len(counts)-2]
		}
		counts, value, shift = append(counts, value), 0, 0
	}
	return counts
}
