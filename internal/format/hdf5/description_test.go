package hdf5

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/chunked"
	"headrace/internal/format/formattest"
	"headrace/internal/source"
	"headrace/internal/store"
)

// FuzzDescription reads a file by a description and a table of chunks, as an index holds them.
func FuzzDescription(f *testing.F) {
	const good = `{"Name": "x", "Descr": "'<i2'", "Width": 2, "Shape": [4, 2], "Chunk": [2, 2], "Fill": "AAA=", "Filters": [{"ID": 2, "Values": [2]}]}`
	goodTable, _ := binary.Append(nil, binary.LittleEndian, []int64{0, 1, 0, 8, 8, 0, 0, 0})
	f.Add(good, goodTable)
	f.Add(`{"Name": "x", "Descr": "'|u1'", "Width": 1, "Shape": [4], "Inner": [4]}`, goodTable[:32])
	for _, shapes := range []string{`"Shape": []`, `"Shape": [4], "Chunk": [0]`, `"Shape": [4, 2], "Chunk": [2]`, `"Shape": [-4]`} {
		f.Add(`{"Name": "x", "Descr": "'<i2'", "Width": 2, `+shapes+`}`, goodTable)
	}
	f.Fuzz(func(t *testing.T, array string, table []byte) {
		if strings.Contains(strings.ToLower(array), "erved") {
			t.Skip("h5py would be started")
		}
		var deflated bytes.Buffer
		w := zlib.NewWriter(&deflated)
		_, _ = w.Write(table) // Close reports a failure
		require.NoError(t, w.Close())
		note := `{"Version": 1, "Arrays": [` + strings.TrimSuffix(array, "}") + `, "Table": "` + base64.StdEncoding.EncodeToString(deflated.Bytes()) + `"}]}`

		described := Format
		described.Open = func(_ context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
			shardOf := func(object *store.Object) *format.Shard { return &format.Shard{Object: object} }
			return chunked.Open(listing, listing.Objects, options, shardOf, func(ctx context.Context, shard *format.Shard) ([]*chunked.Array, []byte, error) {
				return h5py{}.describe(ctx, &format.Shard{Object: shard.Object, Layout: &format.Layout{Extra: []byte(note)}})
			})
		}
		listing := formattest.NewMemory(map[string][]byte{"a.h5": []byte("0123456789abcdef")}).Listing("a.h5")
		formattest.Exercise(t, described, listing, format.Options{})
		if array == good {
			reader, err := described.Open(t.Context(), listing, format.Options{})
			require.NoError(t, err)
			layout, err := reader.(*chunked.Reader).Scan(t.Context(), reader.Shards()[0])
			require.NoError(t, err)
			require.EqualValues(t, 4, layout.Count)
		}
	})
}
