package hubtest

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
)

// Kaggle serves a folder. Version N of a dataset is datasets/OWNER/NAME/N/, a competition is competitions/NAME/,
// and the archive of either is that path with .zip. A FILE with a FILE.zip beside it is served as that zip.
type Kaggle struct {
	*httptest.Server
	Files *FileServer
	// Calls counts the requests to the API.
	Calls atomic.Int64

	folder fs.FS
}

// StartKaggle serves until Close. Competitions need Token, or it as the key of any user.
func StartKaggle(folder string) *Kaggle {
	k := &Kaggle{folder: os.DirFS(folder)}
	k.Files = startFileServer(http.StatusBadRequest, func(w http.ResponseWriter, r *http.Request) {
		stat, err := fs.Stat(k.folder, r.URL.Path[1:])
		if err != nil || r.Method != http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, stat.Size(), stat.ModTime().UnixNano()))
		http.ServeFileFS(w, r, k.folder, r.URL.Path[1:])
	})
	k.Server = httptest.NewServer(http.HandlerFunc(k.serve))
	return k
}

// Close stops both hosts.
func (k *Kaggle) Close() {
	k.Server.Close()
	k.Files.Close()
}

type kaggleRequest struct {
	OwnerSlug, DatasetSlug, CompetitionName, FileName, PageToken, RefreshToken string
	DatasetVersionNumber, PageSize                                             int
}

func (k *Kaggle) has(name string) bool {
	_, err := fs.Stat(k.folder, name)
	return err == nil
}

func (k *Kaggle) isFile(name string) bool {
	stat, err := fs.Stat(k.folder, name)
	return err == nil && !stat.IsDir()
}

func (k *Kaggle) serve(w http.ResponseWriter, r *http.Request) {
	k.Calls.Add(1)
	fail := func(status int) { reply(w, status, object{"code": status, "message": http.StatusText(status)}) }
	var asked kaggleRequest
	if !parsed(w, r, &asked) {
		return
	}
	secret := bearer(r)
	if _, key, ok := r.BasicAuth(); ok {
		secret = key
	}
	bundle, latest := "competitions/"+asked.CompetitionName, 0
	if asked.CompetitionName == "" {
		versions := path.Join("datasets", asked.OwnerSlug, asked.DatasetSlug) + "/"
		for k.has(versions+strconv.Itoa(latest+1)) || k.has(versions+strconv.Itoa(latest+1)+".zip") {
			latest++
		}
		bundle = versions + strconv.Itoa(cmp.Or(asked.DatasetVersionNumber, latest))
	}
	target := bundle + ".zip"
	if file := bundle + "/" + asked.FileName; asked.FileName != "" && k.has(file) && k.has(file+".zip") {
		target = file + ".zip"
	} else if asked.FileName != "" {
		target = file
	}
	method := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/api"), "/v1/")
	switch {
	case method == "users.AccountService/GenerateAccessToken" && asked.RefreshToken == RefreshToken:
		reply(w, http.StatusOK, object{"token": Token, "expiresIn": 43200})
	case secret != Token && (secret != "" || asked.CompetitionName != ""):
		fail(http.StatusUnauthorized)
	case !k.has(bundle) && !k.has(bundle+".zip"):
		fail(http.StatusForbidden)
	case method == "datasets.DatasetApiService/GetDataset":
		reply(w, http.StatusOK, object{"ref": asked.OwnerSlug + "/" + asked.DatasetSlug, "currentVersionNumber": latest})
	case method == "datasets.DatasetApiService/ListDatasetFiles":
		k.list(w, bundle, "datasetFiles", asked)
	case method == "competitions.CompetitionApiService/ListDataFiles":
		k.list(w, bundle, "files", asked)
	case k.isFile(target) && (method == "datasets.DatasetApiService/DownloadDataset" ||
		method == "competitions.CompetitionApiService/DownloadDataFiles" && asked.FileName == "" ||
		method == "competitions.CompetitionApiService/DownloadDataFile" && asked.FileName != ""):
		http.Redirect(w, r, k.Files.link("/"+target), http.StatusFound)
	default:
		fail(http.StatusNotFound)
	}
}

// The real pages hold up to 200 files.
const kagglePage = 4

func (k *Kaggle) list(w http.ResponseWriter, bundle, field string, asked kaggleRequest) {
	var files []object
	_ = fs.WalkDir(k.folder, bundle, func(name string, entry fs.DirEntry, err error) error {
		if plain, cut := strings.CutSuffix(name, ".zip"); err != nil || entry.IsDir() || cut && k.has(plain) {
			return err
		}
		stat, err := entry.Info()
		if err == nil {
			files = append(files, object{"name": name[len(bundle)+1:], "totalBytes": stat.Size()})
		}
		return err
	})
	from, _ := strconv.Atoi(asked.PageToken)
	to := min(from+min(cmp.Or(asked.PageSize, kagglePage), kagglePage), len(files))
	page := object{field: files[min(from, to):to]}
	if to < len(files) {
		page["nextPageToken"] = strconv.Itoa(to)
	}
	reply(w, http.StatusOK, page)
}
