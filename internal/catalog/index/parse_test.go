package index

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func fullManifest(text string) *Manifest {
	return &Manifest{
		Origin:     text,
		Objects:    []objectEntry{{Name: text, Size: 1 << 40, Version: `"` + text + `"`, Fingerprint: math.MaxUint64}, {Name: "b"}},
		Selections: map[string]selection{text: {Folder: true, Objects: []int{1, 0}}, text + "none": {}},
		Shards: map[string]*shardEntry{text: {
			summary: summary{Count: 7, Units: [][3]int64{{1, -2, 3}, {6, 0, 0}}, Extra: []byte(text + "\xff"), Width: 2},
			Objects: []string{text, "b"}, SchemaNumber: 1, Record: text, RecordSize: 99,
		}},
		Schemas: [][]byte{{1}, bytes.Repeat([]byte("long"), 50_000)},
	}
}

func FuzzAManifestIsReadAsEncodingJSONReadsIt(f *testing.F) {
	for _, text := range []string{"", "a.tar", `"`, `\`, `\\`, `a\"b`, `"\`, "<é\u2028\n😀>", "\xff", strings.Repeat(`\`, 70_000), `{"a":[1,2]}, `} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		frame, err := encodeFrame(manifestMagic, fullManifest(text))
		require.NoError(t, err)
		want := &Manifest{}
		require.NoError(t, decodeFrame(manifestMagic, frame, want))
		got, err := parseManifest(frame)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestAManifestMayHaveSpacesAndKeysOfLaterReleases(t *testing.T) {
	want := fullManifest("a")
	text, err := json.MarshalIndent(want, "", "\t")
	require.NoError(t, err)
	text = bytes.ReplaceAll(text, []byte(`"objects"`), []byte(`"later": {"a": [1.5e3, null, true, "}", {}, []]}, "objects"`))
	r := newJSONReader(bytes.NewReader(text))
	require.Equal(t, want, r.manifest())
	require.False(t, r.failed)
}

func TestABrokenManifestIsRefused(t *testing.T) {
	whole := fullManifest(`a"`)
	whole.Schemas[1] = []byte{2}
	text, err := json.Marshal(whole)
	require.NoError(t, err)
	broken := []string{`[]`, `{"objects":[{"size":"1"}]}`, `{"objects":[{},]}`, `{"origin" "a"}`, `{"schemas":["?"]}`, `{"a":` + strings.Repeat("[", 1e6)}
	for n := range text {
		broken = append(broken, string(text[:n]))
	}
	for _, text := range broken {
		r := newJSONReader(strings.NewReader(text))
		r.manifest()
		require.True(t, r.failed, "%.200s", text)
	}
	whole.Schemas = nil
	frame, err := encodeFrame(manifestMagic, whole)
	require.NoError(t, err)
	_, err = parseManifest(frame)
	require.ErrorIs(t, err, errCorrupt)
}

func FuzzParseManifest(f *testing.F) {
	frame, err := encodeFrame(manifestMagic, Manifest{Objects: []objectEntry{{Name: "a.tar", Size: 1}}})
	require.NoError(f, err)
	f.Add(frame)
	f.Fuzz(func(t *testing.T, data []byte) {
		newJSONReader(bytes.NewReader(data)).manifest()
		if _, err := parseManifest(data); err == nil {
			require.Equal(t, manifestMagic, string(data[:len(manifestMagic)]))
		}
	})
}
