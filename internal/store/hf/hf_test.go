package hf

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"headrace/internal/store"
	"headrace/internal/store/hubtest"
	"headrace/internal/store/storetest"
)

func start(t *testing.T) *hubtest.Hub {
	storetest.IsolateAll(t)
	hub := hubtest.StartHub()
	t.Cleanup(func() {
		hub.Close()
		require.Zero(t, hub.Files.Leaks.Load(), "the token reached another host")
	})
	t.Setenv("HF_ENDPOINT", hub.URL)
	t.Setenv("HF_TOKEN", hubtest.Token)
	return hub
}

func open(t *testing.T, root string, options store.Options) *Store {
	s, err := New(root, options)
	require.NoError(t, err)
	return s
}

func TestConformance(t *testing.T) {
	start(t)
	staging := t.TempDir()
	t.Setenv("TMPDIR", staging)
	storetest.Run(t, storetest.Subject{Store: open(t, "hf://datasets/o/new", nil), Prefix: "data/"})
	storetest.RunUploads(t, storetest.UploadSubject{Store: open(t, "hf://datasets/o/other@a%2Fbranch", nil), Prefix: "up/", Unfinished: func() int {
		left, err := os.ReadDir(staging)
		require.NoError(t, err)
		return len(left)
	}})
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string][3]string{
		"hf://datasets/o/n":                                {"/api/datasets/o/n", "main", ""},
		"hf://datasets/o/n.v2@v1.0/a/b@c":                  {"/api/datasets/o/n.v2", "v1.0", "a/b@c"},
		"hf://datasets/o/n@refs/convert/parquet/default/a": {"/api/datasets/o/n", "refs/convert/parquet", "default/a"},
		"hf://spaces/o/n@refs/pr/12":                       {"/api/spaces/o/n", "refs/pr/12", ""},
		"hf://o/n@my%2Fbranch/a":                           {"/api/models/o/n", "my/branch", "a"},
	} {
		repo, key, err := parse(address)
		require.NoError(t, err)
		require.Equal(t, want, [3]string{repo.api(), repo.revision, key})
	}
	for _, address := range []string{"hf://", "hf://datasets/n", "hf://me:SECRET@datasets/o/n", "hf://datasets/o/n@../a", "hf://buckets/o/n"} {
		_, _, err := parse(address)
		require.Error(t, err, address)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestOneCommitAndOneLinkAFile(t *testing.T) {
	hub := start(t)
	data := storetest.Content(1, 6400)
	first := hub.Add("o/n", map[string][]byte{"a.tar": data, "small": []byte("old")})
	s := open(t, "hf://datasets/o/n", nil)
	readAtOnce := func() {
		var group errgroup.Group
		got := make([]byte, len(data))
		for from := 0; from < len(data); from += 100 {
			group.Go(func() error {
				part, _, err := storetest.ReadRange(t.Context(), s, "a.tar", store.Range{Offset: int64(from), Length: 100})
				copy(got[from:], part)
				return err
			})
		}
		require.NoError(t, group.Wait())
		require.Equal(t, data, got)
	}
	readAtOnce()
	require.EqualValues(t, 2, hub.Requests.Load(), "one for the commit, and one for the link")

	hub.Add("o/n", map[string][]byte{"a.tar": []byte("other"), "small": []byte("new")})
	hub.Files.Expire()
	readAtOnce()
	require.LessOrEqual(t, hub.Resolves.Load(), int64(3))
	for s, want := range map[*Store]string{s: "old", open(t, "hf://datasets/o/n@"+first, nil): "old", open(t, "hf://datasets/o/n", nil): "new"} {
		got, _, err := storetest.ReadRange(t.Context(), s, "small", store.Range{Length: 3})
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestRateLimitsAreHonoured(t *testing.T) {
	for _, quota := range []int64{1, 2} { // the first meets a 429, and the second is told that nothing is left
		hub := start(t)
		hub.Add("o/n", map[string][]byte{"a.tar": {1}, "b.tar": {2}})
		hub.Quota.Store(quota)
		s := open(t, "hf://datasets/o/n", nil)
		_, _ = s.Stat(t.Context(), "a.tar")
		_, err := s.Stat(t.Context(), "b.tar")
		var transient *store.TransientError
		require.ErrorAs(t, err, &transient)
		require.True(t, transient.Busy && transient.After > time.Hour/2 && transient.After <= time.Hour)
		require.EqualValues(t, 2, hub.Requests.Load())

		hub.Quota.Store(100)
		for _, used := range []*limit{&s.apiLimit, &s.resolveLimit} {
			used.until.Store(new(time.Now())) // the hour is over
		}
		_, err = s.Stat(t.Context(), "b.tar")
		require.NoError(t, err)
	}
}

func TestANewLoginReachesARunningJob(t *testing.T) {
	start(t).Add("o/n", map[string][]byte{"a": {1}})
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_HOME", t.TempDir())
	s, path := open(t, "hf://datasets/o/n", nil), filepath.Join(os.Getenv("HF_HOME"), "token")
	require.NoError(t, os.WriteFile(path, []byte("SECRET-old\n"), 0o600))
	_, err := s.Stat(t.Context(), "a")
	require.ErrorIs(t, err, store.ErrDenied)
	require.NoError(t, os.WriteFile(path, []byte(hubtest.Token+"\n"), 0o600))
	_, err = s.Stat(t.Context(), "a")
	require.NoError(t, err)
}

func TestRefusals(t *testing.T) {
	commit := start(t).Add("o/n", map[string][]byte{"a": {1}})
	for want, s := range map[string]*Store{
		"no such repository": open(t, "hf://datasets/o/none", nil),
		"or it is private":   open(t, "hf://datasets/o/n", store.Options{"token": "false"}),
		"no such revision":   open(t, "hf://datasets/o/n@none", nil),
		"accept its terms":   open(t, "hf://datasets/o/gated", nil),
		"wrong or expired":   open(t, "hf://datasets/o/n", store.Options{"token": "SECRET-wrong"}),
	} {
		_, err := s.Stat(t.Context(), "a")
		require.ErrorContains(t, err, s.URL("a")+": ")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
	require.ErrorContains(t, open(t, "hf://datasets/o/n@"+commit, nil).Put(t.Context(), "a", nil), "name a branch")
	require.ErrorContains(t, open(t, "hf://datasets/o/new", store.Options{"anonymous": "true"}).Put(t.Context(), "a", nil), "hf auth login")
}

func TestWritesShareACommit(t *testing.T) {
	hub := start(t)
	for _, private := range []string{"", "false"} {
		root, before := "hf://datasets/o/n"+private, hub.Commits.Load()
		s := open(t, root, store.Options{"private": private})
		for _, key := range []string{"a.tar", "b.tar", "c"} {
			require.NoError(t, s.Put(t.Context(), key, []byte("same")))
		}
		require.NoError(t, s.Flush(t.Context()))
		require.NoError(t, s.Flush(t.Context()))
		require.Equal(t, before+1, hub.Commits.Load())
		_, err := open(t, root, store.Options{"anonymous": "true"}).Stat(t.Context(), "b.tar")
		require.Equal(t, private == "false", err == nil, "a new repository is private unless the user says otherwise")
	}
}
