package parquet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/require"
)

// prose has words, runs and noise, so that it takes every kind of tag.
func prose(random *rand.Rand, size, oddEvery int) (text []byte) {
	words := make([][]byte, 3000)
	for i := range words {
		for range 2 + random.IntN(7) {
			words[i] = append(words[i], 'a'+byte(random.IntN(26)))
		}
	}
	for len(text) < size {
		switch random.IntN(oddEvery) {
		case 0:
			text = append(text, bytes.Repeat(words[0][:1+random.IntN(2)], random.IntN(90))...)
		case 1:
			for range random.IntN(400) {
				text = append(text, byte(random.Uint32()))
			}
		case 2:
			from := random.IntN(len(text) + 1)
			text = append(text, text[from:min(len(text), from+random.IntN(200))]...)
		default:
			text = append(append(text, words[random.IntN(1+random.IntN(len(words)))]...), ' ')
		}
	}
	return text[:size]
}

// inFragments compresses as Snappy's reference does, where this library would refer further back.
func inFragments(encode func(_, _ []byte) []byte, page []byte) []byte {
	stored := binary.AppendUvarint(nil, uint64(len(page)))
	for part := range slices.Chunk(page, fragment) {
		block := encode(nil, part)
		_, n := binary.Uvarint(block)
		stored = append(stored, block[n:]...)
	}
	return stored
}

// staysInside gives the assembly, which no sanitizer sees, each stretch of usual tags.
func staysInside(t *testing.T, stored []byte, size int) {
	memory := make([]byte, size+256)
	_, at := binary.Uvarint(stored)
	for made := 0; at < len(stored) && made < size; {
		made, at = decodeUsualTags(memory[128:][:size], stored, made, at)
		unusual := readTag(stored[at:])
		if made, at = made+unusual.length, at+max(1, unusual.size); unusual.literal {
			at += unusual.length
		}
	}
	require.Equal(t, make([]byte, 256), slices.Concat(memory[:128], memory[128+size:]))
}

// A window stops once it has made the page, so it may accept one that the library refuses for what comes after.
func agreesWithLibrary(t *testing.T, stored []byte) {
	size, err := snappy.DecodedLen(stored)
	if err != nil || size > 1<<20 {
		return
	}
	staysInside(t, stored, size)
	want, wantErr := snappy.DecodeStrict(nil, stored)
	page, unread, err := readSnappy(t, stored)
	if wantErr == nil && size <= fragment {
		require.NoError(t, err)
	}
	if err == nil && wantErr == nil {
		require.True(t, bytes.Equal(want, page))
	}
	require.False(t, err == nil && wantErr != nil && unread == 0, "the library says %v", wantErr)
}

func TestSnappyTextAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 150 {
		size := random.IntN([]int{200, 5_000, 200_000}[round%3])
		text := prose(random, size, 40)
		stored := inFragments([](func(_, _ []byte) []byte){s2.EncodeSnappy, s2.EncodeSnappyBetter}[round%2], text)
		page, _, err := readSnappy(t, stored)
		require.NoError(t, err)
		require.True(t, bytes.Equal(text, page))
		staysInside(t, stored, size)
		agreesWithLibrary(t, stored[:random.IntN(len(stored))])
		for range 4 {
			stored[random.IntN(len(stored))] = byte(random.Uint32())
			agreesWithLibrary(t, stored)
		}
	}
}

func FuzzSnappyText(f *testing.F) {
	f.Add(s2.EncodeSnappy(nil, prose(rand.New(rand.NewPCG(3, 4)), 900, 20)))
	f.Add([]byte("\x03\x10abc")) // a literal that is longer than its page
	f.Fuzz(agreesWithLibrary)
}
