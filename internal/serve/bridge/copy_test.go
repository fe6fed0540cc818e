package bridge

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLargeValuesAreCopiedAtEveryAlignment(t *testing.T) {
	source := make([]byte, 40_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for shift := range 130 {
		value, memory := source[shift%7:][:16<<10+shift*151], make([]byte, len(source))
		require.Len(t, appendValue(memory[:shift], value), shift+len(value))
		want := append(append(make([]byte, shift), value...), make([]byte, len(source)-shift-len(value))...)
		require.True(t, bytes.Equal(want, memory), "shift %d", shift)
	}
}
