package decode

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

func TestTokensWidenAtEveryAlignment(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{1, 63, 64, 65, 71, 72, 513, 70_000} {
		for shift := range 9 {
			short, long := make([]uint16, length), make([]int32, length)
			wantShort, wantLong, wantPositions := make([]int64, length), make([]int64, length), make([]int64, length)
			start := random.IntN(min(length, 100))
			for i := range length {
				short[i], long[i] = uint16(random.Uint32()), int32(random.Uint32())
				wantShort[i], wantLong[i], wantPositions[i] = int64(short[i]), int64(long[i]), int64(i)
				if i >= start {
					wantPositions[i] -= int64(start)
				}
			}
			check := func(tokens Tokens, blob []byte, want []int64) {
				memory := make([]int64, shift+length+8)
				require.NoError(t, tokens.expand(blob, arrow.GetBytes(memory[shift:][:length])))
				require.Equal(t, append(append(make([]int64, shift), want...), make([]int64, 8)...), memory)
			}
			check(Tokens{Length: int64(length)}, arrow.GetBytes(short), wantShort)
			check(Tokens{Length: int64(length)}, arrow.GetBytes(long), wantLong)
			check(Tokens{Length: int64(length), Positions: true}, arrow.GetBytes([]int32{int32(start)}), wantPositions)
		}
	}
}
