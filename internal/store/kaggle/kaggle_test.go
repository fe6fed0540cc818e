package kaggle

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/store"
	"headrace/internal/store/hubtest"
	"headrace/internal/store/storetest"
)

func start(t *testing.T) (server *hubtest.Kaggle, write func(name, text string)) {
	storetest.IsolateAll(t)
	folder := t.TempDir()
	server = hubtest.StartKaggle(folder)
	t.Cleanup(func() {
		server.Close()
		require.Zero(t, server.Files.Leaks.Load(), "credentials reached another host")
	})
	t.Setenv("KAGGLE_API_ENDPOINT", server.URL)
	t.Setenv("KAGGLE_API_TOKEN", hubtest.Token)
	return server, func(name, text string) { writeFile(t, filepath.Join(folder, name), text) }
}

func writeFile(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func open(t *testing.T, root string, options store.Options) *Store {
	s, err := New(root, options)
	require.NoError(t, err)
	return s
}

func read(t *testing.T, s *Store, key string) string {
	t.Helper()
	got, _, err := storetest.ReadRange(t.Context(), s, key, store.Range{Length: 3})
	require.NoError(t, err)
	return string(got)
}

func TestConformance(t *testing.T) {
	_, write := start(t)
	for root, folder := range map[string]string{"kaggle://datasets/o/n": "datasets/o/n/1/", "kaggle://competitions/c": "competitions/c/"} {
		// A store keeps what it has seen, so each write is met by a new one.
		latest := &struct{ store.Store }{}
		storetest.Run(t, storetest.Subject{Store: latest, Prefix: "data/", Lists: true, BareListing: true, Write: func(key string, data []byte) {
			write(folder+key, string(data))
			latest.Store = open(t, root, nil)
		}})
	}
}

func TestAddresses(t *testing.T) {
	for source, want := range map[string]string{
		"datasets/o/n":               "datasets/o/n.zip",
		"o/n/versions/3/":            "o/n/versions/3.zip",
		"datasets/o/n@3::train/*":    "datasets/o/n@3.zip::train/*",
		"competitions/c/train/":      "competitions/c.zip::train/",
		"competitions/c/**/*.dcm":    "competitions/c.zip::**/*.dcm",
		"competitions/c/train.csv":   "competitions/c/train.csv",
		"competitions/c/a.zip::*.py": "competitions/c/a.zip::*.py",
	} {
		require.Equal(t, "kaggle://"+want, throughArchive("kaggle://"+source))
	}
	for _, address := range []string{"", "datasets/n", "competitions/c@2", "me:SECRET@datasets/o/n", "datasets/o/n@new"} {
		_, _, err := parse("kaggle://" + address)
		require.ErrorContains(t, err, "malformed", address)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestTheVersionIsPinnedAndLinksAreRenewed(t *testing.T) {
	server, write := start(t)
	write("datasets/o/n/1.zip", "one")
	s := open(t, "kaggle://datasets/o/n.zip", nil)
	require.Equal(t, "oneone", read(t, s, "n.zip")+read(t, s, "n.zip"))
	require.EqualValues(t, 2, server.Calls.Load(), "one for the version, and one for the link")
	write("datasets/o/n/2.zip", "two")
	server.Files.Expire()
	require.Equal(t, "one", read(t, s, "n.zip"))
	require.Equal(t, "one", read(t, open(t, "kaggle://o/n@1.zip", nil), "n.zip"))
	require.Equal(t, "two", read(t, open(t, "kaggle://o/n.zip", nil), "n.zip"))

	write("competitions/c.zip", "old")
	s = open(t, "kaggle://competitions/c.zip", nil)
	require.Equal(t, "old", read(t, s, "c.zip"))
	write("competitions/c.zip", "newer")
	_, _, err := s.Read(t.Context(), "c.zip", store.Range{Length: 3})
	require.ErrorIs(t, err, store.ErrChanged)
	server.Files.Expire()
	_, _, err = s.Read(t.Context(), "c.zip", store.Range{Length: 3})
	require.ErrorIs(t, err, store.ErrChanged)
}

func TestAFileThatArrivesZipped(t *testing.T) {
	_, write := start(t)
	write("competitions/c/train.csv", "plain text")
	write("competitions/c/train.csv.zip", "zip")
	s := open(t, "kaggle://competitions/c", nil)
	info, err := s.Stat(t.Context(), "train.csv")
	require.NoError(t, err)
	require.Equal(t, "train.csv.zip", info.Key)
	require.Equal(t, "zip", read(t, s, info.Key))
	_, _, err = s.Read(t.Context(), "train.csv", store.Range{Length: 3})
	require.ErrorContains(t, err, "kaggle://competitions/c::train.csv")
}

func TestLogins(t *testing.T) {
	_, write := start(t)
	write("competitions/c/a", "abc")
	t.Setenv("KAGGLE_API_TOKEN", "")
	for want, s := range map[string]*Store{
		"without credentials":   open(t, "kaggle://competitions/c", nil),
		"wrong or have expired": open(t, "kaggle://competitions/c", store.Options{"username": "me", "key": "SECRET-wrong"}),
		"accept the rules":      open(t, "kaggle://competitions/other", store.Options{"token": hubtest.Token}),
	} {
		_, err := s.Stat(t.Context(), "a")
		require.ErrorIs(t, err, store.ErrDenied)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
	for name, text := range map[string]string{
		".kaggle/kaggle.json":  `{"username": "me", "key": "` + hubtest.Token + `"}`,
		".kaggle/access_token": hubtest.Token + "\n",
	} {
		t.Setenv("HOME", t.TempDir())
		writeFile(t, filepath.Join(os.Getenv("HOME"), name), text)
		require.Equal(t, "abc", read(t, open(t, "kaggle://competitions/c", nil), "a"))
	}
}

func TestTheLoginOfKagglesCommandLine(t *testing.T) {
	server, write := start(t)
	write("competitions/c/a", "abc")
	t.Setenv("KAGGLE_API_TOKEN", "")
	stat := func(refresh, access, year string) (calls int64, err error) {
		writeFile(t, filepath.Join(os.Getenv("HOME"), ".kaggle", "credentials.json"), `{"refresh_token": "`+refresh+`", "access_token": "`+access+
			`", "access_token_expiration": "`+year+`-01-01T00:00:00.123456+00:00", "username": "me", "scopes": []}`)
		before := server.Calls.Load()
		_, err = open(t, "kaggle://competitions/c", nil).Stat(t.Context(), "a")
		return server.Calls.Load() - before, err
	}
	for want, saved := range map[int64][2]string{1: {hubtest.Token, "2999"}, 2: {"expired", "2020"}, 3: {"revoked", "2999"}} {
		calls, err := stat(hubtest.RefreshToken, saved[0], saved[1])
		require.NoError(t, err)
		require.Equal(t, want, calls)
	}
	_, err := stat("SECRET-wrong", "expired", "2020")
	require.ErrorContains(t, err, "cannot be renewed")
	require.NotContains(t, err.Error(), "SECRET")
}
