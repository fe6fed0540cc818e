package mount

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headrace/internal/format/formattest"
	"headrace/internal/store"
)

// rig calls a file system as the kernel would.
type rig struct {
	*fileSystem
	t     *testing.T
	store *formattest.Memory
}

func newRig(t *testing.T, memory int64, files map[string][]byte) rig {
	held := formattest.NewMemory(files)
	fs, err := newFileSystem(t.Context(), held.Listing(), Options{Memory: memory, Archives: true, Notify: func(message string) { t.Log(message) }})
	require.NoError(t, err)
	return rig{fs, t, held}
}

func (r rig) open(path string) fuse.InHeader {
	header := fuse.InHeader{NodeId: 1}
	for name := range strings.SplitSeq(path, "/") {
		var out fuse.EntryOut
		require.Equal(r.t, fuse.OK, r.Lookup(nil, &header, name, &out))
		require.NotZero(r.t, out.NodeId, path)
		header.NodeId = out.NodeId
	}
	require.Equal(r.t, fuse.OK, r.Open(nil, &fuse.OpenIn{InHeader: header}, new(fuse.OpenOut)))
	return header
}

func (r rig) read(file fuse.InHeader, offset, size int) []byte {
	buffer := make([]byte, size)
	result, status := r.Read(nil, &fuse.ReadIn{InHeader: file, Offset: uint64(offset), Size: uint32(size)}, buffer)
	if !assert.Equal(r.t, fuse.OK, status) {
		return nil
	}
	defer result.Done()
	data, _ := result.Bytes(buffer)
	return data
}

// fetched waits for read-ahead to end.
func (r rig) fetched() int64 {
	require.Eventually(r.t, func() bool {
		r.fetcher.Lock()
		defer r.fetcher.Unlock()
		return r.fetcher.requests == 0
	}, time.Minute, time.Millisecond)
	return r.store.Bytes.Load()
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func tarOf(t *testing.T, names []string, data func(int) []byte) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for i, name := range names {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(data(i)))}))
		_, _ = w.Write(data(i))
	}
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: names[0]}))
	require.NoError(t, w.Close())
	return out.Bytes()
}

func zipOf(t *testing.T, method uint16, names []string, data []byte) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range names {
		member, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: method})
		require.NoError(t, err)
		_, _ = member.Write(data)
	}
	require.NoError(t, w.Close())
	return out.Bytes()
}

func numbered(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("%04d", i))
	}
	return names
}

func TestOddKeysAllGetAName(t *testing.T) {
	long := strings.Repeat("n", longestName)
	shown := map[string]string{
		"a": "a~2", "a/b": "a/b", "a~1": "a~1", "x//y": "x/%2F/y", "/lead": "%2F/lead", "p/../q": "p/%2E%2E/q", "p/.": "p/%2E",
		"nul\x00": "nul%00", "é ü/\xff": "é ü/\xff", long + "1": long, long + "2": long + "~1", "z.zip/inner": "z.zip/inner",
	}
	files := map[string][]byte{"z.zip": zipOf(t, zip.Store, []string{"m"}, []byte("member"))}
	files["t.tar"] = tarOf(t, []string{"./d//twice", "../up", "d/twice"}, func(i int) []byte { return []byte{byte(i)} })
	for key := range shown {
		files[key] = []byte(key)
	}
	r := newRig(t, leastMemory, files)
	for key, path := range shown {
		assert.Equal(t, key, string(r.read(r.open(path), 0, 4096)))
	}
	assert.Equal(t, "member", string(r.read(r.open("z.zip~1/m"), 0, 4096)))
	assert.Equal(t, []byte{2}, r.read(r.open("t.tar/d/twice"), 0, 4096))
	assert.Equal(t, []byte{1}, r.read(r.open("t.tar/%2E%2E/up"), 0, 4096))
	assert.Nil(t, r.tree.node(1).child("t.tar").child("link"))
}

func TestRandomReadsFetchLittle(t *testing.T) {
	r := newRig(t, 256<<20, map[string][]byte{"a": make([]byte, 64<<20)})
	file, random := r.open("a"), rand.New(rand.NewPCG(1, 1))
	for range 100 {
		r.read(file, random.IntN(16<<10)*4096, 4096)
	}
	assert.LessOrEqual(t, r.fetched(), int64(100*pageBytes))
}

func TestReadAheadGrowsWithinTheBudget(t *testing.T) {
	const memory, size = 32 << 20, 64 << 20
	for _, start := range []int{0, 5 << 20} {
		r := newRig(t, memory, map[string][]byte{"a": make([]byte, size)})
		file := r.open("a")
		for at := start; at < size; at += requestBytes {
			r.read(file, at, requestBytes)
			ahead := r.fetched() - int64(at-start+requestBytes)
			assert.LessOrEqual(t, ahead, int64(min(memory, 8*(at-start+requestBytes))))
			if at == 24<<20 {
				assert.Greater(t, ahead, int64(memory/2))
			}
		}
		assert.Equal(t, int64(size-start), r.fetched())
	}
}

