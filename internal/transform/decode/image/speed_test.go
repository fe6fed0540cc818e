package image

import (
	"archive/tar"
	"cmp"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// benchmarkImages reads the JPEGs of the tar file that IMAGES names, by default one that `make bench` wrote.
func benchmarkImages(b *testing.B) (files [][]byte) {
	shard, err := os.Open(cmp.Or(os.Getenv("IMAGES"), "../../../../build/bench/originals/images-tar/000.tar"))
	if err != nil {
		b.Skip(err)
	}
	defer shard.Close()
	for archive := tar.NewReader(shard); len(files) < 1000; {
		member, err := archive.Next()
		if err == io.EOF {
			break
		}
		require.NoError(b, err)
		if strings.HasSuffix(member.Name, ".jpg") {
			file, err := io.ReadAll(archive)
			require.NoError(b, err)
			files = append(files, file)
		}
	}
	return files
}

// processorTime is steadier than the clock on a busy machine.
func processorTime(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkDecode(b *testing.B) {
	files := benchmarkImages(b)
	for _, run := range []struct {
		name string
		Options
	}{
		{"random", Options{Crop: "random_resized", Flip: true}},
		{"hwc", Options{Crop: "random_resized", Layout: "hwc"}},
		{"float32", Options{Crop: "random_resized", Dtype: "float32"}},
		{"rand_augment", Options{Crop: "random_resized", Augmentation: Augmentation{RandAugment: [2]int{2, 9}}}},
		{"color_jitter", Options{Crop: "random_resized", Augmentation: Augmentation{ColorJitter: &[4][2]float64{{0.6, 1.4}, {0.6, 1.4}, {0.6, 1.4}, {-0.1, 0.1}}}}},
		{"exact", Options{Crop: "random_resized", Exact: true}},
		{"center", Options{Resize: 256}},
	} {
		b.Run(run.name, func(b *testing.B) {
			run.Height, run.Width = 224, 224
			require.NoError(b, run.Check())
			decoder, out := NewDecoder(), make([]byte, run.Bytes())
			defer decoder.Close()
			start := processorTime(b)
			for i := 0; b.Loop(); i++ {
				require.NoError(b, decoder.Decode(files[i%len(files)], &run.Options, &Draw{Seed: uint64(i)}, out))
			}
			b.ReportMetric((processorTime(b)-start)/float64(b.N)/1e3, "cpu-µs/op")
		})
	}
}
