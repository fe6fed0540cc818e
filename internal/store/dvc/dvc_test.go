package dvc_test

import (
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/store/dvc"
	"headrace/internal/store/local"
	"headrace/internal/store/retry"
	"headrace/internal/store/storetest"
)

// checkout copies a project and its remote, and enters the project.
func checkout(t *testing.T, version string) {
	storetest.IsolateAll(t)
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/"+version)))
	t.Chdir(folder + "/project")
}

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// read returns "name=content" for each file of a source.
func read(t *testing.T, spec string, options map[string]string) (string, error) {
	from, err := source.Parse(t.Context(), []string{spec}, options)
	if err != nil {
		return "", err
	}
	listing, err := from.List(t.Context())
	if err != nil {
		return "", err
	}
	var files []string
	for _, object := range listing.Objects {
		data, err := object.Bytes(t.Context(), 0, object.Size)
		require.NoError(t, err)
		files = append(files, object.Name+"="+strings.ReplaceAll(string(data), "\n", ""))
	}
	return strings.TrimSuffix(strings.Join(files, "|")+"::"+listing.Inside, "::"), nil
}

const images = "cat/1.jpg=one|cat/é 2.jpg=two|dog/3.jpg=one"

func TestWhatDVCWrote(t *testing.T) {
	for _, version := range []string{"v2", "v3"} {
		t.Run(version, func(t *testing.T) {
			checkout(t, version)
			const parts = `part-0.jsonl={"n": 0}|part-1.jsonl={"n": 1}`
			for spec, want := range map[string]string{
				"data/images.dvc":                images,
				"data/images.dvc::cat":           "1.jpg=one|é 2.jpg=two",
				"data/images.dvc::images/*/3.*":  "dog/3.jpg=one",
				"data/table.csv.dvc":             "table.csv=n,word\r1,a\r2,b\r",
				"data/part-0.jsonl.dvc::a/*":     `part-0.jsonl={"n": 0}::a/*`,
				"data/part-*.dvc":                parts,
				"data/part-{0,1}.jsonl.dvc":      parts,
				"dvc.lock::out/rows":             parts,
				"dvc.lock::out/rows/*-{0,1}.*":   parts,
				"dvc.lock::out/all.jsonl::inner": `all.jsonl={"n": 0}{"n": 1}::inner`,
			} {
				got, err := read(t, spec, nil)
				require.NoError(t, err, spec)
				require.Equal(t, want, got, spec)
			}
			for spec, want := range map[string]string{
				"dvc.lock":                    "they are note.txt, out/all.jsonl, out/rows",
				"dvc.lock::none":              "name one of its outputs",
				"dvc.lock::note.txt":          "run `dvc push`",
				"data/images.dvc::cat/9.jpg":  "not found",
				"data/none.dvc":               "none.dvc: not found",
				"https://a.test/data/all.dvc": "open it in a checkout",
			} {
				_, err := read(t, spec, nil)
				require.ErrorContains(t, err, want, spec)
			}
		})
	}
}

