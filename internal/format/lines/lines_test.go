package lines

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/format"
	"headrace/internal/format/formattest"
)

func TestConformance(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		var lines []string
		for i := range 300 {
			lines = append(lines, strings.Repeat("é ", i*7%50))
		}
		path := filepath.Join(t.TempDir(), "train.txt")
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, ending)), 0o600))
		formattest.Run(t, Format, path, format.Options{})
		var got []string
		for _, row := range formattest.Rows(t, Format, path, format.Options{}) {
			got = append(got, row[column].(string))
		}
		require.Equal(t, lines, got)
	}
}
