package sidecar

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/store"
)

func TestAttach(t *testing.T) {
	files, names := map[string][]byte{}, []string(nil)
	for i := range 20 {
		names = append(names, fmt.Sprintf("%02d.rec", i))
		files[names[i]], files[fmt.Sprintf("%02d.idx", i)] = []byte("data"), []byte("0\t0\n")
	}
	delete(files, "07.idx")
	attach := func(options format.Options, kind Kind) (counted int, lookups int64) {
		listing := formattest.NewMemory(files).Listing(names...)
		var asked atomic.Int64
		sibling := listing.Sibling
		listing.Sibling = func(ctx context.Context, name string) (*store.Object, error) {
			asked.Add(1)
			return sibling(ctx, name)
		}
		shards := format.ShardsOf(listing.Objects, false)
		require.NoError(t, Attach(t.Context(), listing, options, shards, kind))
		for i, shard := range shards {
			if shard.Counted {
				counted++
				require.Equal(t, fmt.Sprintf("%02d.idx", i), shard.Parts[0].Name)
			}
		}
		return counted, asked.Load()
	}
	counted, _ := attach(format.Options{}, Keyed)
	require.Equal(t, 19, counted)

	counted, lookups := attach(format.Options{}, DALI)
	require.Zero(t, counted, "an index of another kind")
	require.EqualValues(t, len(namings), lookups, "only the first shard's index is looked for")

	counted, lookups = attach(format.Options{Settings: map[string]string{Setting: "False"}}, Keyed)
	require.Zero(t, counted)
	require.Zero(t, lookups)
}

func TestChoose(t *testing.T) {
	shards := Shards{Named: regexp.MustCompile(`\.rec$`), Starts: func(head []byte) bool { return bytes.HasPrefix(head, []byte("ok")) }}
	memory := formattest.NewMemory(map[string][]byte{
		"train.REC": []byte("damaged"), "train-00001": []byte("ok"), "train.lst": []byte("ok"), "train.bin": []byte("no"),
		"val.rec": []byte("ok"), "README": []byte("ok"),
	})
	_, err := shards.Choose(t.Context(), memory.Listing(), format.Options{})
	require.ErrorContains(t, err, "several splits (train, validation): choose one with split=")
	_, err = shards.Choose(t.Context(), memory.Listing(), format.Options{Split: "test"})
	require.ErrorContains(t, err, `no split "test": the splits are train, validation`)
	_, err = shards.Choose(t.Context(), memory.Listing(), format.Options{Name: "en"})
	require.ErrorContains(t, err, "no configurations")

	chosen, err := shards.Choose(t.Context(), memory.Listing(), format.Options{Split: "train"})
	require.NoError(t, err)
	require.Len(t, chosen, 2)
	require.Equal(t, []string{"train-00001", "train.REC"}, []string{chosen[0].Object.Name, chosen[1].Object.Name})

	chosen, err = shards.Choose(t.Context(), memory.Listing("val.rec", "train.REC"), format.Options{})
	require.NoError(t, err)
	require.Len(t, chosen, 2, "files that the user named may mix splits")
}
