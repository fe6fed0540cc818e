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

func transpose(out, pix []byte, width, height int) {
	for y := range height {
		for x, sample := range pix[y*width:][:width] {
			out[x*height+y] = sample
		}
	}
}
