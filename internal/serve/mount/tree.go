package mount

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"headrace/internal/format/zip"
)

// longestName leaves room for a suffix in the 1,024 bytes that FUSE takes.
const longestName = 1000

// node is a file or a folder. It never changes once the kernel knows of it, except that an archive gets its children.
type node struct {
	name   string
	id     uint64
	parent *node

	folder bool
	// children are sorted by name.
	children []*node
	archive  *archive

	size   int64
	span   span
	zipped *zip.File
}

func (n *node) child(name string) *node {
	i, found := slices.BinarySearchFunc(n.children, name, func(c *node, name string) int { return strings.Compare(c.name, name) })
	if !found {
		return nil
	}
	return n.children[i]
}

// tree numbers the nodes from 1, which is the root. A number is never used again.
type tree struct {
	mutex sync.RWMutex
	nodes []*node
}

func newTree() *tree {
	root := &node{id: 1, folder: true}
	root.parent = root
	return &tree{nodes: []*node{root}}
}

func (t *tree) node(id uint64) *node {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	return t.nodes[id-1]
}

// grow puts leaves, whose names are still paths, below an empty folder. It returns how many names it had to change,
// and one of the new ones.
func (t *tree) grow(top *node, leaves []*node) (renamed int, example string) {
	type place struct {
		parent *node
		name   string
	}
	folders := map[place]*node{{}: top}
	added := make([]*node, 0, len(leaves))
	attach := func(parent, n *node, segment string) {
		if n.name, n.parent = nameOf(segment), parent; n.name != segment {
			renamed, example = renamed+1, n.name
		}
		parent.children, added = append(parent.children, n), append(added, n)
	}
	for _, leaf := range leaves {
		parent := top
		segment, rest, deeper := strings.Cut(leaf.name, "/")
		for ; deeper; segment, rest, deeper = strings.Cut(rest, "/") {
			at := place{parent, segment}
			if folders[at] == nil {
				folders[at] = &node{folder: true}
				attach(parent, folders[at], segment)
			}
			parent = folders[at]
		}
		attach(parent, leaf, segment)
	}
	for _, folder := range folders {
		for _, n := range folder.arrange() {
			renamed, example = renamed+1, n.name
		}
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, n := range added {
		t.nodes = append(t.nodes, n)
		n.id = uint64(len(t.nodes))
	}
	return renamed, example
}

// nameOf turns a segment of a key into a name that a folder can hold.
func nameOf(segment string) string {
	switch segment {
	case "":
		return "%2F"
	case ".", "..":
		return strings.Repeat("%2E", len(segment))
	}
	name := strings.ReplaceAll(segment, "\x00", "%00")
	if len(name) > longestName {
		return strings.ToValidUTF8(name[:longestName], "")
	}
	return name
}

// arrange sorts the children, and returns those that it renamed because a name was taken. A folder keeps its name.
func (n *node) arrange() (renamed []*node) {
	rank := func(c *node) int {
		if c.folder && c.archive == nil {
			return 0
		}
		return 1
	}
	order := func(a, b *node) int { return cmp.Or(strings.Compare(a.name, b.name), rank(a)-rank(b)) }
	slices.SortStableFunc(n.children, order)
	var names []string
	suffix := 0
	for i := 1; i < len(n.children); i++ {
		c := n.children[i]
		if c.name != n.children[i-1].name {
			suffix = 0
			continue
		}
		name := c.name
		for n.child(name) != nil {
			suffix++
			name = fmt.Sprintf("%s~%d", c.name, suffix)
		}
		renamed, names = append(renamed, c), append(names, name)
	}
	for i, c := range renamed {
		c.name = names[i]
	}
	if renamed != nil {
		slices.SortFunc(n.children, order)
	}
	return renamed
}
