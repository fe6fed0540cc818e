package cache

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"headrace/internal/store"
	"headrace/internal/store/local"
	"headrace/internal/store/retry"
	"headrace/internal/store/storetest"
)

// origin holds objects of one size, each a stretch of the same noise.
type origin struct {
	store.Store
	objects, size  int64
	version        string
	sent, requests atomic.Int64
}

var noise = func() []byte {
	p := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}()

func (o *origin) content(key string) []byte {
	var n int
	_, _ = fmt.Sscan(key, &n)
	return noise[n*7+len(o.version):][:o.size]
}

func (*origin) URL(key string) string { return "test://" + key }

func (o *origin) Read(_ context.Context, key string, r store.Range) (io.ReadCloser, store.Info, error) {
	o.sent.Add(r.Length)
	o.requests.Add(1)
	return io.NopCloser(iotest.HalfReader(bytes.NewReader(o.content(key)[r.Offset:][:r.Length]))), store.Info{Key: key, Size: o.size, Version: o.version}, nil
}

func (o *origin) total() int64 { return o.objects * o.size }

// job is one process's use of a cache.
type job struct {
	*Cache
	origin  *origin
	store   store.Store
	served  atomic.Int64
	notices []string
}

func start(t *testing.T, dir string, size int64, o *origin) *job {
	j := &job{origin: o}
	j.Cache = New(dir, size, func(message string) { j.notices = append(j.notices, message) })
	j.store = j.Wrap(o, "", &j.served)
	j.Start(Dataset{Owner: uint64(o.size) + uint64(len(o.version)), Label: o.version})
	t.Cleanup(j.Close)
	return j
}

// epoch reads all in shuffled blocks of up to a size, shared among jobs, and returns the share that the store sent.
func epoch(t *testing.T, seed uint64, block int64, jobs ...*job) float64 {
	type read struct {
		key      string
		from, to int64
	}
	o, random := jobs[0].origin, rand.New(rand.NewPCG(seed, 0))
	var reads []read
	for n := range o.objects {
		for from := int64(0); from < o.size; from = reads[len(reads)-1].to {
			reads = append(reads, read{fmt.Sprint(n), from, min(o.size, from+block/2+1+random.Int64N(block/2+1))})
		}
	}
	random.Shuffle(len(reads), func(a, b int) { reads[a], reads[b] = reads[b], reads[a] })
	before := o.sent.Load()
	var group sync.WaitGroup
	for rank, j := range jobs {
		group.Go(func() {
			for i := rank; i < len(reads); i += len(jobs) {
				r := reads[i]
				body, info, err := j.store.Read(t.Context(), r.key, store.Range{Offset: r.from, Length: r.to - r.from, Version: o.version})
				if err != nil {
					t.Error(err)
					return
				}
				got := make([]byte, r.to-r.from)
				if i%2 == 0 {
					_, err = io.ReadFull(body, got)
				} else {
					got, err = io.ReadAll(body)
				}
				if body.Close(); err != nil || info.Size != o.size || !bytes.Equal(got, o.content(r.key)[r.from:r.to]) {
					t.Errorf("%v is misread: %v", r, err)
					return
				}
			}
		})
	}
	group.Wait()
	return float64(o.sent.Load()-before) / float64(o.total())
}

// diskOf is the greater of the blocks and the lengths of all that is in a folder.
func diskOf(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ os.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil {
			bytes += max(stat.Size, stat.Blocks*512)
		}
		return nil
	})
	return bytes
}

func shards() *origin { return &origin{objects: 8, size: 1_000_003, version: "v1"} }

func TestConformance(t *testing.T) {
	c := New(t.TempDir(), 100<<20, func(message string) { t.Error(message) })
	c.Start(Dataset{})
	defer c.Close()
	storetest.Run(t, storetest.Subject{Store: c.Wrap(retry.Wrap(local.New(), nil), "", new(atomic.Int64)), Prefix: t.TempDir() + "/"})
}

