package windows

import (
	"bytes"
	"compress/gzip"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/catalog/dataset"
)

func FuzzPublishedCounts(f *testing.F) {
	const good = "\x05\x00\x80\x01"
	f.Add(good)
	f.Add("\x05\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Fuzz(func(t *testing.T, varints string) {
		var file bytes.Buffer
		zipped := gzip.NewWriter(&file)
		_, _ = zipped.Write([]byte(varints)) // Close reports a failure
		require.NoError(t, zipped.Close())
		rows, total := 0, int64(0)
		err := (&cutter{parent: &dataset.Dataset{Samples: 3}}).visitCounts(&file, func(tokens int64) {
			require.GreaterOrEqual(t, total+tokens, total)
			rows, total = rows+1, total+tokens
		})
		if varints == good {
			require.NoError(t, err)
			require.EqualValues(t, 133, total)
		}
		require.True(t, err != nil || rows == 3)
	})
}
