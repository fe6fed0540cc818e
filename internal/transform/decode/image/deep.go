package image

import (
	"encoding/binary"
	"fmt"
	"image"
	"math"
	"unsafe"
)

// deepPicture has samples of 16 bits, big-endian, with the channels of a pixel together.
type deepPicture struct {
	pix                          []byte
	stride, pixelBytes, channels int
}

func deepOf(decoded image.Image) *deepPicture {
	switch m := decoded.(type) {
	case *image.Gray16:
		return &deepPicture{m.Pix, m.Stride, 2, 1}
	case *image.RGBA64:
		return &deepPicture{m.Pix, m.Stride, 8, 3}
	case *image.NRGBA64:
		return &deepPicture{m.Pix, m.Stride, 8, 3}
	}
	return nil
}

// fitsBytes refuses a gray image whose values lie so close together that their high bytes say little, as those of
// X-rays, CT slices, depth maps and masks do. Bytes that were only widened lose nothing.
func (p *deepPicture) fitsBytes() error {
	const enough = 1 << 14
	least, most, widened := uint16(math.MaxUint16), uint16(0), true
	for at := 0; at < len(p.pix); at += p.pixelBytes {
		pixel := p.pix[at:]
		value := binary.BigEndian.Uint16(pixel)
		least, most, widened = min(least, value), max(most, value), widened && (pixel[1] == pixel[0] || pixel[1] == 0)
		if most-least >= enough || p.channels == 3 && ([2]byte(pixel) != [2]byte(pixel[2:]) || [2]byte(pixel) != [2]byte(pixel[4:])) {
			return nil
		}
	}
	if widened || least == most && most >= enough {
		return nil
	}
	return fmt.Errorf(`its 16-bit values run only from %d to %d, so uint8 would keep %d of their levels: pass dtype="float32", which gives each value / 65535, `+
		`and leave out color_jitter, rand_augment and trivial_augment, which work on uint8`,
		least, most, most>>8-least>>8+1)
}

// renderDeep is render for floats, which keep all bits.
func (d *Decoder) renderDeep(out []byte, p *deepPicture, g geometry, o *Options) {
	d.x.build(g.x, 1, g.x.high)
	d.y.build(g.y, 1, g.y.high)
	size := o.Height * o.Width
	d.reals = sized(d.reals, p.channels*size+d.x.high-d.x.low)
	var planes [3][]float32
	for c := range planes {
		if planes[c] = d.reals[c%p.channels*size:][:size]; c < p.channels {
			p.resize(planes[c], c, &d.x, &d.y, g.transposed, d.reals[p.channels*size:])
		}
	}
	if o.Mode == "gray" && p.channels == 3 {
		for i, red := range planes[0] {
			planes[0][i] = 0.299*red + 0.587*planes[1][i] + 0.114*planes[2][i]
		}
	}
	for c, plane := range planes[:o.channels()] {
		at, step := c*size, 1
		if o.Layout == "hwc" {
			at, step = c, o.channels()
		}
		for _, sample := range plane {
			if value := (sample/math.MaxUint16 - o.means[c]) / o.stds[c]; o.Dtype == "float32" {
				*(*float32)(unsafe.Pointer(&out[4*at])) = value
			} else {
				*(*uint16)(unsafe.Pointer(&out[2*at])) = halfBits(value)
			}
			at += step
		}
	}
}

// resize filters the rows, then the columns, of one channel.
func (p *deepPicture) resize(out []float32, channel int, x, y *filter, transposed bool, row []float32) {
	const whole = 1 << weightBits
	across, down := 1, len(x.first)
	if transposed {
		across, down = len(y.first), 1
	}
	for i, top := range y.first {
		clear(row)
		for tap, weight := range y.weights[i*y.taps:][:y.counts[i]] {
			line, share := p.pix[(y.low+int(top)+tap)*p.stride+x.low*p.pixelBytes+2*channel:], float32(weight)/whole
			for column := range row {
				row[column] += float32(share * float32(binary.BigEndian.Uint16(line[column*p.pixelBytes:])))
			}
		}
		for j, left := range x.first {
			var sum float32
			for tap, weight := range x.weights[j*x.taps:][:x.counts[j]] {
				sum += float32(float32(weight) / whole * row[int(left)+tap])
			}
			out[i*down+j*across] = sum
		}
	}
}
