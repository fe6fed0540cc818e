package image

// The loops over pixels, in Go. The C versions give the same bytes.

const weightHalf = 1 << (weightBits - 1)

// resizeInGo filters the rows, then the columns, of the samples that start at pix[0].
func resizeInGo(out, pix []byte, stride int, x, y *filter, scratch *[]int32) {
	*scratch = sized(*scratch, x.high-x.low)
	row := *scratch
	for i, top := range y.first {
		for column := range row {
			row[column] = weightHalf
		}
		for tap, weight := range y.weights[i*y.taps:][:y.counts[i]] {
			for column, sample := range pix[(int(top)+tap)*stride:][:len(row)] {
				row[column] += int32(weight) * int32(sample)
			}
		}
		line := out[i*len(x.first):][:len(x.first)]
		for j, left := range x.first {
			sum := int32(weightHalf)
			for tap, weight := range x.weights[j*x.taps:][:x.counts[j]] {
				sum += int32(weight) * (row[int(left)+tap] >> weightBits)
			}
			line[j] = byte(sum >> weightBits)
		}
	}
}

// toRGBInGo turns JPEG's YCbCr into RGB, in place.
func toRGBInGo(ys, cbs, crs []byte) {
	for i := range ys {
		y, cb, cr := int32(ys[i]), int32(cbs[i])-128, int32(crs[i])-128
		ys[i] = level(y + cr + scaled(cr, 13173))
		cbs[i] = level(y - (scaled(cb*64, 11277)+scaled(cr*64, 23401)+32)>>6)
		crs[i] = level(y + cb + scaled(cb, 25297))
	}
}

// scaled multiplies by factor / 2^15 and rounds, as SIMD units do in 16 bits.
func scaled(value, factor int32) int32 { return (value*factor>>14 + 1) >> 1 }

// videoToRGB does the same for lossy WebP, whose luma runs from 16 to 235.
func videoToRGB(ys, cbs, crs []byte) {
	for i := range ys {
		y, cb, cr := (int32(ys[i])-16)*19077+weightHalf, int32(cbs[i])-128, int32(crs[i])-128
		ys[i], cbs[i], crs[i] = level((y+26149*cr)>>weightBits), level((y-6419*cb-13320*cr)>>weightBits), level((y+33050*cb)>>weightBits)
	}
}

func level(value int32) byte { return byte(min(max(value, 0), 255)) }

func toGray(out, reds, greens, blues []byte) {
	for i := range out {
		out[i] = byte((19595*uint32(reds[i]) + 38470*uint32(greens[i]) + 7471*uint32(blues[i]) + 1<<15) >> 16)
	}
}

// luma has torchvision's weights, 0.2989, 0.587 and 0.114, and rounds down.
func luma(red, green, blue int) int { return (1253677*red + 2462056*green + 478151*blue) >> 22 }

func sumLumaInGo(reds, greens, blues []byte) (sum int) {
	for i, red := range reds {
		sum += luma(int(red), int(greens[i]), int(blues[i]))
	}
	return sum
}

// saturateInGo multiplies each colour's distance from its gray by factor / unit.
func saturateInGo(reds, greens, blues []byte, factor int) {
	for i := range reds {
		gray := luma(int(reds[i]), int(greens[i]), int(blues[i]))
		moved := func(level byte) byte { return clipped(gray + (int(level)-gray)*factor>>unitBits) }
		reds[i], greens[i], blues[i] = moved(reds[i]), moved(greens[i]), moved(blues[i])
	}
}

// turnHueInGo moves each colour by sixths / unit around the circle of those with its least and most level. In levels,
// a sixth of that circle is the span between the two, so nothing is divided.
func turnHueInGo(reds, greens, blues []byte, sixths int) {
	for i := range reds {
		red, green, blue := int(reds[i]), int(greens[i]), int(blues[i])
		least := min(red, green, blue)
		span := max(red, green, blue) - least
		// Its place, from red at 0 to cyan at plus or minus 3 spans, with blue on the negative side.
		at, side := span-red+green+blue-least, (green-blue)>>63
		at = (at^side-side)*unit + sixths*span
		span, least = span*unit, least*unit
		at -= 6 * span & ((3*span - at) >> 63)
		shade := func(offset int) byte {
			distance := max(offset, -offset)
			level := least + min(max(2*span-min(distance, 6*span-distance), 0), span)
			return byte((level + level>>8) >> unitBits) // torchvision multiplies its floats by 255.999
		}
		reds[i], greens[i], blues[i] = shade(at), shade(at-2*span), shade(at+2*span)
	}
}

func transpose(out, pix []byte, width, height int) {
	for y := range height {
		for x, sample := range pix[y*width:][:width] {
			out[x*height+y] = sample
		}
	}
}
