package tfrecord

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/klauspost/compress/zlib"
	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
	"headrace/internal/table"
)

const (
	zoo      = "testdata/zoo/all/1.2.0"
	oneShard = `{"name": "d", "splits": [{"name": "train", "shardLengths": ["1"]}]}`
)

var train = format.Options{Split: "train"}

func single(features string, payload []byte) map[string][]byte {
	return map[string][]byte{infoName: []byte(oneShard), "features.json": []byte(features), "d-train.tfrecord-00000-of-00001": frame(payload)}
}

func readTFDS(t *testing.T, files map[string][]byte, options format.Options) ([]formattest.Row, error) {
	return formattest.Read(t.Context(), TFDS, formattest.NewMemory(files).Listing(), options)
}

func TestAgreesWithTFDS(t *testing.T) {
	formattest.Expect(t, TFDS, zoo, train, "testdata/zoo-train.jsonl")
	formattest.Expect(t, TFDS, "testdata/zoo", format.Options{Name: "zoo/all:1.2.0", Split: "test"}, "testdata/zoo-test.jsonl")
	formattest.Expect(t, TFDS, zoo+"/"+infoName, train, "testdata/zoo-train.jsonl")
	formattest.Run(t, TFDS, zoo, train)

	got := types(t, TFDS, zoo, train)
	for name, want := range map[string]string{"text": "large_utf8", "image": "large_binary", "flag": "bool", "huge": "uint64",
		"matrix": "[2 3]", "pair": "[2]", "tokens": "large_list", "mask": "large_binarynpy", "steps/action": "large_binarynpy"} {
		require.Equal(t, want, got[name], name)
	}
	dataset, err := formattest.Open(t.Context(), TFDS, formattest.List(t, zoo), train)
	require.NoError(t, err)
	require.Equal(t, "train", dataset.Reader.(format.Splitter).Split())
	require.Contains(t, dataset.Schema.Fields(), table.LabelField("label", []string{"cat", "dog", "eel"}))
	require.Contains(t, dataset.Schema.Fields(), table.LabelField("meta/kind", []string{"x", "y"}))
}

func TestTFDSCorpus(t *testing.T) {
	c4, validation := formattest.Corpus(t, "tfds/c4"), format.Options{Split: "validation"}
	require.Len(t, formattest.Rows(t, TFDS, c4, train), 1000)
	rows := formattest.Rows(t, TFDS, c4, validation)
	require.Len(t, rows, 200)
	require.Len(t, rows[199]["text"], 2138)
	require.Regexp(t, `^I think in glacial terms\.`, rows[199]["text"])
	formattest.Run(t, TFDS, c4, validation)

	bridge := formattest.Corpus(t, "tfds/metadata-only")
	_, err := formattest.Read(t.Context(), TFDS, formattest.List(t, bridge), train)
	require.ErrorContains(t, err, "but not its data, such as bridge_dataset-train.tfrecord-00000-of-00001")
	features, err := parseFeatures(formattest.Files(t, bridge)["bridge_dataset/1.0.0/features.json"])
	require.NoError(t, err)
	require.Equal(t, table.EncodedField("steps/action", table.EncodingNPY), features.leaves["steps/action"].field)
}

func TestConfigsAndVersions(t *testing.T) {
	files := map[string][]byte{}
	for i, folder := range []string{"en/1.9.0", "en/1.10.0", "en/incomplete.X_2.0.0", "de/1.0.0"} {
		for name, data := range single("{}", example(pair("x", smallInts(byte(i))))) {
			files["d/"+folder+"/"+name] = data
		}
	}
	for name, want := range map[string]int64{"en": 1, "d/en:1.9.0": 0, "de": 3} {
		rows, err := readTFDS(t, files, format.Options{Name: name})
		require.NoError(t, err)
		require.Equal(t, []formattest.Row{{"x": want}}, rows, name)
	}
	_, err := readTFDS(t, files, plain)
	require.ErrorContains(t, err, "the configurations d/de, d/en: choose one with name=")
	_, err = readTFDS(t, files, format.Options{Name: "fr"})
	require.ErrorContains(t, err, `no configuration "fr"`)
}

func TestTFDSRefusals(t *testing.T) {
	const first, second = "zoo-train.tfrecord-00000-of-00002", "zoo-train.tfrecord-00001-of-00002"
	for cause, change := range map[string]func(map[string][]byte){
		"lacks " + second:              func(files map[string][]byte) { delete(files, second) },
		"but not its data":             func(files map[string][]byte) { delete(files, first) },
		second + " has 0 records":      func(files map[string][]byte) { files[second] = nil },
		"features.json cannot be read": func(files map[string][]byte) { files["features.json"] = []byte("{") },
		"ArrayRecord": func(files map[string][]byte) {
			delete(files, first)
			files[infoName] = bytes.Replace(files[infoName], []byte(`"tfrecord"`), []byte(`"array_record"`), 1)
		},
	} {
		files := formattest.Files(t, zoo)
		change(files)
		_, err := readTFDS(t, files, train)
		require.ErrorContains(t, err, cause)
	}
	_, err := readTFDS(t, formattest.Files(t, zoo), plain)
	require.ErrorContains(t, err, "several splits (train, test): choose one with split=")
	_, err = readTFDS(t, formattest.Files(t, zoo), format.Options{Split: "dev"})
	require.ErrorContains(t, err, `no split "dev"`)

	hub := formattest.NewMemory(map[string][]byte{infoName: []byte(`{"splits": {"train": {"name": "train"}}}`)})
	claimed, err := TFDS.Detect(t.Context(), hub.Listing())
	require.NoError(t, err)
	require.False(t, claimed)
}

