package loader_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"headrace/internal/catalog/dataset"
)

var extensions = []string{".jsonl", ".jsonl.gz", ".jsonl.zst", ".csv", ".csv.gz", ".tar", ".tar.gz", ".tar.zst", ".parquet"}

// textOf is a sample's "txt", from which a reader can tell that it belongs to its "cls".
func textOf(number int64) string {
	return strings.Repeat("w"+strconv.FormatInt(number, 10)+" ", 1+int(number*7919%97)) + "."
}

// writeShards writes the samples from first on, and returns the folder.
func writeShards(t *testing.T, extension string, first int64, counts []int64, random *rand.Rand) string {
	folder := t.TempDir()
	for i, count := range counts {
		content := encode(t, extension, first, count, random)
		if first += count; strings.HasSuffix(extension, ".gz") {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write(content)
			require.NoError(t, w.Close())
			content = packed.Bytes()
		} else if strings.HasSuffix(extension, ".zst") {
			w, err := zstd.NewWriter(nil, zstd.WithWindowSize(1<<17), zstd.WithEncoderLevel(zstd.SpeedFastest))
			require.NoError(t, err)
			content = w.EncodeAll(content, nil)
		}
		require.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("part-%03d%s", i, extension)), content, 0o600))
	}
	return folder
}

func encode(t *testing.T, extension string, first, count int64, random *rand.Rand) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	schema := arrow.NewSchema([]arrow.Field{{Name: "cls", Type: arrow.PrimitiveTypes.Int64}, {Name: "txt", Type: arrow.BinaryTypes.String}}, nil)
	rows := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	kind, _, _ := strings.Cut(extension[1:], ".")
	if kind == "csv" {
		out.WriteString("cls,txt\n")
	}
	for number := first; number < first+count; number++ {
		switch kind {
		case "jsonl":
			fmt.Fprintf(&out, "{\"cls\":%d,\"txt\":%q}\n", number, textOf(number))
		case "csv":
			fmt.Fprintf(&out, "%d,%s\n", number, textOf(number))
		case "tar":
			for _, member := range [][2]string{{"cls", strconv.FormatInt(number, 10)}, {"txt", textOf(number)}} {
				require.NoError(t, archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("%07d.%s", number, member[0]), Size: int64(len(member[1])), Mode: 0o600}))
				_, _ = archive.Write([]byte(member[1]))
			}
		default:
			rows.Field(0).(*array.Int64Builder).Append(number)
			rows.Field(1).(*array.StringBuilder).Append(textOf(number))
		}
	}
	switch kind {
	case "tar":
		require.NoError(t, archive.Close())
	case "parquet":
		properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDataPageSize(4096),
			parquet.WithDictionaryDefault(random.IntN(2) == 0), parquet.WithPageIndexEnabled(random.IntN(2) == 0))
		whole := array.NewTableFromRecords(schema, []arrow.RecordBatch{rows.NewRecordBatch()})
		require.NoError(t, pqarrow.WriteTable(whole, &out, 3+random.Int64N(1<<random.IntN(10)), properties, pqarrow.DefaultWriterProps()))
	}
	return out.Bytes()
}

func open(t *testing.T, folder, index string) *dataset.Dataset {
	d, err := dataset.Open(t.Context(), dataset.Options{Sources: []string{folder}, Index: index})
	require.NoError(t, err)
	return d
}

func TestMain(m *testing.M) {
	cache, err := os.MkdirTemp("", "headrace-cache")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(cache)
	os.Setenv("XDG_CACHE_HOME", cache)
	m.Run()
}
