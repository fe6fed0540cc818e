package hf

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"headrace/internal/store"
	"headrace/internal/store/hubtest"
	"headrace/internal/store/retry"
	"headrace/internal/store/storetest"
)

func TestSixtyFourRanksReadTenThousandFilesWithinTheQuotas(t *testing.T) {
	const ranks, count = 64, 10_000
	hub, files := start(t), map[string][]byte{}
	for i := range count {
		files[fmt.Sprintf("%05d.tar", i)] = fmt.Appendf(nil, "%05d", i)
	}
	hub.Add("o/n", files)
	hub.Page.Store(1000)
	hub.Windowed.Store(true)
	var group errgroup.Group
	group.SetLimit(8) // one process plays all the ranks, and the Hub
	var s store.Store
	for rank := range ranks {
		own := retry.Wrap(open(t, "hf://datasets/o/n", nil), nil)
		s = own
		group.Go(func() error {
			err := own.List(t.Context(), "", true, func(store.Info) error { return nil })
			// As in a shuffle, each rank's files lie all over the listing.
			for i := rank; i < count && err == nil; i += ranks {
				var got []byte
				key := fmt.Sprintf("%05d.tar", i)
				if got, _, err = storetest.ReadRange(t.Context(), own, key, store.Range{Length: 5}); err == nil && string(got) != key[:5] {
					err = fmt.Errorf("%s holds %s", key, got)
				}
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.Positive(t, hub.API.UsedUp.Load())
	require.LessOrEqual(t, hub.API.UsedUp.Load(), int64(3), "a rank asks for the commit, 10 pages and 40 batches")
	require.LessOrEqual(t, hub.Resolver.UsedUp.Load(), int64(1))

	hub.Files.Expire()
	_, _, err := storetest.ReadRange(t.Context(), s, "00063.tar", store.Range{Length: 5})
	require.NoError(t, err)
}

func TestTheLimitOfCommitsIsItsOwn(t *testing.T) {
	hub := start(t)
	s := open(t, "hf://datasets/o/n", nil)
	require.NoError(t, s.Put(t.Context(), "a", []byte("a")))
	hub.CommitsUsedUp.Store(true)
	var transient *store.TransientError
	require.ErrorAs(t, s.Flush(t.Context()), &transient)
	require.ErrorContains(t, transient, "hourly limit of commits")
	require.True(t, transient.Queued)
	require.Equal(t, 12*time.Minute, transient.After)

	hub.CommitsUsedUp.Store(false)
	require.NoError(t, s.Flush(t.Context()))
	require.EqualValues(t, 1, hub.Commits.Load())
}

func TestRanksShareOneRefreshOfAnOAuthToken(t *testing.T) {
	hub := start(t)
	hub.Add("o/n", map[string][]byte{"a": {1}})
	path := filepath.Join(t.TempDir(), "token")
	t.Setenv("HF_TOKEN", "")
	t.Setenv("HF_TOKEN_PATH", path)
	logIn := func() {
		require.NoError(t, os.WriteFile(path, []byte("SECRET-old"), 0o600))
		stored := "[kept]\nhf_token = other\n\n[oauth-é]\nhf_token = SECRET-old\nrefresh_token = " + hubtest.RefreshToken + "\nexpires_at = 1000\n"
		require.NoError(t, os.WriteFile(storedPath(path), []byte(stored), 0o600))
	}
	logIn()
	var group errgroup.Group
	for range 8 {
		s := open(t, "hf://datasets/o/n", nil)
		group.Go(func() error { _, err := s.Stat(t.Context(), "a"); return err })
	}
	require.NoError(t, group.Wait())
	login := readSaved(path)
	require.Equal(t, []string{hubtest.Token, hubtest.RefreshToken + "-2", "other"}, []string{login.token, login.refresh, login.all.Section("kept").Key("hf_token").Value()})

	logIn()
	_, err := open(t, "hf://datasets/o/n", nil).Stat(t.Context(), "a")
	require.ErrorContains(t, err, "invalid_grant): run `hf auth login`")
	require.NotContains(t, err.Error(), "SECRET")
}

func TestURLsOfFiles(t *testing.T) {
	t.Setenv("HF_ENDPOINT", "https://mirror.test/")
	for address, want := range map[string]string{
		"https://huggingface.co/datasets/o/n/resolve/main/a%20b/{0..9}.tar?download=true": "hf://datasets/o/n@main/a b/{0..9}.tar",
		"https://hf.co/o/n/resolve/refs%2Fpr%2F1/a.zip?download=true::*.jpg":              "hf://o/n@refs%2Fpr%2F1/a.zip::*.jpg",
		"https://mirror.test/datasets/o/n/resolve/refs/convert/parquet/en/a.parquet":      "hf://datasets/o/n@refs/convert/parquet/en/a.parquet",
	} {
		require.Equal(t, want, FromURL(address))
	}
	for _, other := range []string{"https://huggingface.co.test/o/n/resolve/main/a", "/o/n/resolve/main/a", "https://hf.co/o/n/resolve/main/a?x=1"} {
		require.Equal(t, other, FromURL(other))
	}
}
