package tokens

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
)

const bin, idx = "c4_text_document.bin", "c4_text_document.idx"

func TestAgreesWithMegatron(t *testing.T) {
	for _, name := range []string{"uint16", "multimodal", "float32"} {
		for _, file := range []string{"", "/" + bin, "/" + idx} {
			t.Run(name+file, func(t *testing.T) {
				formattest.Expect(t, Megatron, "testdata/"+name+file, format.Options{}, "testdata/"+name+".jsonl")
				formattest.Run(t, Megatron, "testdata/"+name+file, format.Options{})
			})
		}
	}
}

func TestMegatronCorpus(t *testing.T) {
	folder := formattest.Corpus(t, "megatron")
	_, err := formattest.Read(t.Context(), Megatron, formattest.List(t, folder), format.Options{})
	require.ErrorContains(t, err, "the keys inputs, targets of the same documents: choose one with name=")
	for key, want := range map[string]struct{ first, count, sum int64 }{"inputs": {10560, 5945, 165370737}, "targets": {126148, 244, 14880120}} {
		formattest.Run(t, Megatron, folder, format.Options{Name: key})
		rows := formattest.Rows(t, Megatron, folder+"/ag_news_prompt_"+key+"_document.bin", format.Options{})
		require.Len(t, rows, 100)
		var count, sum int64
		for _, row := range rows {
			for _, token := range row["tokens"].([]any) {
				count, sum = count+1, sum+token.(int64)
			}
		}
		require.Equal(t, []any{want.first, want.count, want.sum}, []any{rows[0]["tokens"].([]any)[0], count, sum})
	}
}

func TestNeoXFloatCode(t *testing.T) {
	pair := formattest.Files(t, "testdata/float32")
	pair[idx][17] = 6
	rows, err := formattest.Read(t.Context(), Megatron, formattest.NewMemory(pair).Listing(), format.Options{})
	require.NoError(t, err)
	require.Equal(t, formattest.Rows(t, Megatron, "testdata/float32", format.Options{}), rows)
}

func TestScanReadsOnlyTheEndsOfTheIndex(t *testing.T) {
	pair := formattest.Files(t, "testdata/uint16")
	memory := formattest.NewMemory(pair)
	_, err := formattest.Open(t.Context(), Megatron, memory.Listing(), format.Options{})
	require.NoError(t, err)
	require.EqualValues(t, indexHeaderSize+12*(1100-pageSequences)+min(glance, len(pair[bin])), memory.Bytes.Load())
}

func TestMegatronRefusals(t *testing.T) {
	for want, damage := range map[string]func(files){
		"lacks the other file":                     func(f files) { delete(f, idx) },
		"document.bin has 3302 bytes, but":         func(f files) { f[bin] = append(f[bin], 0, 0) },
		"within the 3298 bytes of memory://" + bin: func(f files) { f[bin] = f[bin][:3298] },
		"document.idx at byte 0: its 1000 bytes":   func(f files) { f[idx] = f[idx][:1000] },
		"document.idx at byte 4442: sequence 1,":   func(f files) { f[idx][indexHeaderSize+4] = 9 },
		"do not fit 1152921504606846976 sequences": func(f files) { binary.LittleEndian.PutUint64(f[idx][18:], 1<<60) },
		"dtype code 77":                            func(f files) { f[idx][17] = 77 },
		"version 2":                                func(f files) { f[idx][9] = 2 },
		"--dataset-impl mmap":                      func(f files) { copy(f[idx], lazyMagic) },
		"choose one with split=": func(f files) {
			f["train.bin"], f["train.idx"], f["val.bin"], f["val.idx"] = f[bin], f[idx], f[bin], f[idx]
		},
	} {
		pair := formattest.Files(t, "testdata/uint16")
		damage(pair)
		_, err := formattest.Read(t.Context(), Megatron, formattest.NewMemory(pair).Listing(), format.Options{})
		require.ErrorContains(t, err, want)
	}
}

func FuzzMegatron(f *testing.F) {
	for _, name := range []string{"multimodal", "float32"} {
		pair := formattest.Files(f, "testdata/"+name)
		f.Add(pair[idx], pair[bin])
	}
	f.Fuzz(func(t *testing.T, index, data []byte) {
		formattest.Exercise(t, Megatron, formattest.NewMemory(files{idx: index, bin: data}).Listing(), format.Options{})
	})
}
