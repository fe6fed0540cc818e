package tokens

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/format/npyfile"
	"headrace/internal/table"
)

type files = map[string][]byte

func settings(pairs ...string) format.Options {
	options := format.Options{Settings: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		options.Settings[pairs[i]] = pairs[i+1]
	}
	return options
}

// counting is the tokens 60000, 60001 and so on.
func counting(n, width int) (raw []byte) {
	for i := range uint32(n) {
		raw = append(raw, binary.LittleEndian.AppendUint32(nil, 60000+i)[:width]...)
	}
	return raw
}

func llmc(magic, version uint32, n, width int) []byte {
	header, _ := binary.Append(nil, binary.LittleEndian, [256]uint32{magic, version, uint32(n)})
	return append(header, counting(n, width)...)
}

func TestCutsTokensIntoSamples(t *testing.T) {
	for name, c := range map[string]struct {
		data    []byte
		options format.Options
	}{
		"train.bin":  {counting(2050, 2), settings("dtype", "uint16")},
		"olmo.npy":   {counting(2050, 4), settings("dtype", "<u4")},
		"gpt2.bin":   {llmc(20240520, 1, 2050, 2), settings()},
		"llama":      {llmc(20240801, 7, 2050, 4), settings()},
		"headed.npy": {npyfile.Encode(npyfile.DType{Kind: 'i', Size: 4}, []int64{2050}, counting(2050, 4)), settings("length", "1024")},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), name)
			require.NoError(t, os.WriteFile(path, c.data, 0o600))
			formattest.Run(t, Format, path, c.options)
			rows := formattest.Rows(t, Format, path, c.options)
			require.Len(t, rows, 3)
			require.Len(t, rows[1]["tokens"], 1024)
			require.EqualValues(t, 61024, rows[1]["tokens"].([]any)[0])
			require.Equal(t, []any{int64(62048), int64(62049)}, rows[2]["tokens"])
		})
	}
}

func TestColumnIsATensorOnlyIfAllFilesDivide(t *testing.T) {
	for last, shape := range map[int][]int64{4: {2}, 3: nil} {
		memory := formattest.NewMemory(files{"a.bin": counting(2, 2), "b.bin": counting(last, 2), "meta.pkl": {1}})
		dataset, err := formattest.Open(t.Context(), Format, memory.Listing(), settings("dtype", "uint16", "length", "2"))
		require.NoError(t, err)
		require.Equal(t, shape, table.Shape(dataset.Schema.Field(0)))
		rows, _, err := dataset.Rows(t.Context())
		require.NoError(t, err)
		require.Len(t, rows, 3)
		require.Equal(t, []any{int64(60000), int64(60001)}, rows[0]["tokens"])
		require.Len(t, rows[2]["tokens"], last-2)
	}
}

func TestFlatRefusals(t *testing.T) {
	bare, headed := counting(3, 2), llmc(20240520, 1, 3, 2)
	for want, c := range map[string]struct {
		files   files
		options format.Options
	}{
		"a.bin at byte 0: a file of bare tokens does not tell": {files{"a.bin": bare}, settings()},
		"no whole number of 4-byte tokens":                     {files{"a.bin": bare}, settings("dtype", "uint32")},
		`the setting dtype is "S3"`:                            {files{"a.bin": bare}, settings("dtype", "S3")},
		`the setting length is "0"`:                            {files{"a.bin": bare}, settings("length", "0")},
		"header says that the dtype is <u2":                    {files{"a.bin": headed}, settings("dtype", "int32")},
		"header counts 3 tokens":                               {files{"a.bin": headed[:1028]}, settings()},
		"choose one with split=":                               {files{"web_train_1.bin": headed, "web_val_0.bin": headed}, settings()},
	} {
		_, err := formattest.Read(t.Context(), Format, formattest.NewMemory(c.files).Listing(), c.options)
		require.ErrorContains(t, err, want)
	}
	for _, f := range []format.Format{Format, Megatron} {
		detected, err := f.Detect(t.Context(), formattest.NewMemory(files{"a.bin": bare, "a.idx": []byte("0\t0\n")}).Listing())
		require.NoError(t, err)
		require.False(t, detected)
	}
}

func FuzzFlat(f *testing.F) {
	formattest.Fuzz(f, Format, "a.bin", settings("dtype", "uint16", "length", "3"), counting(7, 2), llmc(20240520, 1, 3, 2),
		npyfile.Encode(npyfile.DType{Kind: 'u', Size: 2}, []int64{4}, counting(4, 2)))
}
