package view

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/catalog/dataset"
)

func TestSortedListsEveryIDAsOftenAsItWasChosen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		limit, ids := 1+random.Int64N(1<<random.IntN(15)), make(dataset.IDs, 1+random.IntN(1<<random.IntN(12)))
		for i := range ids {
			ids[i] = random.Int64N(limit)
		}
		list := sorted(ids, limit)
		var got []int64
		for i := range list.Len() {
			got = append(got, list.At(i))
		}
		require.Equal(t, slices.Sorted(slices.Values(ids)), got)
	}
}

func TestLongScratchKeepsItsValuesWhenEvicted(t *testing.T) {
	array, err := scratch(1<<20, 1<<40)
	require.NoError(t, err)
	array.Set(1<<20-1, 1<<39)
	array.evict()
	require.True(t, array.mapped)
	require.EqualValues(t, 1<<39, array.At(1<<20-1))
}
