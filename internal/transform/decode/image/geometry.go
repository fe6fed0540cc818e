package image

import (
	"encoding/binary"
	"image"
	"math"
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

// axis maps one direction of the stored image onto the output.
type axis struct {
	start, end float64 // what the output covers, in pixels
	low, high  int     // the pixels that the filter may touch
	outputs    int
	reversed   bool
}

func span(low, length, outputs int) axis {
	return axis{start: float64(low), end: float64(low + length), low: low, high: low + length, outputs: outputs}
}

// step is how many pixels lie between two outputs.
func (a axis) step() float64 { return (a.end - a.start) / float64(a.outputs) }

func (a axis) mirrored(length int) axis {
	return axis{float64(length) - a.end, float64(length) - a.start, length - a.high, length - a.low, a.outputs, !a.reversed}
}

// stretched is the same part of an image of another length.
func (a axis) stretched(from, to int) axis {
	return axis{float64(a.low*to) / float64(from), float64(a.high*to) / float64(from), a.low * to / from, ceilDiv(a.high*to, from), a.outputs, a.reversed}
}

// reach bounds the pixels that the output depends on.
func (a axis) reach() (low, high int) {
	margin := max(a.step(), 1) - a.step()/2
	return max(a.low, int(a.start-margin)), min(a.high, int(a.end+margin)+1)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// geometry is the crop, the resize, the flip and the orientation in one, in the stored image's coordinates.
type geometry struct {
	x, y       axis
	transposed bool // x runs down the output
}

// Draw is the randomness of one sample. Its first image with a random crop chooses it, and the others get the same
// part of their own width and height.
type Draw struct {
	Seed          uint64
	width, height int
	// Placed is where the last image was cut.
	Placed Placement
	// whole, if set, keeps an image that had to be decoded whole for the sample's other views.
	whole *wholeImage
}

type wholeImage struct {
	file    []byte
	decoded image.Image
}

// View returns a draw that is independent of this one, and of those with other numbers.
func (d *Draw) View(stream, view int) *Draw {
	if d.whole == nil {
		d.whole = new(wholeImage)
	}
	return &Draw{Seed: xxh3.HashSeed(binary.LittleEndian.AppendUint64(nil, uint64(stream)<<32|uint64(view)), d.Seed), whole: d.whole}
}

// Placement maps an upright image of this size onto the output.
type Placement struct {
	Width, Height int
	x, y          axis
	options       *Options
}

// Point takes and gives coordinates in which a pixel's middle lies at a half.
func (p Placement) Point(x, y float64) (float64, float64) { return p.x.point(x), p.y.point(y) }

// Output is the decoded image's size.
func (p Placement) Output() (width, height float64) {
	return float64(p.x.outputs), float64(p.y.outputs)
}

// Flipped reports whether the output is mirrored.
func (p Placement) Flipped() bool { return p.x.reversed }

func (a axis) point(at float64) float64 {
	if at = (at - a.start) / a.step(); a.reversed {
		return float64(a.outputs) - at
	}
	return at
}

// upright returns the orientation that applies, and the size after it.
func (h header) upright(o *Options) (orientation, width, height int) {
	if orientation = 1; o.Exif || h.name == "TIFF" { // there it is a part of the layout, which Pillow always applies
		orientation = h.notes.orientation()
	}
	if orientation >= 5 {
		return orientation, h.height, h.width
	}
	return orientation, h.width, h.height
}

// plan decides all that is random. The stream of numbers is part of what a resumed run relies on.
func plan(h header, o *Options, draw *Draw) geometry {
	orientation, width, height := h.upright(o)
	random := seeded(draw.Seed, cropStream)
	flip := random.between(0, 1) < 0.5 && o.Flip

	x, y := span(0, width, o.Width), span(0, height, o.Height)
	switch o.Crop {
	case "random_resized":
		if draw.width == 0 {
			draw.width, draw.height = width, height
		}
		x, y = randomCrop(draw.width, draw.height, o, &random)
		x, y = x.stretched(draw.width, width), y.stretched(draw.height, height)
	case "center":
		resizedWidth, resizedHeight := resized(width, height, o)
		x, y = centre(x, resizedWidth), centre(y, resizedHeight)
	}
	x.reversed = flip
	draw.Placed = Placement{width, height, x, y, o}
	return orient(x, y, h, orientation)
}

// orient takes the axes of the upright image to the stored one.
func orient(x, y axis, h header, orientation int) geometry {
	transposed := orientation >= 5
	if transposed {
		x, y = y, x
	}
	switch orientation {
	case 2, 8:
		x = x.mirrored(h.width)
	case 4, 6:
		y = y.mirrored(h.height)
	case 3, 7:
		x, y = x.mirrored(h.width), y.mirrored(h.height)
	}
	return geometry{x, y, transposed}
}

type uniform struct{ rand.PCG }

func (u *uniform) between(low, high float64) float64 {
	// The conversion forbids a fused multiply-add, which would round differently on arm64.
	return low + float64((high-low)*(float64(u.Uint64()>>11)/(1<<53)))
}

func (u *uniform) upTo(most int) int { return int(u.Uint64() % uint64(most+1)) }

// randomCrop has the distribution of torchvision's RandomResizedCrop: ten tries, then the centre.
func randomCrop(width, height int, o *Options, random *uniform) (x, y axis) {
	fullWidth, fullHeight := float64(width), float64(height)
	for range 10 {
		area := fullWidth * fullHeight * random.between(o.Scale[0], o.Scale[1])
		ratio := math.Exp(random.between(math.Log(o.Ratio[0]), math.Log(o.Ratio[1])))
		w, h := math.RoundToEven(math.Sqrt(area*ratio)), math.RoundToEven(math.Sqrt(area/ratio))
		if w >= 1 && w <= fullWidth && h >= 1 && h <= fullHeight {
			return span(random.upTo(width-int(w)), int(w), o.Width), span(random.upTo(height-int(h)), int(h), o.Height)
		}
	}
	w, h := width, height
	if ratio := fullWidth / fullHeight; ratio < o.Ratio[0] {
		h = max(1, int(math.RoundToEven(fullWidth/o.Ratio[0])))
	} else if ratio > o.Ratio[1] {
		w = max(1, int(math.RoundToEven(fullHeight*o.Ratio[1])))
	}
	return span((width-w)/2, w, o.Width), span((height-h)/2, h, o.Height)
}

// resized is the size that torchvision's Resize would give before the centre crop.
func resized(width, height int, o *Options) (int, int) {
	leastWidth, leastHeight := max(o.Resize, o.Width), max(o.Resize, o.Height)
	if width*leastHeight <= height*leastWidth {
		return leastWidth, leastWidth * height / width
	}
	return leastHeight * width / height, leastHeight
}

func centre(whole axis, resizedLength int) axis {
	step := float64(whole.high) / float64(resizedLength)
	first := math.RoundToEven(float64(resizedLength-whole.outputs) / 2)
	whole.start, whole.end = first*step, (first+float64(whole.outputs))*step
	return whole
}
