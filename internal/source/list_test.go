package source_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/store/storetest"
)

var files = strings.Fields(`d/train-0.tar d/train-1.tar d/train-1.tar.idx d/val/a.jpg d/val/deep/b.jpg d/_headrace/index
	odd[1]/x.txt odd1/y.txt odd{a,b}.txt lone.rec.idx`)

type bucket struct {
	options     map[string]string
	backend     *s3mem.Backend
	denyListing atomic.Bool
}

func newBucket(t *testing.T) *bucket {
	storetest.Isolate(t)
	b := &bucket{backend: s3mem.New()}
	require.NoError(t, b.backend.CreateBucket("bucket"))
	handler := gofakes3.New(b.backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.denyListing.Load() && r.URL.Query().Has("list-type") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	b.options = map[string]string{"endpoint": server.URL}
	return b
}

func (b *bucket) add(t *testing.T, key, text string) {
	_, err := b.backend.PutObject("bucket", key, map[string]string{}, strings.NewReader(text), int64(len(text)), nil)
	require.NoError(t, err)
}

func fill(t *testing.T, url string, options map[string]string) {
	folder, err := source.OpenFolder(t.Context(), url, options)
	require.NoError(t, err)
	for _, name := range files {
		require.NoError(t, folder.Store.Put(t.Context(), folder.Key(name), []byte(name)))
	}
}

func list(t *testing.T, options map[string]string, specs ...string) (*source.Source, *source.Listing, error) {
	s, err := source.Parse(t.Context(), specs, options)
	require.NoError(t, err)
	require.Zero(t, s.Counters.Requests.Load())
	listing, err := s.List(t.Context())
	return s, listing, err
}

func names(listing *source.Listing) string {
	var all []string
	for _, object := range listing.Objects {
		all = append(all, object.Name)
	}
	return strings.Join(all, " ")
}

func TestSpecsMeanTheSameOnACopy(t *testing.T) {
	b := newBucket(t)
	roots := []string{t.TempDir() + "/", "s3://bucket/copy/"}
	for _, root := range roots {
		fill(t, root, b.options)
	}
	b.add(t, "copy/d/val/", "")
	b.add(t, "copy/d/val", "")
	for _, c := range []struct {
		specs, home, names string
		folder             bool
	}{
		{"d", "d/", "train-0.tar train-1.tar train-1.tar.idx val/a.jpg val/deep/b.jpg", true},
		{"d/val", "d/val/", "a.jpg deep/b.jpg", true},
		{"d/val/", "d/val/", "a.jpg deep/b.jpg", true},
		{"d/train-1.tar", "d/", "train-1.tar", false},
		{"d/train-", "d/", "train-0.tar train-1.tar train-1.tar.idx", false},
		{"d/*.tar", "d/", "train-0.tar train-1.tar", false},
		{"d/train-[1-5].ta?", "d/", "train-1.tar", false},
		{"d/**/*.jpg", "d/", "val/a.jpg val/deep/b.jpg", false},
		{"*/val/*.jpg", "", "d/val/a.jpg", false},
		{"d/val/de*", "d/val/", "deep/b.jpg", false},
		{"d/*/", "d/", "val/a.jpg val/deep/b.jpg", false},
		{"d/train-{1..0}.tar", "d/", "train-1.tar train-0.tar", false},
		{"d/{val,train-0.tar}", "d/", "val/a.jpg val/deep/b.jpg train-0.tar", false},
		{"d/train-1.tar d/*.tar odd1/", "", "d/train-1.tar d/train-0.tar odd1/y.txt", false},
		{"odd[1]", "odd[1]/", "x.txt", true},
		{"odd{a,b}.txt", "", "odd{a,b}.txt", false},
	} {
		var selections []string
		for _, root := range roots {
			specs := strings.Fields(root + strings.ReplaceAll(c.specs, " ", " "+root))
			s, listing, err := list(t, b.options, specs...)
			require.NoError(t, err, specs)
			require.Equal(t, c.names, names(listing), specs)
			require.Equal(t, c.folder, listing.Folder, specs)
			require.Equal(t, root+c.home, listing.Home.Folder.URL(""), specs)
			require.Equal(t, c.folder, listing.Home.Selection == "", specs)
			require.Equal(t, root == roots[0], s.Local)
			if !strings.HasPrefix(c.specs, "odd") {
				require.Contains(t, s.Homes(), *listing.Home, specs)
			}
			data, err := listing.Objects[0].Bytes(t.Context(), 0, 100)
			require.NoError(t, err)
			require.Equal(t, c.home+listing.Objects[0].Name, string(data))
			selections = append(selections, listing.Home.Selection)
		}
		require.Equal(t, selections[0], selections[1])
	}
	for _, root := range roots {
		_, listing, err := list(t, b.options, root+"odd[1]/*.txt")
		require.NoError(t, err)
		require.Equal(t, root+"odd[1]/x.txt", listing.Objects[0].URL())
		for spec, missing := range map[string]string{"none": "none", "none/": "none/", "d/*.zip": "d/*.zip", "lone.rec": "lone.rec", "d/train-{0..9}.tar": "d/train-2.tar"} {
			_, _, err := list(t, b.options, root+spec)
			require.ErrorIs(t, err, store.ErrNotFound)
			require.ErrorContains(t, err, root+missing+": ")
		}
		for _, spec := range []string{"d/train-0.tar/cats", "d/train-0.tar/*/*.jpg"} {
			_, _, err := list(t, b.options, root+spec)
			require.ErrorContains(t, err, source.WholeTar, spec)
		}
	}
	for _, spec := range []string{"s3://missing", "s3://missing/d", "s3://missing/*.tar", "s3://missing/{00..99}.tar"} {
		_, _, err := list(t, b.options, spec)
		require.ErrorContains(t, err, `there is no bucket "missing"`)
	}
}

func TestManyNamesCostFewRequests(t *testing.T) {
	b := newBucket(t)
	for i := range 2500 {
		b.add(t, fmt.Sprintf("s-%04d.tar", i), "x")
	}
	requests := func(spec string, objects int) int64 {
		s, listing, err := list(t, b.options, spec)
		require.NoError(t, err)
		require.Len(t, listing.Objects, objects)
		return s.Counters.Requests.Load()
	}
	require.EqualValues(t, 3, requests("s3://bucket/s-{0000..2499}.tar", 2500))
	require.EqualValues(t, 3, requests("s3://bucket", 2500))
	require.EqualValues(t, 1+15, requests("s3://bucket/s-{0000..2499..100}.tar", 25))
	b.denyListing.Store(true)
	require.EqualValues(t, 1+50, requests("s3://bucket/s-{0000..0049}.tar", 50))
	require.LessOrEqual(t, requests("s3://bucket/s-0000.tar", 1), int64(2))
	_, _, err := list(t, b.options, "s3://bucket/folder")
	require.ErrorIs(t, err, store.ErrDenied)
}

func TestWebAndSeveralStores(t *testing.T) {
	root := t.TempDir()
	fill(t, root, nil)
	server := httptest.NewServer(http.FileServer(http.Dir(root)))
	defer server.Close()
	login := strings.Replace(server.URL, "://", "://me:SECRET@", 1)

	s, listing, err := list(t, nil, login+"/d/train-{0..1}.tar?sig=SECRET")
	require.NoError(t, err)
	require.Equal(t, "train-0.tar train-1.tar", names(listing))
	require.Equal(t, server.URL+"/d/train-{0..1}.tar", s.Label)
	require.NotContains(t, listing.Home.Selection+listing.Objects[0].URL(), "SECRET")
	restored := s.Restore(*listing.Home, []*store.Object{{Name: "train-1.tar"}}, false)
	require.Equal(t, server.URL+"/d/train-1.tar", restored.Objects[0].URL())
	missing, err := restored.Beside(t.Context(), "train-0.tar.idx")
	require.NoError(t, err)
	require.Nil(t, missing)

	for want, specs := range map[string][]string{
		"train-0.tar train-1.tar":     {server.URL + "/d/train-0.tar?sig=0", server.URL + "/d/train-1.tar?sig=1"},
		"0/train-1.tar 1/train-1.tar": {root + "/d/train-1.tar", server.URL + "/d/train-1.tar"},
	} {
		s, listing, err := list(t, nil, specs...)
		require.NoError(t, err)
		require.Equal(t, want, names(listing))
		require.Empty(t, s.Homes())
		require.Nil(t, listing.Home)
		beside, err := listing.Beside(t.Context(), listing.Objects[1].Name+".idx")
		require.NoError(t, err)
		require.Equal(t, server.URL+"/d/train-1.tar.idx", beside.URL())
	}
	for _, spec := range []string{"/d/", "/d/*.tar"} {
		_, _, err = list(t, nil, server.URL+spec)
		require.ErrorContains(t, err, "braces")
	}
}

func TestUnreachableStoreFailsWithItsAddress(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	_, _, err := list(t, nil, server.URL+"/a.tar")
	require.ErrorContains(t, err, "cannot reach "+server.URL)
}

func TestLocalSpellings(t *testing.T) {
	root := t.TempDir() + "/my [data]"
	fill(t, root, nil)
	t.Setenv("HOME", root)
	t.Chdir(root + "/d")
	for _, spec := range []string{"*.tar", "./val/../train-{0,1}.tar", "~/d/*.tar", "file://" + strings.ReplaceAll(root, " ", "%20") + "/d/*.tar"} {
		_, listing, err := list(t, nil, spec)
		require.NoError(t, err, spec)
		require.Equal(t, "train-0.tar train-1.tar", names(listing), spec)
	}
	_, listing, err := list(t, nil, "train-0.tar::inner/*.{jpg,png}")
	require.NoError(t, err)
	require.Equal(t, "inner/*.{jpg,png}", listing.Inside)
	require.Equal(t, "train-0.tar::inner/*.{jpg,png}", listing.Home.Selection)
}

func TestRefusedSpecs(t *testing.T) {
	storetest.Isolate(t)
	for spec, want := range map[string]string{
		"pipe:echo SECRET": "run a command",
		"a.tar::b.tar":     "as a list",
		"https://a.test/a?SECRET::https://a.test/": "as a list",
		"s3://bucket/a?X-Amz-Signature=SECRET":     "s3://bucket/a: a signed query",
		"oss://me:SECRET@bucket/a?SECRET":          "oss://bucket/a: not supported: the schemes are",
		"ftp://me:SECRET/SECRET@a.test/a":          "ftp://a.test/a",
		"s3://key:SECRET/SECRET@bucket/a":          "bucket name",
		"s3:///a":                                  "bucket name",
		"https://me:SECRET@a.test/100%":            "malformed",
		"https://a.test/{0..99999999}?SECRET":      "10 million",
		"":                                         "empty",
	} {
		_, err := source.Parse(t.Context(), []string{spec}, nil)
		require.ErrorContains(t, err, want, spec)
		require.NotContains(t, err.Error(), "SECRET")
	}
}
