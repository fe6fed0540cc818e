//go:build turbo && cgo

package image

// #cgo CFLAGS: -O3
// #cgo LDFLAGS: -ljpeg
// #include "turbo.h"
import "C"

import (
	"errors"
	"unsafe"
)

// Library names the JPEG library that is linked in. It is empty where Go's decoder does the work.
func Library() string { return "libjpeg-turbo " + C.GoString(C.hr_library_version()) }

const hasLibrary = true

// simd is a variable so that tests can run the portable loops too.
var simd = C.hr_has_avx2()

// native is the memory of the C code, kept apart because cgo may not be given an object that holds Go pointers.
type native struct{ memory *C.hr_scratch }

func (n *native) scratch() *C.hr_scratch {
	if n.memory == nil {
		n.memory = new(C.hr_scratch)
	}
	return n.memory
}

func (n *native) release() { C.hr_release(n.scratch()) }

func (n *native) largestBuffer() int {
	s := n.scratch()
	return int(max(s.samples.size, s.bits.size, s.rows.size))
}

// leastStep is how much of the shrinking a reduced decode leaves to the filter. With less, the DCT's own box
// filter shows as blur and aliasing.
const leastStep = 1.5

func reduction(g geometry, o *Options) int {
	factor := 1
	for !o.Exact && factor < 8 && min(g.x.step(), g.y.step()) >= 2*float64(factor)*leastStep {
		factor *= 2
	}
	return factor
}

// reduced is the same axis in an image decoded at 1/factor of its size.
func (a axis) reduced(factor int) axis {
	return axis{a.start / float64(factor), a.end / float64(factor), a.low / factor, ceilDiv(a.high, factor), a.outputs, a.reversed}
}

func (g geometry) reduced(factor int) geometry {
	return geometry{g.x.reduced(factor), g.y.reduced(factor), g.transposed}
}

func (d *Decoder) decodeJPEG(data []byte, h header, g geometry, o *Options) (picture, geometry, error) {
	factor := reduction(g, o)
	g = g.reduced(factor)
	window := g.window()
	request := C.hr_request{
		width: C.unsigned(h.width), height: C.unsigned(h.height), reduction: C.int(factor),
		left: C.int(window.Min.X), top: C.int(window.Min.Y), right: C.int(window.Max.X), bottom: C.int(window.Max.Y),
		gray: flag(o.Mode == "gray"), exact: flag(o.Exact),
	}
	var result C.hr_picture
	if C.hr_decode_jpeg(d.scratch(), bytesOf(data), C.size_t(len(data)), request, &result) == 0 {
		return picture{}, g, errors.New(C.GoString(&result.error[0]))
	}
	samples := unsafe.Slice((*byte)(d.memory.samples.bytes), d.memory.samples.size)
	p := picture{space: [...]colourSpace{C.HR_GRAY: gray, C.HR_RGB: rgb, C.HR_YCC: ycc}[result.space]}
	for c, from := range result.planes[:p.channels()] {
		p.planes[c] = plane{
			samples[from.offset:][:int(from.stride)*int(from.rows)], int(from.stride), int(from.left), int(from.top),
			int(from.width), int(from.height), int(from.sub_x), int(from.sub_y),
		}
	}
	return p, g, nil
}

func (d *Decoder) resize(out, pix []byte, stride int) {
	x, y := &d.x, &d.y
	done := C.hr_resize(d.scratch(), simd, bytesOf(out), bytesOf(pix), C.size_t(stride), C.int(x.high-x.low),
		(*C.int32_t)(&x.first[0]), (*C.int32_t)(&x.counts[0]), (*C.int16_t)(&x.weights[0]), C.int(x.taps), C.int(len(x.first)),
		(*C.int32_t)(&y.first[0]), (*C.int32_t)(&y.counts[0]), (*C.int16_t)(&y.weights[0]), C.int(y.taps), C.int(len(y.first)))
	if done == 0 {
		resizeInGo(out, pix, stride, x, y, new([]int32)) // malloc failed
	}
}

func toRGB(ys, cbs, crs []byte) {
	C.hr_to_rgb(simd, bytesOf(ys), bytesOf(cbs), bytesOf(crs), C.size_t(len(ys)))
}

func interleave(out, reds, greens, blues []byte) {
	C.hr_interleave(simd, bytesOf(out), bytesOf(reds), bytesOf(greens), bytesOf(blues), C.size_t(len(reds)))
}

func sumLuma(reds, greens, blues []byte) int {
	return int(C.hr_sum_luma(simd, bytesOf(reds), bytesOf(greens), bytesOf(blues), C.size_t(len(reds))))
}

func saturate(reds, greens, blues []byte, factor int) {
	C.hr_saturate(simd, bytesOf(reds), bytesOf(greens), bytesOf(blues), C.size_t(len(reds)), C.int(factor))
}

func turnHue(reds, greens, blues []byte, sixths int) {
	C.hr_turn_hue(simd, bytesOf(reds), bytesOf(greens), bytesOf(blues), C.size_t(len(reds)), C.int(sixths))
}

func bytesOf(b []byte) *C.uint8_t { return (*C.uint8_t)(&b[0]) }

func flag(set bool) C.int {
	if set {
		return 1
	}
	return 0
}
