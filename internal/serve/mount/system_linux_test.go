package mount

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMountThroughFusermount(t *testing.T) {
	if err := checkFUSE(); err != nil {
		t.Skip(err)
	}
	folder := t.TempDir()
	m, err := attach(newRig(t, leastMemory, map[string][]byte{"a": nil}).fileSystem, folder, fuse.MountOptions{})
	if err != nil {
		t.Skip(err)
	}
	_, err = os.Stat(filepath.Join(folder, "a"))
	assert.NoError(t, err)
	assert.ErrorContains(t, os.Mkdir(filepath.Join(folder, "b"), 0o700), "read-only")
	require.NoError(t, unmountAsUser(folder))
	<-m.ended
}
