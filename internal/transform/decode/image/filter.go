package image

import "slices"

// weightBits is the precision of a filter's weights: a pair of them fits one SIMD multiply-add.
const weightBits = 14

// filter gives each output as a weighted sum of consecutive samples.
type filter struct {
	first     []int32 // counted from low
	counts    []int32
	weights   []int16 // taps for each output, padded with zeros
	taps      int     // even
	low, high int     // the samples that it reads
	shares    []float64
}

// build makes Pillow's antialiased bilinear filter for a plane of that many samples, one for every sub pixels.
// Where sub is above 1, the weights include the upsampling that a JPEG decoder would have done first.
func (f *filter) build(a axis, sub, samples int) {
	step := a.step()
	support := max(step, 1)
	slope := 1 / support
	f.taps = (int(2*support)/sub + 5) &^ 1
	f.first, f.counts = sized(f.first, a.outputs), sized(f.counts, a.outputs)
	f.weights, f.shares = sized(f.weights, a.outputs*f.taps), sized(f.shares, f.taps)
	clear(f.weights)
	f.low, f.high = samples, 0
	for i := range a.outputs {
		middle := a.start + float64((float64(i)+0.5)*step)
		low := min(max(int(middle-support+0.5), a.low), a.high-1)
		high := max(min(int(middle+support+0.5), a.high), low+1)
		first, last := low, high-1
		if sub == 2 {
			first, last = max(low-1, 0)>>1, min(high>>1, samples-1)
		} else if sub > 2 {
			first, last = low/sub, (high-1)/sub
		}
		shares := f.shares[:last-first+1]
		clear(shares)
		total := 0.0
		for pixel := low; pixel < high; pixel++ {
			distance := float64((float64(pixel) + 0.5 - middle) * slope)
			share := 1 + 1e-9 - distance
			if distance < 0 {
				share = 1 + 1e-9 + distance
			}
			total += share
			switch sub {
			case 1:
				shares[pixel-first] = share
			case 2:
				other := min(max(pixel>>1+pixel&1*2-1, first), last)
				shares[pixel>>1-first] += float64(0.75 * share)
				shares[other-first] += 0.25 * share
			default:
				shares[pixel/sub-first] += share
			}
		}
		at := i
		if a.reversed {
			at = a.outputs - 1 - i
		}
		f.first[at], f.counts[at] = int32(first), int32(len(shares))
		f.low, f.high = min(f.low, first), max(f.high, last+1)
		quantise(f.weights[at*f.taps:], shares, (1<<weightBits)/total)
	}
	for i := range f.first {
		f.first[i] -= int32(f.low)
	}
}

// quantise rounds the running sum, so that the weights add up to exactly one however many there are.
func quantise(weights []int16, shares []float64, scale float64) {
	sum, given := 0.5, 0
	for i, share := range shares {
		sum += float64(share * scale)
		weights[i] = int16(int(sum) - given)
		given = int(sum)
	}
}

// sized returns n elements of any value, in the old memory where they fit.
func sized[T any](old []T, n int) []T { return slices.Grow(old[:0], n)[:n] }