func TestReadAheadCrossesFilesOnlyInOrder(t *testing.T) {
	const size = 100_000
	names, data := numbered(200), noise(size)
	files := map[string][]byte{"z.zip": zipOf(t, zip.Store, names, data)}
	for _, name := range names {
		files["f/"+name] = data
	}
	for _, folder := range []string{"f/", "z.zip/"} {
		ordered, shuffled := newRig(t, 64<<20, files), newRig(t, 64<<20, files)
		for i, j := range rand.New(rand.NewPCG(1, 1)).Perm(len(names))[:10] {
			assert.Equal(t, data, ordered.read(ordered.open(folder+names[i]), 0, pageBytes))
			assert.Equal(t, data, shuffled.read(shuffled.open(folder+names[j]), 0, pageBytes))
		}
		assert.Greater(t, ordered.fetched(), int64(50*size), folder)
		assert.Less(t, shuffled.fetched(), int64(30*size), folder)
		assert.LessOrEqual(t, shuffled.store.Requests.Load(), int64(12), folder)
	}
}

func TestManyReadersShareTheLeastMemory(t *testing.T) {
	data, names := noise(5<<20+77), numbered(2)
	r := newRig(t, leastMemory, map[string][]byte{
		"a": data, "b": data, "s.zip": zipOf(t, zip.Store, names, data), "d.zip": zipOf(t, zip.Deflate, names, data),
		"t.tar": tarOf(t, names, func(int) []byte { return data }),
	})
	var readers sync.WaitGroup
	for i := range 20 {
		file := r.open([]string{"a", "b", "s.zip/0001", "d.zip/0001", "t.tar/0001"}[i%5])
		file.Pid = uint32(i)
		readers.Go(func() {
			random, at := rand.New(rand.NewPCG(uint64(i), 0)), 0
			for range 30 {
				if at == len(data) || random.IntN(8) == 0 {
					at = random.IntN(len(data))
				}
				size := 1 + random.IntN(requestBytes)
				want := data[at:min(len(data), at+size)]
				assert.True(t, bytes.Equal(want, r.read(file, at, size)), "reader %d at %d", i, at)
				at += len(want)
			}
			r.Release(nil, &fuse.ReleaseIn{InHeader: file})
		})
	}
	readers.Wait()
	r.fetched()
	assert.Equal(t, r.fetcher.capacity, r.fetcher.cheap()+r.fetcher.unread.Len(), "a page is still pinned")
	assert.Empty(t, r.opened)
}

func TestAFailureIsNotKept(t *testing.T) {
	r := newRig(t, leastMemory, map[string][]byte{"a": []byte("old")})
	file := r.open("a")
	require.NoError(t, r.store.Put(t.Context(), "a", []byte("new")))
	_, status := r.Read(nil, &fuse.ReadIn{InHeader: file, Size: 3}, make([]byte, 3))
	assert.Equal(t, fuse.EIO, status)
	require.NoError(t, r.store.Put(t.Context(), "a", []byte("old")))
	assert.Equal(t, "old", string(r.read(file, 0, 3)))
}

type stalled struct{ store.Store }

func (stalled) Read(ctx context.Context, _ string, _ store.Range) (io.ReadCloser, store.Info, error) {
	<-ctx.Done()
	return nil, store.Info{}, ctx.Err()
}

func TestASignalEndsAStalledRead(t *testing.T) {
	r := newRig(t, leastMemory, map[string][]byte{"a": {1}})
	r.tree.node(2).span.blob.object.Store = stalled{r.store}
	signal := make(chan struct{})
	close(signal)
	_, status := r.Read(signal, &fuse.ReadIn{InHeader: r.open("a"), Size: 1, ReadFlags: fuse.READ_LOCKOWNER}, make([]byte, 1))
	assert.Equal(t, fuse.EINTR, status)
}

type unranged struct{ store.Store }

func (unranged) Unranged() bool { return true }

func TestAServerWithoutRangesIsAskedOnce(t *testing.T) {
	data := noise(8 << 20)
	r := newRig(t, leastMemory, map[string][]byte{"a": data})
	r.tree.node(2).span.blob.object.Store = unranged{r.store}
	file := r.open("a")
	for at := 0; at < len(data); at += requestBytes {
		assert.True(t, bytes.Equal(data[at:at+requestBytes], r.read(file, at, requestBytes)))
	}
	assert.Equal(t, int64(1), r.store.Requests.Load())
}
