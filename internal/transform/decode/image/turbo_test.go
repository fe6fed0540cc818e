//go:build turbo && cgo

package image

import (
	"bytes"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func noise(random *rand.Rand, count int) []byte {
	pix := make([]byte, count)
	for i := range pix {
		pix[i] = byte(random.Uint32())
	}
	return pix
}

func TestAllKernelsGiveTheSameBytes(t *testing.T) {
	detected := simd
	defer func() { simd = detected }()
	random, d := rand.New(rand.NewPCG(3, 3)), NewDecoder()
	defer d.Close()
	for i := range 600 {
		if simd = detected; i%2 == 0 {
			simd = 0
		}
		width, height := 1+random.IntN(300), 1+random.IntN(40)
		for f, samples := range map[*filter]int{&d.x: width, &d.y: height} {
			sub := 1 + i/2%4
			a := span(0, samples*sub, 1+random.IntN(120))
			a.reversed = random.IntN(2) == 0
			f.build(a, sub, samples)
		}
		pix, size := noise(random, width*height), len(d.x.first)*len(d.y.first)
		got, want := make([]byte, size), make([]byte, size)
		d.resize(got, pix, width)
		resizeInGo(want, pix, width, &d.x, &d.y, new([]int32))
		require.Equal(t, want, got)

		got = noise(random, 3*width)
		want = bytes.Clone(got)
		toRGB(got[:width], got[width:2*width], got[2*width:])
		toRGBInGo(want[:width], want[width:2*width], want[2*width:])
		require.Equal(t, want, got)
		from := bytes.Clone(got)
		interleave(got, from[:width], from[width:2*width], from[2*width:])
		interleaveInGo(want, from[:width], from[width:2*width], from[2*width:])
		require.Equal(t, want, got)

		factor, sixths := []int{random.IntN(2 * unit), mostFactor * unit}[i%7/6], random.IntN(6*unit+1)
		turnHue(got[:width], got[width:2*width], got[2*width:], sixths)
		turnHueInGo(want[:width], want[width:2*width], want[2*width:], sixths)
		require.Equal(t, want, got)
		saturate(got[:width], got[width:2*width], got[2*width:], factor)
		saturateInGo(want[:width], want[width:2*width], want[2*width:], factor)
		require.Equal(t, want, got)
		require.Equal(t, sumLumaInGo(got[:width], got[width:2*width], got[2*width:]), sumLuma(got[:width], got[width:2*width], got[2*width:]))
	}
}

// Gray needs no upsampling, so the two entropy decoders must agree to the bit.
func TestScanAgreesWithLibjpeg(t *testing.T) {
	random, d := rand.New(rand.NewPCG(4, 4)), NewDecoder()
	defer d.Close()
	for i := range 200 {
		m := image.NewGray(image.Rect(0, 0, 1+random.IntN(90), 1+random.IntN(90)))
		for at, sample := range noise(random, len(m.Pix)) {
			m.Pix[at] = sample >> (i % 8)
		}
		var file bytes.Buffer
		require.NoError(t, jpeg.Encode(&file, m, &jpeg.Options{Quality: 100 - random.IntN(1+i%100)}))
		o := Options{Height: 48, Width: 48, Crop: "random_resized"}
		got, err := tryDecode(t, d, file.Bytes(), o, uint64(i))
		require.NoError(t, err)
		o.Exact = true
		require.Equal(t, decoded(t, file.Bytes(), o, uint64(i)), got)
	}
}

func TestBaselineNeedsNoSecondTry(t *testing.T) {
	file, d := encoded(t, "jpeg", scene(200, 150)), NewDecoder()
	defer d.Close()
	h, err := readHeader(file)
	require.NoError(t, err)
	o := &Options{Height: 100, Width: 100, Crop: "random_resized"}
	require.NoError(t, o.Check())
	for draw := range uint64(50) {
		p, _, err := d.decodeJPEG(file, h, plan(h, o, &Draw{Seed: draw}), o)
		require.NoError(t, err)
		require.Equal(t, ycc, p.space, "libjpeg's own pipeline gives RGB")
	}
}
