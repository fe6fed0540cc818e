package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	pq "github.com/apache/arrow-go/v18/parquet"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/require"
)

// writeValues makes a file of one column, with a page index.
func writeValues(t *testing.T, values []pq.ByteArray, properties ...pq.WriterProperty) []byte {
	root, err := schema.NewGroupNode("schema", pq.Repetitions.Required, schema.FieldList{schema.NewByteArrayNode("value", pq.Repetitions.Required, -1)}, -1)
	require.NoError(t, err)
	var out bytes.Buffer
	properties = append(properties, pq.WithPageIndexEnabled(true), pq.WithDictionaryDefault(false), pq.WithBatchSize(8))
	writer := pqfile.NewParquetWriter(&out, root, pqfile.WithWriterProps(pq.NewWriterProperties(properties...)))
	group, err := writer.AppendRowGroupChecked()
	require.NoError(t, err)
	column, err := group.NextColumn()
	require.NoError(t, err)
	_, err = column.(*pqfile.ByteArrayColumnChunkWriter).WriteBatch(values, nil, nil)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return out.Bytes()
}

func TestAWalkInLegsFindsThePagesOfTheIndex(t *testing.T) {
	for _, version := range []pq.DataPageVersion{pq.DataPageV1, pq.DataPageV2} {
		for _, decoys := range []bool{false, true} {
			t.Run(fmt.Sprint(version, decoys), func(t *testing.T) {
				random, values := rand.NewChaCha8([32]byte{}), make([]pq.ByteArray, 4000)
				for i := range values {
					values[i] = make([]byte, 1000+random.Uint64()%1000)
					if _, _ = random.Read(values[i]); decoys { // a file in a file has true headers
						values[i] = writeValues(t, values[i:i+1], pq.WithDataPageVersion(version), pq.WithStats(false))
					}
				}
				data := writeValues(t, values, pq.WithDataPageVersion(version), pq.WithDataPageSize(48<<10))
				o := openBytes(t, data)
				f, err := fileOf(t.Context(), o.Reader.Shards()[0])
				require.NoError(t, err)
				bare := f.groups[0].chunks[0]
				want := bare.pages
				bare.pages = nil
				w := walker{f, f.leaves[0], &bare}

				o.store.Asked.Store(0)
				got, err := w.walk(t.Context(), int64(len(values)))
				require.NoError(t, err)
				require.Len(t, got, len(want))
				require.Less(t, o.store.Asked.Load(), int64(len(data)/4))
				known, err := w.legs(t.Context(), int64(len(values)))
				require.NoError(t, err)
				for i, page := range want {
					require.Equal(t, [2]int64{page.offset, page.firstRow}, [2]int64{got[i].offset, got[i].firstRow})
					if !decoys {
						require.Contains(t, known, page.offset)
					}
				}
			})
		}
	}
}
