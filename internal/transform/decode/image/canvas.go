package image

import (
	"math"
	"slices"
)

// canvas is a resized image, gray or RGB, that is changed in place. Its operations round as torchvision's do on uint8.
// Products are converted before they are added, which forbids a fused multiply-add: see uniform.between.
type canvas struct {
	planes        [][]byte
	width, height int
	scratch       *[]byte
}

// unit is 1 in the fixed-point numbers of the loops over pixels.
const unitBits, unit = 16, 1 << 16

func fixed(value float64) int { return int(math.Round(value * unit)) }

func clipped(value int) byte { return byte(min(max(value, 0), 255)) }

// remap sends each level through a function, whose results are clipped and rounded down.
func remap(change func(level int) float32, planes ...[]byte) {
	var table [256]byte
	for level := range table {
		table[level] = clipped(int(change(level)))
	}
	for _, pix := range planes {
		for ; len(pix) >= 4; pix = pix[4:] {
			pix[0], pix[1], pix[2], pix[3] = table[pix[0]], table[pix[1]], table[pix[2]], table[pix[3]]
		}
		for i, level := range pix {
			pix[i] = table[level]
		}
	}
}

func (c canvas) brightness(factor float64) {
	remap(func(level int) float32 { return float32(level) * float32(factor) }, c.planes...)
}

func (c canvas) posterize(droppedBits int) {
	remap(func(level int) float32 { return float32(level >> droppedBits << droppedBits) }, c.planes...)
}

func (c canvas) solarize(threshold float64) {
	remap(func(level int) float32 {
		if float64(level) >= threshold {
			return float32(255 - level)
		}
		return float32(level)
	}, c.planes...)
}

func (c canvas) autocontrast() {
	for _, pix := range c.planes {
		if least, most := int(slices.Min(pix)), int(slices.Max(pix)); least < most {
			remap(func(level int) float32 { return float32(level-least) / (float32(most-least) * (1.0 / 255)) }, pix)
		}
	}
}

func (c canvas) equalize() {
	for _, pix := range c.planes {
		var counts, below [256]int
		for _, level := range pix {
			counts[level]++
		}
		step, total := 0, 0
		for level, count := range counts {
			if below[level] = total; count > 0 {
				step, total = total/255, total+count
			}
		}
		if step > 0 {
			remap(func(level int) float32 { return float32((below[level] + step/2) / step) }, pix)
		}
	}
}

func (c canvas) contrast(factor float64) {
	sum := 0
	if len(c.planes) == 3 {
		sum = sumLuma(c.planes[0], c.planes[1], c.planes[2])
	} else {
		for _, level := range c.planes[0] {
			sum += int(level)
		}
	}
	offset := float32((1 - factor) * float64(sum) / float64(c.width*c.height))
	remap(func(level int) float32 { return float32(float32(level)*float32(factor)) + offset }, c.planes...)
}

func (c canvas) saturation(factor float64) {
	if len(c.planes) == 3 {
		saturate(c.planes[0], c.planes[1], c.planes[2], fixed(factor))
	}
}

func (c canvas) hue(turn float64) {
	if len(c.planes) == 3 {
		turnHue(c.planes[0], c.planes[1], c.planes[2], fixed(6*math.Mod(turn+1, 1)))
	}
}

// sharpness blends all but the border with a blur that weighs a pixel 5 and each neighbour 1.
func (c canvas) sharpness(factor float64) {
	own := fixed(factor)
	for _, pix := range c.planes {
		before := append((*c.scratch)[:0], pix...)
		*c.scratch = before
		for y := 1; y < c.height-1 && c.width > 2; y++ {
			out := pix[y*c.width:][:c.width]
			above, line, below := before[(y-1)*c.width:][:len(out)], before[y*c.width:][:len(out)], before[(y+1)*c.width:][:len(out)]
			column := func(x int) uint32 { return uint32(above[x]) + uint32(line[x]) + uint32(below[x]) }
			left, middle := column(0), column(1)
			for x := 2; x < len(out); x++ {
				right, level := column(x), line[x-1]
				blurred := (left + middle + right + 4*uint32(level) + 6) / 13
				out[x-1], left, middle = clipped((int(level)*own+int(blurred)*(unit-own))>>unitBits), middle, right
			}
		}
	}
}

func (c canvas) rotate(degrees float64) {
	sin, cos := math.Sincos(degrees * math.Pi / 180)
	x, y := float64(c.width)/2, float64(c.height)/2
	c.warp([6]float64{cos, -sin, x - float64(cos*x) + float64(sin*y), sin, cos, y - float64(sin*x) - float64(cos*y)})
}

// warp gives each pixel the one under the point to which an affine matrix takes its middle, or black.
func (c canvas) warp(m [6]float64) {
	const bits = 32
	var steps [6]int64
	for i, value := range m {
		steps[i] = int64(value * (1 << bits))
	}
	before := (*c.scratch)[:0]
	for _, pix := range c.planes {
		before = append(before, pix...)
		clear(pix)
	}
	*c.scratch = before
	// Gray is its one plane three times over.
	size, planes := c.width*c.height, len(c.planes)
	fromReds, fromGreens, fromBlues := before[:size], before[1%planes*size:][:size], before[2%planes*size:][:size]
	reds, greens, blues := c.planes[0][:size], c.planes[1%planes][:size], c.planes[2%planes][:size]
	width, height := uint64(c.width), uint64(c.height)
	for row := range int64(height) {
		x, y := (steps[0]+steps[1])/2+row*steps[1]+steps[2], (steps[3]+steps[4])/2+row*steps[4]+steps[5]
		for i := uint64(row) * width; i < uint64(row+1)*width; i, x, y = i+1, x+steps[0], y+steps[3] {
			if column, line := uint64(x>>bits), uint64(y>>bits); column < width && line < height {
				from := line*width + column
				reds[i], greens[i], blues[i] = fromReds[from], fromGreens[from], fromBlues[from]
			}
		}
	}
}
