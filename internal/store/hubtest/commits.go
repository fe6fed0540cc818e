package hubtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const hubPart = 5 << 20

func parsed(w http.ResponseWriter, r *http.Request, into any) bool {
	err := json.NewDecoder(r.Body).Decode(into)
	if err != nil {
		refuse(w, http.StatusBadRequest, "", err.Error())
	}
	return err == nil
}

func (h *Hub) create(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Organization, Name, Type, Visibility string
		Private                              bool
	}
	if !parsed(w, r, &asked) {
		return
	}
	switch id := asked.Organization + "/" + asked.Name; {
	case bearer(r) != Token:
		refuse(w, http.StatusUnauthorized, "", "Invalid username or password.")
	case asked.Type != "dataset":
		refuse(w, http.StatusBadRequest, "", "This server has only datasets")
	case h.repos[id] != nil:
		reply(w, http.StatusConflict, object{"error": "You already created this dataset repo", "url": h.URL + "/datasets/" + id})
	default:
		h.makeRepo(id, asked.Private || asked.Visibility == "private")
		reply(w, http.StatusOK, object{"url": h.URL + "/datasets/" + id})
	}
}

func (h *Hub) branch(w http.ResponseWriter, r *http.Request, found *repo, commit string) {
	if found.branches[r.PathValue("branch")] != "" {
		refuse(w, http.StatusConflict, "", "Reference already exists")
		return
	}
	found.branches[r.PathValue("branch")] = commit
}

func (h *Hub) preupload(w http.ResponseWriter, r *http.Request, _ *repo, _ string) {
	var asked struct {
		Files []struct {
			Path   string
			Size   int
			Sample []byte
		}
	}
	if !parsed(w, r, &asked) {
		return
	}
	var files []object
	for _, f := range asked.Files {
		mode := map[bool]string{true: "lfs", false: "regular"}[goesToLFS(f.Path, f.Size)]
		files = append(files, object{"path": f.Path, "uploadMode": mode, "shouldIgnore": false})
	}
	reply(w, http.StatusOK, object{"files": files})
}

type pointer struct {
	OID  string
	Size int
}

func (h *Hub) batch(w http.ResponseWriter, r *http.Request, _ *repo, _ string) {
	var asked struct {
		Operation string
		Objects   []pointer
	}
	if !parsed(w, r, &asked) {
		return
	}
	var objects []object
	for _, o := range asked.Objects {
		answer, upload := object{"oid": o.OID, "size": o.Size}, object{"href": h.Files.link("/" + o.OID)}
		if o.Size > hubPart {
			header := object{"chunk_size": strconv.Itoa(hubPart)}
			for n := 1; (n-1)*hubPart < o.Size; n++ {
				header[fmt.Sprintf("%05d", n)] = h.Files.link("/"+o.OID) + "&partNumber=" + strconv.Itoa(n)
			}
			upload = object{"href": h.URL + "/api/complete_multipart?signature=SECRET", "header": header}
		}
		if asked.Operation == "download" {
			answer["actions"] = object{"download": object{"href": h.Files.link("/" + o.OID)}}
		} else if h.large[o.OID] == nil {
			answer["actions"] = object{"upload": upload, "verify": object{"href": h.URL + "/datasets/" + repoID(r) + ".git/info/lfs/objects/verify"}}
		}
		objects = append(objects, answer)
	}
	reply(w, http.StatusOK, object{"objects": objects})
}

// transfer is the file server's side: it gives and takes LFS content.
func (h *Hub) transfer(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	oid, sum := r.URL.Path[1:], fmt.Sprintf("%x", sha256.Sum256(data))
	h.mu.Lock()
	content := h.large[oid]
	if r.Method == http.MethodPut && r.URL.Query().Has("partNumber") {
		h.parts[`"`+sum+`"`] = data
	} else if r.Method == http.MethodPut {
		h.large[sum] = data
	}
	h.mu.Unlock()
	if r.Method == http.MethodPut {
		w.Header().Set("ETag", `"`+sum+`"`)
		return
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func (h *Hub) completeParts(w http.ResponseWriter, r *http.Request) {
	var asked struct{ Parts []struct{ ETag string } }
	if parsed(w, r, &asked) {
		var data []byte
		for _, part := range asked.Parts {
			data = append(data, h.parts[part.ETag]...)
		}
		h.large[fmt.Sprintf("%x", sha256.Sum256(data))] = data
	}
}

func (h *Hub) verify(w http.ResponseWriter, r *http.Request, _ *repo, _ string) {
	var asked pointer
	if parsed(w, r, &asked) && len(h.large[asked.OID]) != asked.Size {
		refuse(w, http.StatusNotFound, "", "The content was not uploaded")
	}
}

func (h *Hub) commit(w http.ResponseWriter, r *http.Request, found *repo, head string) {
	if h.CommitsUsedUp.Load() {
		refuse(w, http.StatusTooManyRequests, "", "You have exceeded the rate limit for repository commits (128 per hour). You can retry this action in 12 minutes.")
		return
	}
	added, deleted := tree{}, []string{}
	for lines := json.NewDecoder(r.Body); lines.More(); {
		var line struct {
			Key   string
			Value struct {
				Path, OID string
				Content   []byte
			}
		}
		err := lines.Decode(&line)
		_, exists := found.commits[head][line.Value.Path]
		switch value := line.Value; {
		case err == nil && line.Key == "header":
		case err == nil && line.Key == "file" && !goesToLFS(value.Path, len(value.Content)):
			added[value.Path] = file{data: value.Content}
		case line.Key == "lfsFile" && h.large[value.OID] != nil:
			added[value.Path] = file{data: h.large[value.OID], sha256: value.OID}
		case line.Key == "deletedFile" && exists:
			deleted = append(deleted, value.Path)
		case line.Key == "deletedFile":
			refuse(w, http.StatusNotFound, "EntryNotFound", "A file with this name doesn't exist")
			return
		default:
			refuse(w, http.StatusBadRequest, "", "A line of the commit is invalid")
			return
		}
	}
	h.Commits.Add(1)
	commit := found.change(r.PathValue("revision"), func(next tree) {
		for _, name := range deleted {
			delete(next, name)
		}
		for name, f := range added {
			next[name] = f
		}
	})
	reply(w, http.StatusOK, object{"commitOid": commit, "commitUrl": h.URL + "/datasets/" + repoID(r) + "/commit/" + commit})
}
