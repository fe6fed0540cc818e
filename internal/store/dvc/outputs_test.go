package dvc

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzProjectFile(f *testing.F) {
	for _, name := range []string{"data/images.dvc", "dvc.lock", ".dvc/config"} {
		seed, err := os.ReadFile("testdata/v3/project/" + name)
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		path := t.TempDir() + "/file"
		require.NoError(t, os.WriteFile(path, text, 0o600))
		_ = config{}.add(path)
		outputs, _ := readOutputs(path)
		for _, o := range outputs {
			if o.unreadable() == "" {
				require.NotContains(t, o.objectName(o.MD5), "..")
			}
		}
	})
}
