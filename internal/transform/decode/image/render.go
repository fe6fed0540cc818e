package image

import "unsafe"

// resample resizes the picture's first len(out) channels, and leaves them in its colour space.
func (d *Decoder) resample(out [][]byte, p *picture, g geometry) {
	for c, to := range out {
		from := &p.planes[c]
		if c == 0 || from.subX != p.planes[c-1].subX || from.subY != p.planes[c-1].subY {
			d.x.build(g.x, from.subX, from.width)
			d.y.build(g.y, from.subY, from.height)
		}
		// Slicing up to the last sample keeps the C loops, which check nothing, inside the plane.
		start := (d.y.low-from.top)*from.stride + d.x.low - from.left
		pix := from.pix[start : start+(d.y.high-d.y.low-1)*from.stride+d.x.high-d.x.low : len(from.pix)]
		if g.transposed {
			d.sideways = sized(d.sideways, len(to))
			d.resize(d.sideways, pix, from.stride)
			transpose(to, d.sideways, g.x.outputs, g.y.outputs)
		} else {
			d.resize(to, pix, from.stride)
		}
	}
}

func convert(space colourSpace, planes [][]byte) {
	switch space {
	case ycc:
		toRGB(planes[0], planes[1], planes[2])
	case videoYCC:
		videoToRGB(planes[0], planes[1], planes[2])
	}
}

// inRGB converts the geometry's window at full size, so that colours are clipped before the resize and not after it.
func (d *Decoder) inRGB(p *picture, g geometry) picture {
	window := g.window()
	full := blank(&d.converted, rgb, window)
	planes := [][]byte{full.planes[0].pix, full.planes[1].pix, full.planes[2].pix}
	d.resample(planes, p, geometry{x: span(window.Min.X, window.Dx(), window.Dx()), y: span(window.Min.Y, window.Dy(), window.Dy())})
	convert(p.space, planes)
	return full
}

// render writes the picture to out as the options ask.
func (d *Decoder) render(out []byte, p picture, g geometry, o *Options, seed uint64) {
	if o.Exact && (p.space == ycc || p.space == videoYCC) {
		p = d.inRGB(&p, g)
	}
	if p.space == ycc && o.Mode == "gray" {
		p.space = gray
	}
	size := o.Height * o.Width
	// Planar bytes, the usual case, are resized where they stay.
	inPlace := o.Dtype == "uint8" && (o.Layout == "chw" || o.Mode == "gray") && p.channels() == o.channels()
	memory := out
	if !inPlace {
		d.resized = sized(d.resized, 3*size)
		memory = d.resized
	}
	var planes [3][]byte
	for c := range planes {
		planes[c] = memory[c%p.channels()*size:][:size]
	}
	d.resample(planes[:p.channels()], &p, g)
	convert(p.space, planes[:])
	if o.Mode == "gray" && p.space != gray {
		toGray(planes[0], planes[0], planes[1], planes[2])
	}
	o.apply(canvas{planes[:min(p.channels(), o.channels())], o.Width, o.Height, &d.sideways}, seed)
	if !inPlace {
		store(out, planes[:o.channels()], o)
	}
}

func store(out []byte, planes [][]byte, o *Options) {
	interleaved := o.Layout == "hwc" && len(planes) == 3
	switch {
	case o.Dtype == "float32":
		storeLevels[uint32](out, planes, o.levels, interleaved)
	case o.Dtype == "float16":
		storeLevels[uint16](out, planes, o.levels, interleaved)
	case interleaved:
		interleave(out, planes[0], planes[1], planes[2])
	default:
		for c, pix := range planes {
			copy(out[c*len(pix):], pix)
		}
	}
}

func interleaveInGo(out, reds, greens, blues []byte) {
	for i := range reds {
		*(*[3]byte)(out[3*i:]) = [3]byte{reds[i], greens[i], blues[i]}
	}
}

func valuesOf[T uint16 | uint32 | float32](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), uintptr(len(memory))/unsafe.Sizeof(T(0)))
}

func storeLevels[T uint16 | uint32](out []byte, planes [][]byte, levels *[3][256]uint32, interleaved bool) {
	values := valuesOf[T](out)
	if interleaved {
		reds, greens, blues := planes[0], planes[1], planes[2]
		for i := range reds {
			pixel := (*[3]T)(values[3*i:])
			pixel[0], pixel[1], pixel[2] = T(levels[0][reds[i]]), T(levels[1][greens[i]]), T(levels[2][blues[i]])
		}
		return
	}
	for c, pix := range planes {
		to, table := values[c*len(pix):][:len(pix)], &levels[c]
		for i, sample := range pix {
			to[i] = T(table[sample])
		}
	}
}
