package image

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
)

// scene has smooth colours, which no resize clips, under some noise.
func scene(width, height int) *image.NRGBA {
	random := rand.New(rand.NewPCG(uint64(width), uint64(height)))
	m := image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			noise := random.IntN(1 + x%60)
			wave := func(phase float64) byte { return byte(100 + noise + int(50*math.Sin(phase))) }
			m.SetNRGBA(x, y, color.NRGBA{wave(float64(x) / 9), wave(float64(y) / 7), wave(float64(x+y) / 15), 255})
		}
	}
	return m
}

var encoders = map[string]func(io.Writer, image.Image) error{
	"jpeg": func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, &jpeg.Options{Quality: 90}) },
	"png":  png.Encode,
	"gif":  func(w io.Writer, m image.Image) error { return gif.Encode(w, m, nil) },
	"bmp":  bmp.Encode,
	"tiff": func(w io.Writer, m image.Image) error { return tiff.Encode(w, m, nil) },
}

func encoded(t testing.TB, format string, m image.Image) []byte {
	var file bytes.Buffer
	require.NoError(t, encoders[format](&file, m))
	return file.Bytes()
}

func tryDecode(t testing.TB, d *Decoder, file []byte, o Options, draw uint64) ([]byte, error) {
	require.NoError(t, o.Check())
	out := make([]byte, o.Bytes())
	return out, d.Decode(file, &o, &Draw{Seed: draw}, out)
}

func decoded(t testing.TB, file []byte, o Options, draw uint64) []byte {
	d := NewDecoder()
	defer d.Close()
	out, err := tryDecode(t, d, file, o, draw)
	require.NoError(t, err)
	return out
}

func largestDifference(a, b []byte) (largest int) {
	for i := range a {
		largest = max(largest, int(a[i])-int(b[i]), int(b[i])-int(a[i]))
	}
	return largest
}

func randomOptions(random *rand.Rand) Options {
	return Options{
		Height: 1 + random.IntN(70), Width: 1 + random.IntN(70), Flip: true, Exif: true, Exact: random.IntN(4) == 0,
		Crop:   []string{"random_resized", "center", "none"}[random.IntN(3)],
		Mode:   []string{"rgb", "rgb", "gray"}[random.IntN(3)],
		Layout: []string{"chw", "hwc"}[random.IntN(2)],
	}
}

func TestLosslessFormatsKeepTheirPixels(t *testing.T) {
	m := scene(37, 21)
	var want []byte
	for pixel := range slices.Chunk(m.Pix, 4) {
		want = append(want, pixel[:3]...)
	}
	for _, format := range []string{"png", "bmp", "tiff"} {
		assert.Equal(t, want, decoded(t, encoded(t, format, m), Options{Height: 21, Width: 37, Layout: "hwc"}, 0), format)
	}
}

// The PNG holds what Go's decoder sees in the JPEG, so only the chroma upsampling and the reduced scales differ.
func TestJPEGHasTheGeometryOfAPNG(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 60 {
		file := encoded(t, "jpeg", scene(1+random.IntN(130), 1+random.IntN(130)))
		m, err := jpeg.Decode(bytes.NewReader(file))
		require.NoError(t, err)
		o, draw := randomOptions(random), random.Uint64()
		assert.LessOrEqual(t, largestDifference(decoded(t, file, o, draw), decoded(t, encoded(t, "png", m), o, draw)), 16, "%v %+v", m.Bounds(), o)
	}
}

func TestPixelsDependOnNothingBefore(t *testing.T) {
	random, reused := rand.New(rand.NewPCG(2, 2)), NewDecoder()
	defer reused.Close()
	for range 60 {
		file := encoded(t, []string{"jpeg", "png"}[random.IntN(2)], scene(1+random.IntN(100), 1+random.IntN(100)))
		o, draw := randomOptions(random), random.Uint64()
		_, err := tryDecode(t, reused, file[:len(file)/2], o, draw)
		require.ErrorContains(t, err, "image")
		got, err := tryDecode(t, reused, file, o, draw)
		require.NoError(t, err)
		require.Equal(t, decoded(t, file, o, draw), got)
	}
}

// A resumed run must crop as the first one did, also after an upgrade.
func TestDrawsKeepTheirCrops(t *testing.T) {
	o := Options{Height: 224, Width: 224, Crop: "random_resized", Flip: true}
	require.NoError(t, o.Check())
	var got [][5]int
	for draw := range uint64(4) {
		g := plan(header{codec: &codecs[0], width: 500, height: 375}, &o, &Draw{Seed: draw})
		flipped := 0
		if g.x.reversed {
			flipped = 1
		}
		got = append(got, [5]int{g.x.low, g.y.low, g.x.high, g.y.high, flipped})
	}
	assert.Equal(t, [][5]int{{0, 20, 430, 344, 1}, {41, 25, 462, 359, 0}, {330, 247, 457, 372, 0}, {60, 131, 213, 266, 0}}, got)
}

