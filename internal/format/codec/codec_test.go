package codec

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// That sound chunks decode as their writers' libraries have them is shown by tests/test_zarr.py and tests/test_hdf5.py.
func TestNoiseIsRefusedOrFitsItsRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		src, dst := make([]byte, 20+random.IntN(60)), make([]byte, 1+random.IntN(300))
		for i := range src {
			src[i] = byte(random.IntN(256) >> random.IntN(9))
		}
		switch random.IntN(3) { // headers that are right, so that the noise behind them is reached
		case 0:
			src[0], src[2] = 2, byte(random.IntN(160))
			for i, field := range []int{len(dst), random.IntN(2 * len(dst)), len(src), 20, len(src) - 24} {
				copy(src[4+4*i:], binary.LittleEndian.AppendUint32(nil, uint32(field)))
				src = append(src, 0)
			}
		case 1:
			binary.BigEndian.PutUint64(src, uint64(len(dst)))
			binary.BigEndian.PutUint64(src[8:], random.Uint64N(400)<<32|uint64(len(src)-16))
		}
		isRefusedOrFits(t, dst, src)
	}
}

func isRefusedOrFits(t *testing.T, dst, src []byte) {
	bitshuffle, err := Bitshuffle(4, 0, 2)
	require.NoError(t, err)
	for _, decode := range []Decoder{Blosc, bloscLZ, LZF, LZ4, BlockedLZ4, bitshuffle, Zstd, Zlib, Unshuffle(3), Delta(8)} {
		if out, err := decode(dst, src); err == nil && len(out) > len(dst) {
			t.Fatalf("%x gives %d bytes in the room of %d", src, len(out), len(dst))
		}
	}
	for i, sum := range []Checksum{"crc32c", "crc32", "adler32", "fletcher32"} {
		if out, err := sum.Decoder(i%2 == 0)(dst, src); err == nil {
			require.Len(t, out, len(src)-4)
		}
	}
	if values, err := Values(src, 1); err == nil {
		require.Len(t, values, 1)
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(uint16(4), []byte("\x02\x01\x01\x02\x04\x00\x00\x00\x04\x00\x00\x00\x1d\x00\x00\x00\x14\x00\x00\x00\x05\x00\x00\x00\x03abcd"))
	f.Add(uint16(8), []byte("\x00\x00\x00\x00\x00\x00\x00\x08\x00\x00\x00\x08\x00\x00\x00\x09\x80abcdefgh"))
	f.Add(uint16(9), []byte("\x01\x00\x00\x00\x01\x00\x00\x00a"))
	f.Fuzz(func(t *testing.T, room uint16, src []byte) { isRefusedOrFits(t, make([]byte, 1+int(room)), src) })
}

func TestScratchComesBackLargeEnough(t *testing.T) {
	for size := 0; size < 1<<20; size += 1 + size/9 {
		memory := Scratch(size)
		require.Len(t, memory, size)
		Release(memory)
	}
}