func TestHitsSurviveOtherRangesAndARestart(t *testing.T) {
	for _, block := range []int64{30, 900, 70_000, 3 << 20} {
		dir, o := t.TempDir(), &origin{objects: 3, size: min(2<<20, 1000*block) + 1, version: "v1"}
		first := start(t, dir, 100<<20, o)
		require.Equal(t, 1.0, epoch(t, 1, block, first, start(t, dir, 100<<20, o)), block)
		first.Close()
		second := start(t, dir, 200<<20, o)
		require.Zero(t, epoch(t, 2, 3*block+1, second), block)
		require.Equal(t, o.total(), second.served.Load())
	}
}

func TestQuarterOfTheDataSavesAFifth(t *testing.T) {
	for name, o := range map[string]*origin{"shards": shards(), "small files": {objects: 8000, size: 1000, version: "v1"}} {
		dir, size := t.TempDir(), o.total()/4
		var jobs []*job
		for range 4 {
			jobs = append(jobs, start(t, dir, size, o))
		}
		require.Equal(t, 1.0, epoch(t, 0, 50_000, jobs...), name)
		for seed := range uint64(2) {
			require.LessOrEqual(t, epoch(t, 1+seed, 30_000, jobs...), 0.8, name)
		}
		require.LessOrEqual(t, diskOf(dir), size, name)
	}
}

func TestDamageIsFetchedAgainUnseen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{stateName, indexName, dataPrefix + "0"} {
		for kind, damage := range map[string]func([]byte) []byte{
			"flipped": func(p []byte) []byte {
				for range 20 {
					p[random.IntN(len(p))] ^= 1 << random.IntN(8)
				}
				return p
			},
			"noise":  func(p []byte) []byte { return noise[:len(p)] },
			"halved": func(p []byte) []byte { return p[:len(p)/2] },
		} {
			dir, o := t.TempDir(), &origin{objects: 2, size: 300_000, version: "v1"}
			j := start(t, dir, 2<<20, o)
			epoch(t, 0, 50_000, j)
			path := filepath.Join(dir, folderName, name)
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, damage(content), 0o666))
			epoch(t, 1, 50_000, j)
			epoch(t, 2, 50_000, j)
			require.Zero(t, epoch(t, 3, 50_000, j), "%s %s is not mended", kind, name)
			require.Empty(t, j.notices)
			require.LessOrEqual(t, diskOf(dir), int64(2<<20))
		}
	}
}

