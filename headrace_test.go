package headrace_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"headrace"
)

const shards, shardSamples = 6, 150

// content varies in size, so that buffers of many sizes are reused.
func content(i int) []byte { return bytes.Repeat([]byte{byte(i), byte(i >> 8)}, 1+i*7919%20_000) }

func writeShard(t *testing.T, number int, compressed bool) []byte {
	var shard bytes.Buffer
	var out io.Writer = &shard
	zipper, _ := gzip.NewWriterLevel(&shard, gzip.BestSpeed)
	if compressed {
		out = zipper
	}
	archive := tar.NewWriter(out)
	for i := number * shardSamples; i < (number+1)*shardSamples; i++ {
		for j, value := range [][]byte{[]byte(strconv.Itoa(i)), content(i)} {
			require.NoError(t, archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("%d.%s", i, []string{"cls", "bin"}[j]), Size: int64(len(value))}))
			_, err := archive.Write(value)
			require.NoError(t, err)
		}
	}
	require.NoError(t, archive.Close())
	if compressed {
		require.NoError(t, zipper.Close())
	}
	return shard.Bytes()
}

// server serves shards and, once faulty, fails, cuts and delays some answers.
type server struct {
	source       string
	stored       int64
	faulty       atomic.Bool
	sent, faults atomic.Int64
}

func serve(t *testing.T, compressed bool) *server {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	s, files := &server{}, map[string][]byte{}
	for number := range shards {
		shard := writeShard(t, number, compressed)
		files[fmt.Sprintf("/%d.tar", number)], s.stored = shard, s.stored+int64(len(shard))
	}
	var mutex sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		fault, cut := random.IntN(15), random.IntN(3000)
		mutex.Unlock()
		out := &cutWriter{ResponseWriter: w, server: s, left: 1 << 40}
		switch {
		case files[r.URL.Path] == nil:
			http.NotFound(w, r)
			return
		case !s.faulty.Load():
		case fault == 0:
			s.faults.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		case fault == 1:
			s.faults.Add(1)
			out.left = cut
		case fault == 2:
			time.Sleep(time.Duration(cut) * 5 * time.Microsecond)
		}
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(out, r, "", time.Time{}, bytes.NewReader(files[r.URL.Path]))
	}))
	t.Cleanup(web.Close)
	s.source = fmt.Sprintf("%s/{0..%d}.tar", web.URL, shards-1)
	return s
}

type cutWriter struct {
	http.ResponseWriter
	server *server
	left   int
}

