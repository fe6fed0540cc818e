package mds

import (
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
)

func TestEveryHashOfMosaicIsKnown(t *testing.T) {
	files := formattest.Files(t, "testdata/hashed/raw")
	var index struct{ Shards []description }
	require.NoError(t, json.Unmarshal(files["index.json"], &index))
	got := map[string]string{}
	for _, each := range algorithms {
		hash := each.new()
		for _, part := range [][]byte{files[firstShard][:7], files[firstShard][7:]} {
			_, err := hash.Write(part)
			require.NoError(t, err)
		}
		got[each.name] = hex.EncodeToString(hash.Sum(nil))
	}
	require.Equal(t, index.Shards[0].Raw.Hashes, got)
}

func TestAShardThatFailsItsHash(t *testing.T) {
	defer func(usual int64) { checkedFirst = usual }(checkedFirst)
	for _, checkedFirst = range []int64{0, 1 << 20} {
		for folder, name := range map[string]string{"raw": firstShard, "br": firstShard + ".br"} {
			files := formattest.Files(t, "testdata/hashed/"+folder)
			rows, err := read(t, files, format.Options{})
			require.NoError(t, err)
			require.Len(t, rows, 21)

			files[name][len(files[name])-1] ^= 1
			_, err = read(t, files, format.Options{})
			require.ErrorContains(t, err, name)
			require.ErrorContains(t, err, "fails its hash")
		}
	}
}
