package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"headrace/bench/store/computed"
	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/index"
	"headrace/internal/order"
	"headrace/internal/read/loader"
	"headrace/internal/table"
)

// serveComputed returns a server, and the options that open one of its datasets.
func serveComputed(t *testing.T, shape string) (*server, dataset.Options) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	s := newServer(t, nil)
	endpoint := httptest.NewServer(s)
	t.Cleanup(endpoint.Close)
	s.computed = &computed.Bucket{Endpoint: endpoint.URL, Manifests: t.TempDir()}
	return s, dataset.Options{
		Sources:        []string{"s3://computed/" + shape},
		StorageOptions: map[string]string{"endpoint": endpoint.URL, "region": "us-east-1", "anonymous": "true"},
	}
}

func TestComputedShardsAreTarsInAnyRange(t *testing.T) {
	s, _ := serveComputed(t, "")
	const name = "/computed/3x20x5000/000000.tar"
	whole := s.call(http.MethodGet, name, "").Body.Bytes()
	archive, sizes := tar.NewReader(bytes.NewReader(whole)), map[int64]bool{}
	for n := 0; ; n++ {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%011d.%s", n/2, []string{"cls", "bin"}[n%2]), header.Name)
		sizes[header.Size] = true
	}
	require.Greater(t, len(sizes), 15)
	for from := 0; from < len(whole); from += 997 {
		part := s.call(http.MethodGet, name, "", "Range", fmt.Sprintf("bytes=%d-%d", from, from+6000)).Body.Bytes()
		require.Equal(t, whole[from:min(from+6001, len(whole))], part)
	}
	for _, absent := range []string{"3x20x5000/000003.tar", "3x20x5000/1.tar", "3x20x1/000000.tar", "3x20x5000/_headrace/shards/0"} {
		require.Equal(t, http.StatusNotFound, s.call(http.MethodGet, "/computed/"+absent, "").Code, absent)
	}
}

func TestTheComputedIndexIsWhatAScanWrites(t *testing.T) {
	// These have several pages of two bytes a sample, and one of four.
	for _, shape := range []string{"2x2500x4096", "5x40x50000"} {
		s, options := serveComputed(t, shape)
		output := t.TempDir()
		d, _, err := dataset.Index(t.Context(), options, false, output)
		require.NoError(t, err)
		require.GreaterOrEqual(t, s.data.bytes.Load(), d.Bytes-int64(len(d.Shards))<<10, "the scan reads the shards")
		records, err := fs.Glob(os.DirFS(output), "shards/*")
		require.NoError(t, err)
		require.Len(t, records, len(d.Shards))
		for _, name := range append(records, "manifest") {
			written, err := os.ReadFile(output + "/" + name)
			require.NoError(t, err)
			require.Equal(t, written, s.call(http.MethodGet, "/computed/"+shape+"/_headrace/"+name, "").Body.Bytes(), name)
		}
	}
}

func TestManyNamesNeedNoListingAndAreWhatOneFinds(t *testing.T) {
	_, options := serveComputed(t, "1200x2x4096")
	folder := options.Sources[0]
	options.Sources = []string{folder + "/{001100..000000}.tar", folder + "/000007.tar"}
	d, err := dataset.Open(t.Context(), options)
	require.NoError(t, err)
	require.Len(t, d.Shards, 1101)
	listing, err := d.Source.List(t.Context())
	require.NoError(t, err)
	for i, listed := range listing.Objects {
		got := d.Shards[i].Object
		require.Equal(t, []any{listed.Key, listed.Name, listed.Size, listed.Version}, []any{got.Key, got.Name, got.Size, got.Version})
	}

	manifest, err := index.ReadManifest(t.Context(), listing.Home.Folder.Sub(index.PublishedFolder))
	require.NoError(t, err)
	require.NotNil(t, manifest.Listing(t.Context(), d.Source, *listing.Home))

	options.Sources = []string{folder + "/{000000..001200}.tar"}
	_, err = dataset.Open(t.Context(), options)
	require.ErrorContains(t, err, "001200.tar")
}

// requestCounts are those of opening a dataset, and of the last steps of its epoch on rank 0 of 512.
type requestCounts struct{ toOpen, toRead, blocks, blocksOnTwoPages int64 }

func countRequests(t *testing.T, shape string, steps int64) (c requestCounts) {
	_, options := serveComputed(t, shape)
	ctx := t.Context()
	d, err := dataset.Open(ctx, options)
	require.NoError(t, err)
	o := loader.Options{Order: order.Settings{Shuffle: true}, BatchSize: 4, Accumulate: 1, WorldSize: 512, WithIDs: true}
	state, err := loader.StartOf(ctx, d, o.Order, 0)
	require.NoError(t, err)
	plan := order.Plan{Settings: o.Order, Samples: d.Samples, Bytes: d.Bytes, Step: 4 * 512, WorldSize: 512}
	state.Taken = (d.Samples/plan.Step - steps) * plan.Step
	state.Position = new(plan.Advance(plan.Start(0), state.Taken))
	requests := func() int64 {
		counters := d.Source.Counters
		return counters.Requests.Load() - counters.Hedges.Load() - counters.Retries.Load()
	}
	c.toOpen = requests()

	run, err := loader.Start(ctx, d, o, state, nil)
	require.NoError(t, err)
	pages := map[[2]int64]map[int64]bool{} // of each block's part in each shard
	for batch, err := run.Next(); batch.Chunk != nil || err != nil; batch, err = run.Next() {
		require.NoError(t, err)
		for _, id := range batch.Chunk.Columns[run.Schema.FieldIndices(table.ID)[0]].Array.(*array.Int64).Int64Values() {
			shard, row, _ := d.Find(id)
			block := [2]int64{id / state.Position.Block, int64(shard)}
			if pages[block] == nil {
				pages[block] = map[int64]bool{}
			}
			pages[block][row/2048] = true
		}
	}
	for _, of := range pages {
		c.blocks, c.blocksOnTwoPages = c.blocks+1, c.blocksOnTwoPages+int64(len(of)-1)
	}
	c.toRead = requests() - c.toOpen
	return c
}

func TestRequestsDoNotGrowWithTheSamples(t *testing.T) {
	// The larger index does not fit in memory, so each block needs a request for its offsets.
	few, many := countRequests(t, "200x20000x4096", 1500), countRequests(t, "200x100000x4096", 1500)
	require.Equal(t, few.toOpen, many.toOpen)
	require.Positive(t, many.blocksOnTwoPages)
	for _, c := range []requestCounts{few, many} {
		require.LessOrEqual(t, c.toRead, 2*c.blocks, "%+v", c)
	}
	require.LessOrEqual(t, many.blocks, few.blocks*11/10)
}