// So must it augment, in every build.
func TestDrawsKeepTheirAugmentations(t *testing.T) {
	file, sum := encoded(t, "png", scene(40, 30)), crc32.NewIEEE()
	for draw := range uint64(100) {
		o := Options{Height: 20, Width: 24, Augmentation: allAugmentations(draw)}
		sum.Write(decoded(t, file, o, draw))
		require.NoError(t, o.Check())
		mixture := o.Mixture(draw)
		fmt.Fprintf(sum, "%.4f %v", mixture.Own, mixture.Parts)
	}
	assert.Equal(t, uint32(0xc8548986), sum.Sum32())
}

func allAugmentations(draw uint64) Augmentation {
	return Augmentation{
		RandAugment: [2]int{int(draw % 3), 9}, TrivialAugment: draw%3 == 0, RandomErasing: 0.5, Mixup: &Mixup{0.2, 1},
		ColorJitter: &[4][2]float64{{0.6, 1.4}, {0.6, 1.4}, {0.6, 1.4}, {-0.1, 0.1}},
	}
}

func TestHalfBits(t *testing.T) {
	for value, want := range map[float32]uint16{
		0: 0, 1: 0x3c00, -2: 0xc000, 0.1: 0x2e66, 0.3: 0x34cd, 65504: 0x7bff, 1e6: 0x7c00, 6e-8: 1, 0.99999: 0x3c00,
	} {
		assert.Equal(t, want, halfBits(value), value)
	}
	for bits := range uint16(0x7bff) {
		middle := (halfValue(bits) + halfValue(bits+1)) / 2
		got := [3]uint16{halfBits(-halfValue(bits)), halfBits(middle), halfBits(math.Nextafter32(middle, 1e9))}
		if want := [3]uint16{0x8000 | bits, (bits + 1) &^ 1, bits + 1}; got != want {
			t.Fatalf("around %#x: %#x, not %#x", bits, got, want)
		}
	}
}

func TestCheckNamesTheOption(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"size":         func(o *Options) { o.Width = 0 },
		"crop must":    func(o *Options) { o.Crop = "middle" },
		"resize must":  func(o *Options) { o.Resize = 7 },
		"resize goes":  func(o *Options) { o.Resize, o.Crop = 9, "none" },
		"scale must":   func(o *Options) { o.Scale = [2]float64{1, 0.5} },
		"ratio must":   func(o *Options) { o.Ratio = [2]float64{math.NaN(), 1} },
		"need dtype":   func(o *Options) { o.Mean = []float64{0.5} },
		"mean has 2":   func(o *Options) { o.Dtype, o.Mean = "float32", []float64{0, 0} },
		"std must":     func(o *Options) { o.Dtype, o.Std = "float16", []float64{1, 0, 1} },
		"max_pixels m": func(o *Options) { o.MaxPixels = -1 },
	} {
		o := Options{Height: 8, Width: 8}
		change(&o)
		assert.ErrorContains(t, o.Check(), want)
	}
}

func TestBadImagesAreErrors(t *testing.T) {
	file := encoded(t, "jpeg", scene(64, 64))
	frame, scan := bytes.Index(file, []byte{0xff, 0xc0}), bytes.Index(file, []byte{0xff, 0xda})
	claiming := func(side uint16) []byte {
		large := bytes.Clone(file)
		binary.BigEndian.PutUint32(large[frame+5:], uint32(side)<<16|uint32(side))
		return large
	}
	hugePNG := encoded(t, "png", scene(4, 4))
	binary.BigEndian.PutUint64(hugePNG[16:], 100_000<<32|100_000)
	binary.BigEndian.PutUint32(hugePNG[29:], crc32.ChecksumIEEE(hugePNG[12:29]))
	d := NewDecoder()
	defer d.Close()
	for _, bad := range []struct {
		want string
		file []byte
	}{
		{"empty", nil},
		{`starts with "<html>`, []byte("<html>Not found</html>")},
		{"truncated", file[:len(file)-20]},
		{"max_pixels", claiming(65000)},
		{"max_pixels", hugePNG},
		{"0 by 0", claiming(0)},
		{"cannot decode the JPEG", claiming(1000)},
		{"cannot decode the JPEG", slices.Concat(file[:scan+100], []byte{0xff, 0xd9})},
		{"more than 100 scans", slices.Concat(file[:scan], bytes.Repeat(file[scan:scan+20], 101), file[scan:])},
	} {
		_, err := tryDecode(t, d, bad.file, Options{Height: 8, Width: 8}, 0)
		assert.ErrorContains(t, err, bad.want)
	}
}

func TestScratchShrinksAfterALargeImage(t *testing.T) {
	d := NewDecoder()
	defer d.Close()
	_, err := tryDecode(t, d, encoded(t, "jpeg", scene(8, 8)), Options{Height: 1700, Width: 1700, Layout: "hwc"}, 0)
	require.NoError(t, err)
	assert.LessOrEqual(t, d.largestScratch(), keptScratch)
}
