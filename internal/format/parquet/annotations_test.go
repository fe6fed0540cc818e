package parquet

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
)

// As in parquet-testing's unknown-logical-type.parquet and int32_with_uuid_logical_type.parquet.
func TestStrangeAnnotationsAreIgnored(t *testing.T) {
	const uuid = "\xec\x00\x00"
	for name, annotation := range map[string]string{"unknown": "\x0c\xf6\x27\x00\x00", "unsuitable": "\xfc\x00\x00"} {
		t.Run(name, func(t *testing.T) {
			data := readFile(t, "testdata/annotated.parquet")
			require.Equal(t, 1, bytes.Count(data, []byte(uuid)))
			data = bytes.Replace(data, []byte(uuid), []byte(annotation), 1)
			length := data[len(data)-trailerSize:]
			binary.LittleEndian.PutUint32(length, binary.LittleEndian.Uint32(length)+uint32(len(annotation)-len(uuid)))

			o := openBytes(t, data)
			require.Equal(t, arrow.LARGE_STRING, o.Schema.Field(0).Type.ID())
			require.Equal(t, arrow.LIST, o.Schema.Field(1).Type.ID())
			o.requireRows(t, o.reference(t, "testdata/annotated.arrows"), 0, 2)
		})
	}
}
