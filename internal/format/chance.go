package format

import (
	"slices"
	"strings"

	"headrace/internal/store"
)

// evidence is what tells splits from words that are accidents, such as a class "train" or a picture test_tube.jpg.
type evidence struct {
	// marked are the files that a rule put in a split, and others those of the same kind that it did not.
	marked, others tally
}

type tally struct {
	// marks has each once.
	marks []Mark
	seen  map[Mark]bool
	first *store.Object
	count int
	size  int64
	// media counts pictures and the like, rows tables and shards, and direct the files that lie in a mark's own folder.
	media, rows, direct int
}

func (t *tally) add(mark Mark, file *store.Object) {
	if t.first == nil {
		t.first, t.seen = file, map[Mark]bool{}
	}
	if !t.seen[mark] {
		t.marks, t.seen[mark] = append(t.marks, mark), true
	}
	t.count, t.size = t.count+1, t.size+file.Size
	if MediaKind(file.Name) != "" {
		t.media++
	} else if HoldsRows(file.Name) {
		t.rows++
	}
	if mark.Folder && !strings.Contains(file.Name[len(mark.Above)+len(mark.Spelling)+1:], "/") {
		t.direct++
	}
}

func (e *evidence) isChance(splits int, outside []*store.Object) bool {
	marked, others := &e.marked, &e.others
	first := marked.marks[0]
	if marked.media > 0 && !first.Folder {
		// Only pictures that are all numbered within their splits, as train_001.jpg and test_001.jpg are.
		return others.count > 0 || splits < 2 || 2*splits > len(marked.marks)
	}
	if splits == 1 && isOverruled(marked, outside) {
		return true
	}
	if others.count == 0 || slices.ContainsFunc(others.marks, func(m Mark) bool { return NamesOtherSplit(m.Spelling) }) {
		return false
	}
	if key, _, partition := strings.Cut(first.Spelling, "="); partition && splits == 1 && key != "split" {
		return true
	}
	if marked.rows > 0 || marked.media > 0 && marked.direct == 0 { // shards, or folders of classes
		return splits == 1 && len(Group(others.marks, nil)) > 2
	}
	return splits == 1 || others.count > marked.count
}

// isOverruled reports whether the data is what lies outside a lone split, as with train.csv beside images/.
func isOverruled(marked *tally, outside []*store.Object) bool {
	var size int64
	for _, file := range outside {
		if IsMetadata(file.Name) || IsScript(file.Name) || marked.media > 0 && MayAnnotate(file.Name) {
			continue
		}
		if size += file.Size; HoldsRows(file.Name) && !isAnswerTemplate(file.Name) || MediaKind(file.Name) != "" {
			return true
		}
	}
	return size > marked.size
}

// NamesOtherSplit recognises the splits that have no usual name, and are seldom classes.
func NamesOtherSplit(part string) bool {
	return hasWord(part, []string{"holdout", "heldout", "unlabeled", "unlabelled", "unsup", "unsupervised"})
}
