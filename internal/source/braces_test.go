package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBraces(t *testing.T) {
	for pattern, want := range map[string]string{
		"s-{008..010}.tar": "s-008.tar s-009.tar s-010.tar",
		"{9..11}":          "9 10 11",
		"{0..10..5}":       "0 5 10",
		"{02..0}":          "02 01 00",
		"{a,b}{0..1}":      "a0 a1 b0 b1",
		"{a,{x..y}z,}!":    "a! xz! yz! !",
		"{k}{}{a,b}{":      "{k}{}a{ {k}{}b{",
		"{{a,b}}":          "{a} {b}",
		"{1..x}":           "{1..x}",
	} {
		names, err := expandBraces(pattern, mostNames)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(names, " "))
	}
	for _, pattern := range []string{"{0..10000000}", "{0..99999999999999999999999}", "{0..9999}{0..9999}", strings.Repeat("{a,b}", 200)} {
		_, err := expandBraces(pattern, mostNames)
		require.ErrorIs(t, err, errTooManyNames)
	}
}

func FuzzBraces(f *testing.F) {
	f.Add("a{0..3}{b,{c,d}e}{")
	f.Fuzz(func(t *testing.T, pattern string) {
		if names, err := expandBraces(pattern, 1000); err == nil {
			require.EqualValues(t, parseBraces(pattern).count, len(names))
		}
	})
}

func FuzzAddress(f *testing.F) {
	for _, address := range []string{
		"s3://b/k", "gs://b/k", "abfss://c@a.dfs.core.windows.net/k?sig=x", "https://u:p@a.test/k%20?x=1", "file:///a",
		"hf://datasets/a/b@refs/convert/parquet/k", "kaggle://datasets/a/b/versions/2/k",
	} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		if kind := kindOf(address); kind != nil && kind != &dvcKind {
			if root, _, err := kind.Split(address); err == nil && kind != &localKind {
				require.NotEmpty(t, root)
			}
		}
	})
}
