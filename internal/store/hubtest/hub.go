package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Hub serves dataset repositories, from memory.
type Hub struct {
	*httptest.Server
	Files *FileServer
	// Requests counts all requests, Resolves those for a file's link, and Commits the commits.
	Requests, Resolves, Commits atomic.Int64
	// Quota is how many more requests pass before the rate limit, which then names a wait of an hour.
	Quota atomic.Int64
	// Windowed applies the quotas of a free account in place of that. A window lasts until a second after one is used up.
	Windowed atomic.Bool
	// API and Resolver are those quotas.
	API, Resolver Window
	// Page is the entries of a listing's page, and Refreshes counts the OAuth tokens that were issued.
	Page, Refreshes atomic.Int64
	// CommitsUsedUp refuses commits, as the hourly limit does.
	CommitsUsedUp atomic.Bool

	mu    sync.Mutex
	repos map[string]*repo
	// large holds LFS content by its SHA-256, and parts what multipart uploads have sent.
	large, parts map[string][]byte
}

// Window is a quota that is reset.
type Window struct {
	// UsedUp counts the windows that were.
	UsedUp atomic.Int64

	mu    sync.Mutex
	taken int64
	reset time.Time
}

// take returns how many requests are left after this one.
func (w *Window) take(quota int64) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.taken >= quota && time.Now().After(w.reset) {
		w.taken = 0
	}
	if w.taken++; w.taken == quota {
		w.reset = time.Now().Add(time.Second)
		w.UsedUp.Add(1)
	}
	return quota - w.taken
}

type repo struct {
	private  bool
	branches map[string]string
	commits  map[string]tree
	listings map[string][]object
}

type tree map[string]file

type file struct {
	data []byte
	// sha256 is set for a file in LFS.
	sha256 string
}

func (f file) oid() string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(f.data), f.data)))
}

// The real pages hold 1,000 entries.
const hubPage = 3

// StartHub serves until Close.
func StartHub() *Hub {
	h := &Hub{repos: map[string]*repo{}, large: map[string][]byte{}, parts: map[string][]byte{}}
	h.Quota.Store(1 << 40)
	h.Page.Store(hubPage)
	h.Files = startFileServer(http.StatusForbidden, h.transfer)
	routes := http.NewServeMux()
	for pattern, handle := range map[string]func(http.ResponseWriter, *http.Request, *repo, string){
		"GET /api/datasets/{owner}/{name}":                                 h.describe,
		"GET /api/datasets/{owner}/{name}/revision/{revision}":             h.describe,
		"GET /api/datasets/{owner}/{name}/tree/{revision}":                 h.list,
		"GET /api/datasets/{owner}/{name}/tree/{revision}/{path...}":       h.list,
		"GET /datasets/{owner}/{name}/resolve/{revision}/{path...}":        h.resolve,
		"GET /api/resolve-cache/datasets/{owner}/{name}/{revision}/{path}": h.resolve,
		"POST /api/datasets/{owner}/{name}/branch/{branch}":                h.branch,
		"POST /api/datasets/{owner}/{name}/preupload/{revision}":           h.preupload,
		"POST /api/datasets/{owner}/{name}/commit/{revision}":              h.commit,
		"POST /datasets/{owner}/{name}/info/lfs/objects/batch":             h.batch,
		"POST /datasets/{owner}/{name}/info/lfs/objects/verify":            h.verify,
	} {
		routes.HandleFunc(pattern, h.inRepo(handle))
	}
	routes.HandleFunc("POST /oauth/token", h.refresh)
	routes.HandleFunc("POST /api/repos/create", h.create)
	routes.HandleFunc("POST /api/complete_multipart", h.completeParts)
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Requests.Add(1)
		left, seconds := h.Quota.Add(-1), 3600
		if h.Windowed.Load() && strings.Contains(r.URL.Path, "/resolve") {
			left, seconds = h.Resolver.take(5000), 1
		} else if h.Windowed.Load() {
			left, seconds = h.API.take(1000), 1
		}
		if w.Header().Set("RateLimit", fmt.Sprintf(`"api";r=%d;t=%d`, max(0, left), seconds)); left < 0 {
			refuse(w, http.StatusTooManyRequests, "", "We had to rate limit you")
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		routes.ServeHTTP(w, r)
	}))
	return h
}

// refresh takes RefreshToken only once.
func (h *Hub) refresh(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("grant_type") != "refresh_token" || r.FormValue("client_id") == "" || r.FormValue("refresh_token") != RefreshToken || h.Refreshes.Add(1) > 1 {
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant", "error_description": r.FormValue("refresh_token")})
		return
	}
	reply(w, http.StatusOK, object{"access_token": Token, "refresh_token": RefreshToken + "-2", "expires_in": 30 * 86400})
}

// Close stops both hosts.
func (h *Hub) Close() {
	h.Server.Close()
	h.Files.Close()
}

// Add commits files to the main branch of a private repository, which it makes if need be, and returns the commit.
func (h *Hub) Add(id string, files map[string][]byte) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.repos[id] == nil {
		h.makeRepo(id, true)
	}
	return h.repos[id].change("main", func(next tree) {
		for name, data := range files {
			added := file{data: data}
			if goesToLFS(name, len(data)) {
				added.sha256 = fmt.Sprintf("%x", sha256.Sum256(data))
				h.large[added.sha256] = data
			}
			next[name] = added
		}
	})
}