func FuzzDamagedFiles(f *testing.F) {
	for file := range uint8(3) {
		f.Add(file, uint16(8), []byte{0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte) {
		dir, o := t.TempDir(), &origin{objects: 2, size: 100_000, version: "v1"}
		j := start(t, dir, 2<<20, o)
		epoch(t, 0, 50_000, j)
		path := filepath.Join(dir, folderName, []string{stateName, indexName, dataPrefix + "0"}[file%3])
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		copy(content[int(at)%len(content):], patch)
		require.NoError(t, os.WriteFile(path, content, 0o666))
		epoch(t, 1, 50_000, j) // which compares every byte
	})
}

func TestOtherDataGivesWay(t *testing.T) {
	for name, next := range map[string]*origin{
		"a new version": {objects: 8, size: 1_000_003, version: "later"},
		"tiny files":    {objects: 16_000, size: 100, version: "tiny"},
	} {
		dir := t.TempDir()
		old := start(t, dir, 3<<20, shards())
		epoch(t, 0, 100_000, old)
		old.Close()
		j := start(t, dir, 3<<20, next)
		require.Equal(t, 1.0, epoch(t, 1, 100_000, j), name)
		require.Less(t, epoch(t, 2, 100_000, j), 0.7, name)
		require.LessOrEqual(t, diskOf(dir), int64(3<<20), name)
	}
}

func TestOpenDatasetsShareEvenly(t *testing.T) {
	dir := t.TempDir()
	a, b := start(t, dir, 4<<20, shards()), start(t, dir, 4<<20, &origin{objects: 8, size: 1_000_000, version: "b"})
	epoch(t, 0, 100_000, a)
	epoch(t, 0, 100_000, b)
	for _, j := range []*job{a, b, a} {
		j.fullUntil.Store(0)
		require.InDelta(t, 0.75, epoch(t, 1, 100_000, j), 0.03)
	}
	usage, err := Show(dir)
	require.NoError(t, err)
	require.Len(t, usage.Datasets, 2)
	require.True(t, usage.Datasets[0].Open)

	a.now = func() time.Time { return time.Now().Add(forgottenAfter + time.Hour) }
	epoch(t, 2, 100_000, a)
	require.Less(t, epoch(t, 3, 100_000, a), 0.6, "what lies unread for long gives way")
}

func TestLeastCapOfTheRunningJobsHolds(t *testing.T) {
	dir, o := t.TempDir(), shards()
	large := start(t, dir, 9<<20, o)
	epoch(t, 0, 100_000, large)
	small := start(t, dir, 3<<20, o)
	require.LessOrEqual(t, diskOf(dir), int64(3<<20))
	require.Less(t, epoch(t, 1, 100_000, large), 0.7)
	require.LessOrEqual(t, diskOf(dir), int64(3<<20))
	require.Contains(t, start(t, dir, 9<<20, o).notices[0], "stays at 3.1 MB")
	small.Close()
	large.fullUntil.Store(0)
	epoch(t, 2, 100_000, large)
	require.Zero(t, epoch(t, 3, 100_000, large))
}

func TestClearDeletesOnlyItsOwnFiles(t *testing.T) {
	dir := t.TempDir()
	j := start(t, dir, 9<<20, shards())
	others := []string{"state", "data-0", folderName + "/data-notes", folderName + "/data-01", folderName + "/user-me"}
	for _, name := range others {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o666))
	}
	epoch(t, 0, 100_000, j)
	freed, err := Clear(dir)
	require.NoError(t, err)
	require.Greater(t, freed, j.origin.total())
	require.Equal(t, 1.0, epoch(t, 1, 100_000, j))
	require.Zero(t, epoch(t, 2, 100_000, j))
	j.Close()
	_, err = Clear(dir)
	require.NoError(t, err)
	left, _ := os.ReadDir(filepath.Join(dir, folderName))
	require.Len(t, left, 3)
	for _, name := range others {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		require.Equal(t, name, string(content))
	}
}

func TestFailingDiskTurnsItOff(t *testing.T) {
	for name, sabotage := range map[string]func(*job){
		"writes fail": func(j *job) { j.folder.files[0], _ = os.Open(os.DevNull) },
		"reads fail":  func(j *job) { j.folder.index.Close() },
		"removed":     func(j *job) { os.RemoveAll(j.folder.path) },
	} {
		j := start(t, t.TempDir(), 9<<20, shards())
		sabotage(j)
		require.Equal(t, 1.0, epoch(t, 0, 100_000, j), name)
		require.Len(t, j.notices, 1, name)
		require.Contains(t, j.notices[0], "is off", name)
	}
}

func TestObjectsWithoutVersionsAreNotKept(t *testing.T) {
	j := start(t, t.TempDir(), 9<<20, &origin{objects: 2, size: 1000})
	require.Equal(t, 2.0, epoch(t, 0, 500, j)+epoch(t, 0, 500, j))
	require.Contains(t, strings.Join(j.notices, "|"), "is not cached")
	require.Len(t, j.notices, 1)
}

func TestWarm(t *testing.T) {
	for size, want := range map[int64]float64{9 << 20: 0, 4 << 20: 0.52} {
		j := start(t, t.TempDir(), size, shards())
		var objects []*store.Object
		for n := range j.origin.objects {
			objects = append(objects, &store.Object{Store: j.store, Key: fmt.Sprint(n), Size: j.origin.size, Version: "v1"})
		}
		done, total, err := j.Warm(t.Context(), objects, func(int64, int64) {})
		require.NoError(t, err)
		require.LessOrEqual(t, j.origin.requests.Load(), j.origin.objects)
		require.InDelta(t, 1-want, float64(done)/float64(total), want/10)
		require.InDelta(t, want, epoch(t, 0, 100_000, j), want/10)
	}
}