func TestRemotesInOtherStores(t *testing.T) {
	minio := storetest.StartMinIO(t)
	checkout(t, "v3")
	minio.MakeBucket(t, "bucket")
	bucket, err := source.OpenFolder(t.Context(), "s3://bucket/dvc", minio.Options())
	require.NoError(t, err)
	remote := os.DirFS("../remote")
	require.NoError(t, fs.WalkDir(remote, ".", func(name string, _ fs.DirEntry, _ error) error {
		if data, err := fs.ReadFile(remote, name); err == nil {
			return bucket.Store.Put(t.Context(), bucket.Key(name), data)
		}
		return nil
	}))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "SECRET#/@" && r.Header.Get("X-Key") != "SECRET key" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServerFS(remote).ServeHTTP(w, r)
	}))
	defer web.Close()
	write(t, os.Getenv("HOME")+"/.config/dvc/config", fmt.Sprintf(`
['remote "cloud"']
    endpointurl = %s
['remote "alias"']
    url = remote://cloud/
['remote "web"']
    url = %s
    user = me
    password = "SECRET#/@"
['remote "wrong"']
    url = remote://web
    password = SECRET
['remote "custom"']
    url = remote://web
    auth = custom
    custom_auth_header = X-Key
    password = SECRET key
['remote "digest"']
    url = remote://web
    auth = digest
['remote "filed"']
    url = s3://bucket/dvc
    credentialpath = ~/keys
    configpath = aws-config
    profile = nas
['remote "shell"']
    url = ssh://me:SECRET@a.test/dvc
`, minio.Endpoint, web.URL))
	write(t, os.Getenv("HOME")+"/keys", fmt.Sprintf("[nas]\naws_access_key_id = %s\naws_secret_access_key = %s\n", minio.AccessKey, minio.SecretKey))
	write(t, os.Getenv("HOME")+"/.config/dvc/aws-config", "[profile nas]\nendpoint_url = "+minio.Endpoint)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", "")
	t.Setenv("AWS_CONFIG_FILE", "")
	for _, name := range []string{"cloud", "alias", "web", "custom", "filed", "../remote"} {
		got, err := read(t, "data/images.dvc", map[string]string{"dvc_remote": name})
		require.NoError(t, err, name)
		require.Equal(t, images, got)
	}
	for name, want := range map[string]string{"digest": "digest authentication", "wrong": "access denied", "shell": "ssh://a.test/dvc: not supported", "none": "dvc remote list"} {
		_, err := read(t, "data/images.dvc", map[string]string{"dvc_remote": name})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	checkout(t, "v3")
	const hash = "0123456789abcdef0123456789abcdef"
	write(t, "../remote/01/"+hash[2:]+".dir", `[{"md5": "../../x", "relpath": "a"}]`)
	for text, want := range map[string]string{
		"outs: 3":                                       "not a file of DVC",
		"outs: [null]":                                  "has no outputs",
		"outs: [{path: a, md5: ../../x}]":               "no MD5",
		"outs: [{path: a, cache: false}]":               "never pushed",
		"outs: [{path: a, files: [{size: 1}]}]":         "cloud-versioned",
		"{deps: [{repo: {url: x}}], outs: [{path: a}]}": "imported",
		"outs: [{path: a, md5: " + hash + ".dir}]":      "no description of a folder",
	} {
		write(t, "bad.dvc", text)
		_, err := read(t, "bad.dvc", nil)
		require.ErrorContains(t, err, want, text)
	}
	write(t, ".dvc/config.local", "SECRET")
	_, err := read(t, "data/images.dvc", nil)
	require.ErrorContains(t, err, "config.local is malformed")
	require.NotContains(t, err.Error(), "SECRET")
}

// project tracks one folder, data, in the layout of DVC 3.
type project struct {
	store.Store
	folder string
	hashes map[string]string
	stats  chan string
}

func (p *project) push(t *testing.T, data []byte, suffix string) string {
	hash := fmt.Sprintf("%x%s", md5.Sum(data), suffix)
	write(t, p.folder+"/files/md5/"+hash[:2]+"/"+hash[2:], string(data))
	return hash
}

func (p *project) commit(t *testing.T) {
	var entries []map[string]string
	for key, hash := range p.hashes {
		entries = append(entries, map[string]string{"md5": hash, "relpath": strings.TrimPrefix(key, "data/")})
	}
	description, err := json.Marshal(entries)
	require.NoError(t, err)
	write(t, p.folder+"/data.dvc", "outs: [{path: data, hash: md5, md5: "+p.push(t, description, ".dir")+"}]")
	policy, _, _ := retry.PolicyOf(nil)
	p.Store, err = dvc.New(p.folder+"/data.dvc", store.Options{"remote": p.folder}, policy, func(url string, _ store.Options) (store.Store, string, error) {
		return watched{local.New(), p.stats}, url + "/", nil
	})
	require.NoError(t, err)
}

func newProject(t *testing.T) *project {
	return &project{folder: t.TempDir(), hashes: map[string]string{}, stats: make(chan string, 1000)}
}

type watched struct {
	store.Store
	stats chan string
}

func (w watched) Stat(ctx context.Context, key string) (store.Info, error) {
	w.stats <- key
	return w.Store.Stat(ctx, key)
}

func TestConformance(t *testing.T) {
	p := newProject(t)
	storetest.Run(t, storetest.Subject{Store: p, Prefix: "data/", Lists: true, Write: func(key string, data []byte) {
		p.hashes[key] = p.push(t, data, "")
		p.commit(t)
	}})
}

func TestManyFilesAreMeasuredByOneListing(t *testing.T) {
	p := newProject(t)
	for i := range 300 {
		p.hashes[fmt.Sprint("data/", i)] = p.push(t, make([]byte, i), "")
	}
	p.commit(t)
	seen := 0
	require.NoError(t, p.List(t.Context(), "data/", true, func(info store.Info) error {
		seen++
		require.Equal(t, fmt.Sprint("data/", info.Size), info.Key)
		return nil
	}))
	require.Equal(t, 300, seen)
	require.Len(t, p.stats, 1, "only the folder's description is looked up")
}
