package image

import (
	"bytes"
	"fmt"
	"image"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// `make test` also runs these under the address and undefined-behaviour sanitizers.

func jpegSeeds(t testing.TB) [][]byte {
	names, _ := filepath.Glob("testdata/*.jpg")
	require.NotEmpty(t, names)
	files := [][]byte{encoded(t, "jpeg", scene(150, 100))}
	for _, name := range names {
		file, err := os.ReadFile(name)
		require.NoError(t, err)
		files = append(files, file)
	}
	return files
}

// survives holds a file to an error, or to pixels that owe nothing to what the decoder saw before. It reports which.
func survives(t *testing.T, d *Decoder, given []byte, draw uint64) bool {
	file := make([]byte, len(given)) // with no spare capacity, in which the sanitizer would allow a read
	copy(file, given)
	o := randomOptions(rand.New(rand.NewPCG(draw, 0)))
	o.MaxPixels, o.Dtype = 1<<20, []string{"uint8", "float32"}[draw%2]
	if draw%5 == 0 {
		o.Augmentation = allAugmentations(draw)
	}
	got, err := tryDecode(t, d, file, o, draw)
	fresh := NewDecoder() // whose buffers are no larger than this file needs
	defer fresh.Close()
	want, freshErr := tryDecode(t, fresh, file, o, draw)
	require.Equal(t, fmt.Sprint(freshErr), fmt.Sprint(err))
	require.NotContains(t, fmt.Sprint(err), "runtime error")
	require.True(t, err != nil || bytes.Equal(want, got), "draw %d", draw)
	return err == nil
}

func TestDamagedJPEGs(t *testing.T) {
	random, d := rand.New(rand.NewPCG(5, 5)), NewDecoder()
	defer d.Close()
	for _, whole := range jpegSeeds(t) {
		require.True(t, survives(t, d, whole, random.Uint64()))
		outcomes, headers := map[bool]int{}, bytes.Index(whole, []byte{0xff, 0xda})+14
		for i := range 300 {
			file := bytes.Clone(whole)
			for range 1 + i%3 {
				switch at := random.IntN(len(file) - 2); i % 4 {
				case 0:
					file[at%headers] ^= 1 << random.IntN(8)
				case 1:
					file[at] = byte(random.Uint32())
				case 2:
					file[at], file[at+1] = 0xff, []byte{0, 0xd0, 0xd1, 0xd9, 0xff}[random.IntN(5)]
				default: // the end marker stays, or the file would be refused unread
					file = append(file[:at+1], file[min(at+1+random.IntN(200), len(file)-2):]...)
				}
			}
			outcomes[survives(t, d, file, random.Uint64())]++
		}
		require.Len(t, outcomes, 2, "some damage shows, and some does not")
	}
}

func FuzzDecode(f *testing.F) {
	for format := range encoders {
		f.Add(encoded(f, format, scene(40, 24)), uint64(len(format)))
	}
	for i, file := range jpegSeeds(f) {
		f.Add(file, uint64(i))
	}
	webp, err := os.ReadFile("testdata/turned.webp")
	require.NoError(f, err)
	f.Add(webp, uint64(1))
	d := NewDecoder()
	defer d.Close()
	f.Fuzz(func(t *testing.T, file []byte, draw uint64) { survives(t, d, file, draw) })
}

// placed is where a draw puts 8 by 8 pixels of an image of 40 by 24.
func placed(t *testing.T, seed uint64) Placement {
	o, draw, d := Options{Height: 8, Width: 8, Crop: "random_resized", Flip: true, MaxPixels: 1 << 20}, Draw{Seed: seed}, NewDecoder()
	defer d.Close()
	require.NoError(t, o.Check())
	require.NoError(t, d.Decode(encoded(t, "png", scene(40, 24)), &o, &draw, make([]byte, o.Bytes())))
	return draw.Placed
}

func FuzzOutline(f *testing.F) {
	seeds := []string{`[[1, 1, 30.5, 2, 20, 1e9], [0, 0]]`, `{"size": [24, 40], "counts": [100, 60, 800]}`, `{"size": [24, 40], "counts": "T3l1Pi0"}`}
	for i, seed := range seeds {
		f.Add(seed, uint64(i))
	}
	f.Fuzz(func(t *testing.T, text string, draw uint64) {
		if mask, err := DrawOutline([]byte(text), placed(t, draw)); err == nil || slices.Contains(seeds, text) {
			require.NoError(t, err)
			require.Len(t, mask, 64)
			require.LessOrEqual(t, slices.Max(mask), byte(1))
		}
	})
}

func FuzzMask(f *testing.F) {
	for format := range encoders {
		f.Add(encoded(f, format, scene(40, 24)), uint64(len(format)))
		f.Add(encoded(f, format, image.NewGray(image.Rect(0, 0, 20, 12))), uint64(0))
	}
	f.Fuzz(func(t *testing.T, file []byte, draw uint64) {
		for _, o := range []MaskOptions{{}, {Dtype: "uint8", Threshold: new(127)}, {Colors: [][3]uint8{{0, 0, 0}}}} {
			require.NoError(t, o.Check())
			err := DecodeMask(file, &o, placed(t, draw), make([]byte, 64*o.ValueBytes()))
			require.NotContains(t, fmt.Sprint(err), "runtime error")
		}
	})
}