func goesToLFS(name string, size int) bool {
	return size > 100_000 || size > 0 && slices.Contains([]string{".parquet", ".tar", ".zip"}, path.Ext(name))
}

func (h *Hub) makeRepo(id string, private bool) {
	h.repos[id] = &repo{private: private, branches: map[string]string{}, commits: map[string]tree{}, listings: map[string][]object{}}
	h.repos[id].change("main", func(tree) {})
}

func (r *repo) change(branch string, edit func(tree)) string {
	next := tree{}
	maps.Copy(next, r.commits[r.branches[branch]])
	edit(next)
	commit := fmt.Sprintf("%x", sha1.Sum([]byte(strconv.Itoa(len(r.commits)))))
	r.commits[commit], r.branches[branch] = next, commit
	return commit
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	if w.Header().Set("X-Error-Message", message); code != "" {
		w.Header().Set("X-Error-Code", code)
	}
	reply(w, status, object{"error": message})
}

func repoID(r *http.Request) string {
	return r.PathValue("owner") + "/" + strings.TrimSuffix(r.PathValue("name"), ".git")
}

// inRepo finds the repository and the commit, for those who may see them. One named gated is closed to all.
func (h *Hub) inRepo(handle func(http.ResponseWriter, *http.Request, *repo, string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		found, token, revision := h.repos[repoID(r)], bearer(r), r.PathValue("revision")
		switch {
		case token != "" && token != Token:
			refuse(w, http.StatusUnauthorized, "", "Invalid credentials in Authorization header")
		case r.PathValue("name") == "gated":
			refuse(w, http.StatusForbidden, "GatedRepo", "Access to this dataset is restricted")
		case token == "" && (found == nil || found.private || r.Method == http.MethodPost):
			refuse(w, http.StatusUnauthorized, "", "Invalid username or password.")
		case found == nil:
			refuse(w, http.StatusNotFound, "RepoNotFound", "Repository not found")
		case revision == "":
			handle(w, r, found, found.branches["main"])
		case found.branches[revision] != "":
			handle(w, r, found, found.branches[revision])
		case found.commits[revision] != nil:
			handle(w, r, found, revision)
		default:
			refuse(w, http.StatusNotFound, "RevisionNotFound", "Invalid rev id")
		}
	}
}

func (h *Hub) describe(w http.ResponseWriter, r *http.Request, found *repo, commit string) {
	siblings := []object{}
	for name := range found.commits[commit] {
		siblings = append(siblings, object{"rfilename": name})
	}
	reply(w, http.StatusOK, object{"id": repoID(r), "sha": commit, "private": found.private, "siblings": siblings})
}

// listing is sorted by path.
func (r *repo) listing(commit, folder string, recursive bool) []object {
	key := fmt.Sprint(commit, recursive, folder)
	if known, ok := r.listings[key]; ok {
		return known
	}
	entries := map[string]object{}
	for name, f := range r.commits[commit] {
		entry := object{"type": "file", "path": name, "size": len(f.data), "oid": f.oid()}
		if f.sha256 != "" {
			entry["lfs"] = object{"oid": f.sha256, "size": len(f.data), "pointerSize": 130}
		}
		for ; name != "." && strings.HasPrefix(name, folder); name = path.Dir(name) {
			if recursive || !strings.Contains(name[len(folder):], "/") {
				entries[name] = entry
			}
			entry = object{"type": "directory", "path": path.Dir(name), "size": 0, "oid": commit}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		r.listings[key] = append(r.listings[key], entries[name])
	}
	return r.listings[key]
}

func (h *Hub) list(w http.ResponseWriter, r *http.Request, found *repo, commit string) {
	folder, query := strings.TrimPrefix(r.PathValue("path")+"/", "/"), r.URL.Query()
	recursive, _ := strconv.ParseBool(query.Get("recursive"))
	entries := found.listing(commit, folder, recursive)
	if len(entries) == 0 && folder != "" {
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
		return
	}
	page := []object{}
	for _, entry := range entries {
		if name := entry["path"].(string); len(page) == int(h.Page.Load()) {
			query.Set("cursor", name)
			w.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, h.URL, r.URL.EscapedPath(), query.Encode()))
			break
		} else if name >= query.Get("cursor") {
			page = append(page, entry)
		}
	}
	reply(w, http.StatusOK, page)
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request, found *repo, commit string) {
	w.Header().Set("X-Repo-Commit", commit)
	f, ok := found.commits[commit][r.PathValue("path")]
	switch {
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
	case f.sha256 != "":
		h.Resolves.Add(1)
		w.Header().Set("X-Linked-Etag", `"`+f.sha256+`"`)
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(f.data)))
		link := h.Files.link("/" + f.sha256)
		if span := r.Header.Get("Range"); span != "" {
			link += "&range=" + url.QueryEscape(span)
		}
		http.Redirect(w, r, link, http.StatusFound)
	case !strings.HasPrefix(r.URL.Path, "/api/"):
		h.Resolves.Add(1)
		w.Header().Set("X-Linked-Etag", `"`+f.oid()+`"`)
		w.Header().Set("Location", "/api/resolve-cache/datasets/"+repoID(r)+"/"+commit+"/"+url.PathEscape(r.PathValue("path")))
		w.WriteHeader(http.StatusTemporaryRedirect)
	default:
		w.Header().Set("ETag", `"`+f.oid()+`"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.data))
	}
}
