package mount

import (
	"fmt"
	"path"
	"strings"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// lay builds the tree. An archive that is the whole source becomes the root, and is listed at once.
func (fs *fileSystem) lay(listing *source.Listing, archives bool) error {
	root := fs.tree.node(1)
	archives = archives || listing.Inside != ""
	if archives && len(listing.Objects) == 1 && !listing.Folder {
		object := listing.Objects[0]
		root.archive = &archive{blob: &blob{object: object, size: object.Size}, inside: listing.Inside}
		return fs.enter(root, nil)
	}
	leaves := make([]*node, len(listing.Objects))
	var compressed []*store.Object
	previous := new(blob)
	for i, object := range listing.Objects {
		b := &blob{object: object, size: object.Size}
		if extension := strings.ToLower(path.Ext(object.Name)); archives && (extension == ".tar" || extension == ".zip") {
			leaves[i] = &node{name: object.Name, folder: true, archive: &archive{blob: b, inside: listing.Inside}}
			continue
		}
		if archives && format.HasExtension(object.Name, ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst") {
			compressed = append(compressed, object)
		}
		leaves[i], b.plain = &node{name: object.Name, size: b.size, span: span{b, 0, b.size}}, true
		if b.size > 0 && !store.Whole(object.Store) {
			previous.next, previous = b, b
		}
	}
	if compressed != nil {
		fs.notify(fmt.Sprintf("compressed tars (%d, such as %s) stay files, as their members cannot be read in place: decompress them to see inside",
			len(compressed), compressed[0].URL()))
	}
	fs.grow(root, leaves, listing.Label)
	return nil
}

func (fs *fileSystem) grow(top *node, leaves []*node, label string) {
	if renamed, example := fs.tree.grow(top, leaves); renamed > 0 {
		fs.notify(fmt.Sprintf("%s has names that a folder cannot hold (%d), which appear changed, such as %q", label, renamed, example))
	}
}
