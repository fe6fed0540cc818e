package pack

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/manifest"
	"headrace/internal/store"
)

// checkApart refuses a destination that would replace the source, or become part of it.
func (j *Job) checkApart(d *dataset.Dataset) error {
	to := j.destination
	for _, spell := range []func(store.Store, string) string{store.Store.URL, oneSpelling} {
		folder := spell(to.Store, to.Prefix)
		if homes := d.Source.Homes(); len(homes) > 0 && homes[0].Selection == "" && d.Format != "lance" &&
			strings.HasPrefix(folder, spell(homes[0].Folder.Store, homes[0].Folder.Prefix)) {
			return fmt.Errorf("the destination %s lies inside the source, so the shards would become samples: name a folder outside it", to.URL(""))
		}
		for _, shard := range d.Shards {
			for _, object := range shard.Objects() {
				// Loose files come in millions, so only those with a shard's name are looked up.
				if object == nil || object != shard.Object && !manifest.IsShard(path.Base(object.Key)) {
					continue
				}
				if name, inside := strings.CutPrefix(spell(object.Store, object.Key), folder); inside && isOurs(name) {
					return fmt.Errorf("%s is both read and written: name another destination", object.URL())
				}
			}
		}
	}
	return nil
}

var schemeAndAccount = regexp.MustCompile(`^\w+://([^/@]*)[^/]*`)

// oneSpelling is the same for a path and a link to it, and for az://box and abfss://box@account.
func oneSpelling(in store.Store, key string) string {
	url := in.URL(key)
	if hosted, ok := store.As[store.Hosted](in); ok {
		return hosted.Endpoint() + "/" + schemeAndAccount.ReplaceAllString(url, "$1")
	}
	for end := len(url); filepath.IsAbs(url) && end > 0; end = strings.LastIndexByte(url[:end], '/') {
		if url[end-1] == '/' {
			continue
		}
		if resolved, err := filepath.EvalSymlinks(url[:end]); err == nil {
			return strings.TrimSuffix(resolved, "/") + url[end:]
		}
	}
	return url
}