func TestStreamChecksShardLengths(t *testing.T) {
	files := single("{}", nil)
	files["d-train.tfrecord-00000-of-00001"] = nil
	reader, err := TFDS.Open(t.Context(), formattest.NewMemory(files).Listing(), plain)
	require.NoError(t, err)
	streamer, shard := reader.(format.Streamer), reader.Shards()[0]
	layout, err := streamer.Probe(t.Context(), shard)
	require.NoError(t, err)
	stream, err := streamer.Stream(t.Context(), shard, layout.Schema, format.Cursor{}, -1)
	require.NoError(t, err)
	defer stream.Close()
	_, err = stream.Next(1, 1)
	require.ErrorContains(t, err, "has 0 records, where dataset_info.json says 1")
}

func TestOlderFeaturesAndCustomClasses(t *testing.T) {
	rows, err := readTFDS(t, single(`{"type": "f.FeaturesDict", "content": {
		"text": {"type": "f.Text", "content": {"use_encoder": false}},
		"grid": {"type": "f.Tensor", "content": {"shape": [null, 2], "dtype": "uint8"}},
		"brain": {"type": "f.Tensor", "content": {"shape": [], "dtype": "bfloat16", "encoding": "bytes"}},
		"flags": {"type": "f.Sequence", "content": {"length": null, "feature": {"type": "f.Tensor", "content": {"shape": [], "dtype": "bool"}}}},
		"own": {"type": "my.Feature", "content": {}}}}`,
		example(pair("text", blob("a")), pair("grid", smallInts(1, 2, 3, 4)), pair("brain", blob("\xc0\x3f")),
			pair("flags", smallInts(1, 0)), pair("own/part", smallInts(9)))), plain)
	require.NoError(t, err)
	require.Equal(t, "[map[brain:1.5 flags:[true false] grid:[[1 2] [3 4]] own/part:9 text:a]]", fmt.Sprint(rows))
}

func TestRecordsThatBreakTheirFeatures(t *testing.T) {
	var bomb bytes.Buffer
	writer := zlib.NewWriter(&bomb)
	_, err := writer.Write(make([]byte, 1<<20))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	const pairOfBytes = `{"tensor": {"shape": {"dimensions": ["2"]}, "dtype": "uint8", "encoding": %q}}`
	for cause, c := range map[string]struct {
		feature string
		pairs   [][]byte
	}{
		"do not fit the shape [2]": {fmt.Sprintf(pairOfBytes, "none"), [][]byte{pair("x", smallInts(1, 2, 3))}},
		"grows past the 2 bytes":   {fmt.Sprintf(pairOfBytes, "zlib"), [][]byte{pair("x", blob(bomb.String()))}},
		"not valid UTF-8":          {`{"text": {}}`, [][]byte{pair("x", blob("\xff"))}},
		"it holds bytes":           {`{"classLabel": {}}`, [][]byte{pair("x", blob("1"))}},
		"do not add up": {`{"sequence": {"feature": {"sequence": {"feature": {"classLabel": {}}}}}}`,
			[][]byte{pair("x/ragged_flat_values", smallInts(1)), pair("x/ragged_row_lengths_0", smallInts(2))}},
	} {
		_, err := readTFDS(t, single(`{"featuresDict": {"features": {"x": `+c.feature+`}}}`, example(c.pairs...)), plain)
		require.ErrorContains(t, err, `00001 at byte 0: feature "x"`, cause)
		require.ErrorContains(t, err, cause)
	}
}

func TestDamagedPayloadsAreRowFaults(t *testing.T) {
	files := formattest.Files(t, zoo)
	payload, err := payloadOf(files["zoo-test.tfrecord-00001-of-00002"])
	require.NoError(t, err)
	features, err := parseFeatures(files["features.json"])
	require.NoError(t, err)
	d := &dialect{declared: features}
	schema, err := d.Surveyor(nil).Schema()
	require.NoError(t, err)
	decode, err := d.Decoder(nil, schema)
	require.NoError(t, err)
	faults := 0
	for at := range payload {
		for _, change := range []byte{1, 0xff, 0x40} {
			damaged := bytes.Clone(payload)
			damaged[at] += change
			chunk := table.Build(schema, 1, func(_ int, out *table.Rows) error { return decode(frame(damaged), out) })
			require.EqualValues(t, 1, chunk.Record(schema).NumRows())
			faults += len(chunk.Faults)
		}
	}
	require.Greater(t, faults, len(payload))
}

func TestHalf(t *testing.T) {
	for value, want := range map[float64]uint16{1: 0x3c00, -65504: 0xfbff, 0x1p-24: 1, 0x1p-14: 0x400, math.Inf(1): 0x7c00} {
		require.Equal(t, want, table.NarrowHalf(float32(value)), value)
	}
}

func FuzzTFDS(f *testing.F) {
	files := formattest.Files(f, zoo)
	payload, err := payloadOf(files["zoo-test.tfrecord-00000-of-00002"])
	require.NoError(f, err)
	f.Add([]byte(oneShard), string(bytes.Join(bytes.Fields(files["features.json"]), nil)), payload)
	f.Fuzz(func(t *testing.T, info []byte, features string, payload []byte) {
		files := single(features, payload)
		files[infoName] = info
		formattest.Exercise(t, TFDS, formattest.NewMemory(files).Listing(), plain)
	})
}
