package parquet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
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

// decodeByTags decodes a whole page with the parts that a window uses.
func decodeByTags(page, stored []byte) error {
	size, at := binary.Uvarint(stored)
	if at <= 0 || size != uint64(len(page)) {
		return errPageSize
	}
	for made := 0; ; {
		if made, at = decodeUsualTags(page, stored, made, at); at == len(stored) && made == len(page) {
			return nil
		}
		t := readTag(stored[at:])
		at += t.size
		switch {
		case t.size == 0, !t.literal && !t.repeat(page, made), t.literal && t.length > min(len(stored)-at, len(page)-made):
			return errSnappy
		case t.literal:
			at += copy(page[made:], stored[at:at+t.length])
		}
		made += t.length
	}
}

// agreesWithLibrary also checks that nothing is written outside the page.
func agreesWithLibrary(t *testing.T, stored []byte) {
	size, err := snappy.DecodedLen(stored)
	if err != nil || size > 1<<20 {
		return
	}
	want, wantErr := snappy.DecodeStrict(nil, stored)
	memory := make([]byte, size+256)
	err = decodeByTags(memory[128:][:size], stored)
	require.Equal(t, wantErr == nil, err == nil, "the library says %v, and we say %v", wantErr, err)
	require.Equal(t, make([]byte, 256), append(bytes.Clone(memory[:128]), memory[128+size:]...))
	if err == nil {
		require.True(t, bytes.Equal(want, memory[128:][:size]))
	}
}

func TestSnappyTextAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 150 {
		size := random.IntN([]int{200, 5_000, 200_000}[round%3])
		stored := [](func(_, _ []byte) []byte){s2.EncodeSnappy, s2.EncodeSnappyBetter}[round%2](nil, prose(random, size, 40))
		require.NoError(t, decodeByTags(make([]byte, size), stored))
		agreesWithLibrary(t, stored)
		agreesWithLibrary(t, stored[:random.IntN(len(stored))])
		for range 4 {
			stored[random.IntN(len(stored))] = byte(random.Uint32())
			agreesWithLibrary(t, stored)
		}
	}
}

func FuzzSnappyText(f *testing.F) {
	f.Add(s2.EncodeSnappy(nil, prose(rand.New(rand.NewPCG(3, 4)), 900, 20)))
	f.Fuzz(agreesWithLibrary)
}
