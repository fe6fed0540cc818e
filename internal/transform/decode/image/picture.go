package image

import (
	"image"
	"image/color"
)

type colourSpace int

const (
	gray colourSpace = iota
	rgb
	ycc      // JPEG's full-range YCbCr
	videoYCC // lossy WebP's
)

// plane is a part of one channel.
type plane struct {
	pix           []byte
	stride        int
	left, top     int // where pix[0] lies in the whole channel
	width, height int // of the whole channel
	subX, subY    int // pixels for each sample
}

// picture holds the decoded samples that a geometry reaches.
type picture struct {
	planes [3]plane
	space  colourSpace
	// deep, if set, stands for the rest.
	deep *deepPicture
}

func (p *picture) channels() int {
	if p.space == gray {
		return 1
	}
	return 3
}

func (g geometry) window() image.Rectangle {
	left, right := g.x.reach()
	top, bottom := g.y.reach()
	return image.Rect(left, top, right, bottom)
}

// blank returns a picture for the window, in the scratch memory.
func blank(scratch *[]byte, space colourSpace, window image.Rectangle) picture {
	p := picture{space: space}
	size := window.Dx() * window.Dy()
	*scratch = sized(*scratch, size*p.channels())
	for c := range p.channels() {
		p.planes[c] = plane{(*scratch)[c*size:][:size], window.Dx(), window.Min.X, window.Min.Y, window.Max.X, window.Max.Y, 1, 1}
	}
	return p
}

// pictureOf takes the window from what one of Go's decoders gave. Alpha is dropped, and 16 bits keep their high byte.
func pictureOf(decoded image.Image, window image.Rectangle, scratch *[]byte) picture {
	size := decoded.Bounds().Size()
	switch m := decoded.(type) {
	case *image.Gray:
		return picture{planes: [3]plane{{m.Pix, m.Stride, 0, 0, size.X, size.Y, 1, 1}}, space: gray}
	case *image.YCbCr:
		return planesOf(m)
	case *image.NYCbCrA:
		return planesOf(&m.YCbCr)
	case *image.Gray16:
		return split(scratch, gray, window, m.Pix, m.Stride, 2, 2)
	case *image.RGBA:
		return split(scratch, rgb, window, m.Pix, m.Stride, 4, 1)
	case *image.NRGBA:
		return split(scratch, rgb, window, m.Pix, m.Stride, 4, 1)
	case *image.RGBA64:
		return split(scratch, rgb, window, m.Pix, m.Stride, 8, 2)
	case *image.NRGBA64:
		return split(scratch, rgb, window, m.Pix, m.Stride, 8, 2)
	case *image.Paletted:
		var palette [256]color.NRGBA
		for i, entry := range m.Palette[:min(len(m.Palette), 256)] {
			palette[i] = color.NRGBAModel.Convert(entry).(color.NRGBA)
		}
		return paint(scratch, window, func(x, y int) (r, g, b byte) {
			entry := palette[m.ColorIndexAt(x, y)]
			return entry.R, entry.G, entry.B
		})
	case *image.CMYK:
		return paint(scratch, window, func(x, y int) (r, g, b byte) {
			ink := m.CMYKAt(x, y)
			return unprint(ink.C, ink.K), unprint(ink.M, ink.K), unprint(ink.Y, ink.K)
		})
	}
	return paint(scratch, window, func(x, y int) (r, g, b byte) {
		pixel := color.NRGBAModel.Convert(decoded.At(x, y)).(color.NRGBA)
		return pixel.R, pixel.G, pixel.B
	})
}

// unprint is the light that an ink and black leave.
func unprint(ink, black byte) byte { return byte((int(255-ink)*int(255-black) + 127) / 255) }

func planesOf(m *image.YCbCr) picture {
	sub := [...][2]int{
		image.YCbCrSubsampleRatio444: {1, 1}, image.YCbCrSubsampleRatio422: {2, 1}, image.YCbCrSubsampleRatio420: {2, 2},
		image.YCbCrSubsampleRatio440: {1, 2}, image.YCbCrSubsampleRatio411: {4, 1}, image.YCbCrSubsampleRatio410: {4, 2},
	}[m.SubsampleRatio]
	size := m.Rect.Size()
	chroma := func(pix []byte) plane {
		return plane{pix, m.CStride, 0, 0, ceilDiv(size.X, sub[0]), ceilDiv(size.Y, sub[1]), sub[0], sub[1]}
	}
	return picture{planes: [3]plane{{m.Y, m.YStride, 0, 0, size.X, size.Y, 1, 1}, chroma(m.Cb), chroma(m.Cr)}, space: ycc}
}

func split(scratch *[]byte, space colourSpace, window image.Rectangle, pix []byte, stride, pixelBytes, sampleBytes int) picture {
	p := blank(scratch, space, window)
	for y := range window.Dy() {
		for c := range p.channels() {
			from := pix[(window.Min.Y+y)*stride+window.Min.X*pixelBytes+c*sampleBytes:]
			to := p.planes[c].pix[y*window.Dx():][:window.Dx()]
			for x := range to {
				to[x] = from[x*pixelBytes]
			}
		}
	}
	return p
}

func paint(scratch *[]byte, window image.Rectangle, at func(x, y int) (r, g, b byte)) picture {
	p := blank(scratch, rgb, window)
	reds, greens, blues := p.planes[0].pix, p.planes[1].pix, p.planes[2].pix
	i := 0
	for y := window.Min.Y; y < window.Max.Y; y++ {
		for x := window.Min.X; x < window.Max.X; x++ {
			reds[i], greens[i], blues[i] = at(x, y)
			i++
		}
	}
	return p
}