func (w *cutWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	w.server.sent.Add(int64(n))
	if w.left -= n; n < len(p) && err == nil {
		w.ResponseWriter.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func open(t *testing.T, s *server, index string) *headrace.Dataset {
	d, err := headrace.Open(t.Context(), headrace.Options{Index: index, Notify: func(string) {}}, s.source)
	require.NoError(t, err)
	return d
}

func newLoader(t *testing.T, d *headrace.Dataset, options headrace.LoaderOptions) *headrace.Loader {
	l, err := headrace.NewLoader(t.Context(), d, options)
	require.NoError(t, err)
	return l
}

// read returns the samples of a pass's first batches, or of all, and checks their bytes.
func read(t *testing.T, l *headrace.Loader, batches int) (samples []int64) {
	for batch, err := range l.Batches(t.Context()) {
		require.NoError(t, err)
		for row, i := range batch.Column(0).(*array.Int64).Int64Values() {
			require.True(t, bytes.Equal(content(int(i)), batch.Column(1).(*array.LargeBinary).Value(row)), "sample %d", i)
			samples = append(samples, i)
		}
		if batches--; batches == 0 {
			break
		}
	}
	return samples
}

func TestMemoryConcurrencyAndFaultsNeverChangeTheOutput(t *testing.T) {
	for kind, index := range map[string]string{"indexed": headrace.IndexOn, "coarse": headrace.IndexOn, "sequential": headrace.IndexOff} {
		t.Run(kind, func(t *testing.T) {
			s := serve(t, kind == "coarse")
			options := headrace.LoaderOptions{BatchSize: 32, Shuffle: true, Seed: 1, ShuffleWindow: 4 << 20}
			if kind == "indexed" {
				options.ShuffleWindow, options.ShuffleBlock = 0, 500_000 // the least memory must split these blocks
			}
			want := read(t, newLoader(t, open(t, s, index), options), -1)
			require.Len(t, want, shards*shardSamples)

			s.faulty.Store(true)
			t.Setenv("XDG_CACHE_HOME", t.TempDir())
			for threads, memory := range map[int]int64{1: 80 << 20, 2: 64 << 20, 16: 0} {
				previous := runtime.GOMAXPROCS(threads)
				options.Memory = memory
				require.Equal(t, want, read(t, newLoader(t, open(t, s, index), options), -1))
				runtime.GOMAXPROCS(previous)
			}
			require.Positive(t, s.faults.Load())
		})
	}
}

func TestRanksTogetherReadEachByteOnce(t *testing.T) {
	s := serve(t, false)
	d := open(t, s, headrace.IndexOn)
	for _, shuffle := range []bool{false, true} {
		s.sent.Store(0)
		for rank := range int64(6) {
			read(t, newLoader(t, d, headrace.LoaderOptions{BatchSize: 10, Shuffle: shuffle, Rank: rank, WorldSize: 6}), -1)
		}
		require.InEpsilon(t, s.stored, s.sent.Load(), 0.01)
	}
}

func TestLengthLookupsEpochsAndResume(t *testing.T) {
	d := open(t, serve(t, false), headrace.IndexAuto)
	samples, known := d.Len()
	require.True(t, known)
	require.EqualValues(t, shards*shardSamples, samples)
	require.Equal(t, "cls", d.Schema().Field(0).Name)
	found, err := d.Take(t.Context(), 899, 4)
	require.NoError(t, err)
	require.Equal(t, []int64{899, 4}, found.Column(found.Schema().FieldIndices("cls")[0]).(*array.Int64).Int64Values())
	_, err = d.Take(t.Context(), 900)
	require.ErrorContains(t, err, "0 to 899")

	options := headrace.LoaderOptions{BatchSize: 64, Shuffle: true}
	l := newLoader(t, d, options)
	batches, err := l.Len()
	require.NoError(t, err)
	require.EqualValues(t, 15, batches)
	first, second := read(t, l, -1), read(t, l, -1)
	require.NotEqual(t, first, second)
	require.EqualValues(t, 2, l.Epoch())

	l.SetEpoch(1)
	require.Equal(t, second[:192], read(t, l, 3))
	state, err := l.State()
	require.NoError(t, err)
	resumed := newLoader(t, d, options)
	require.NoError(t, resumed.Restore(t.Context(), state))
	resumed.SetEpoch(1)
	require.Equal(t, second[192:], read(t, resumed, -1))
	third := read(t, resumed, -1)
	require.Equal(t, third[:64], read(t, l, 1), "a break moves on")
	require.Equal(t, third, read(t, l, -1), "a look does not")
}

func TestADescriptionGivesViewsAndMixes(t *testing.T) {
	source := serve(t, false).source
	described := func(format string, arguments ...any) *headrace.Dataset {
		d, err := headrace.OpenDescription(t.Context(), headrace.Options{Notify: func(string) {}}, fmt.Appendf(nil, format, arguments...))
		require.NoError(t, err)
		return d
	}
	options := headrace.LoaderOptions{BatchSize: 10}
	d := described(`{source: %q, views: [filter: cls %% 100 = 7, select: [2, 0, 0]]}`, source)
	require.Equal(t, []int64{207, 7, 7}, read(t, newLoader(t, d, options), -1))

	mixed := described(`{mix: [{source: %[1]q, views: [filter: cls < 50]}, {source: %[1]q, views: [filter: cls > 800]}], weights: [4, 1], epoch: 100}`, source)
	l := newLoader(t, mixed, options)
	whole := read(t, newLoader(t, mixed, options), -1)
	require.Len(t, slices.DeleteFunc(slices.Clone(whole), func(n int64) bool { return n > 800 }), 80)
	require.Equal(t, whole[:30], read(t, l, 3))
	state, err := l.State()
	require.NoError(t, err)
	require.NoError(t, l.Restore(t.Context(), state))
	require.Equal(t, whole[30:], read(t, l, -1))
	_, err = mixed.Take(t.Context(), 0)
	require.ErrorContains(t, err, "only read in batches")
}
