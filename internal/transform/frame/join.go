package frame

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"headrace/internal/table"
	"headrace/internal/transform/view"
)

type joinArguments struct {
	kinded
	outsideTable
	// On is a name, or a pair of the dataset's and the table's. Match is a form's name, or a folder's level.
	On         json.RawMessage `json:"on"`
	Match      any             `json:"match"`
	How        string          `json:"how"`
	Duplicates string          `json:"duplicates"`
}

// joining lines a table up with a view's samples, and reports what does not fit.
type joining struct {
	joinArguments
	frame  *Frame
	ours   *ref
	theirs keys
	added  *view.Table
}

func join(ctx context.Context, f *Frame, a joinArguments) (*Frame, error) {
	j := &joining{joinArguments: a, frame: f}
	ours, theirs, err := j.check(ctx)
	if err != nil {
		return nil, err
	}
	hash, err := j.load(ctx, theirs)
	if err != nil {
		return nil, err
	} else if j.ours, err = f.find(ctx, ours); err != nil {
		return nil, err
	}
	var next *Frame
	key := fmt.Sprintf("join %s %q %q %v %s %s", hash, ours, theirs, j.Match, j.How, j.Duplicates)
	if f.View.Counted() {
		next, err = j.ofCounted(ctx, key)
	} else {
		next, err = j.ofStream(ctx)
	}
	if err != nil {
		return nil, err
	}
	next.View.Joined += fmt.Sprintf("%s %q %q %q", key, namesIn(j.added.Schema.Fields()), j.Columns, j.Suffix)
	return next, nil
}

// check returns the names of the keys. A single name that only the table has is matched with the samples' names.
func (j *joining) check(ctx context.Context) (ours, theirs string, err error) {
	j.How, j.Duplicates = cmp.Or(j.How, "strict"), cmp.Or(j.Duplicates, "raise")
	level, isLevel := j.Match.(float64)
	switch name, _ := j.Match.(string); {
	case !slices.Contains([]string{"strict", "inner", "left"}, j.How):
		return "", "", misuse(`how is one of "strict", "inner", "left", not %q`, j.How)
	case !slices.Contains([]string{"raise", "first", "list"}, j.Duplicates):
		return "", "", misuse(`duplicates is one of "raise", "first", "list", not %q`, j.Duplicates)
	case j.Match != nil && !slices.Contains(fileForms, form(name)) && (!isLevel || level != float64(uint16(level))):
		return "", "", misuse("match is one of %q or a folder's level, not %v", fileForms, j.Match)
	}
	var pair []string
	if json.Unmarshal(j.On, &pair) == nil && len(pair) == 2 {
		return pair[0], pair[1], nil
	} else if json.Unmarshal(j.On, &theirs) != nil || theirs == "" {
		return "", "", misuse("on is a column's name, or a pair of the dataset's and the table's, not %s", cmp.Or(string(j.On), "missing"))
	}
	names, err := j.frame.Names(ctx)
	if _, lacks := j.frame.find(ctx, theirs); lacks != nil && theirs != table.ID && slices.Contains(names, table.Key) {
		return table.Key, theirs, err
	}
	return theirs, theirs, err
}

func (j *joining) failure(format string, arguments ...any) error {
	return fmt.Errorf("%s: join: %w", j.frame.label(), fmt.Errorf(format, arguments...))
}

func (j *joining) keysIn(p *part) (keys, error) {
	values, err := p.scalars(j.ours, "join")
	if err != nil {
		return keys{}, err
	}
	return keysOf(values, j.ours.text)
}

func (j *joining) matcherFor(ours keys) (*matcher, error) {
	level, isLevel := j.Match.(float64)
	var m *matcher
	switch name, isName := j.Match.(string); {
	case isLevel:
		m = newMatcher(j.theirs, levelForm(int(level), ours.hasText != j.theirs.hasText), "exact")
	case isName:
		m = newMatcher(j.theirs, form(name), form(name))
	default:
		m = guess(ours, j.theirs, j.ours.text == table.Key)
		if j.ours.text == table.Key {
			if err := m.refuseRival(ours, j.theirs); err != nil {
				return nil, j.failure("%w", err)
			}
		}
	}
	return m, nil
}

// owners notices a guess that gives different keys one row.
type owners []atomic.Pointer[string]

func (j *joining) newOwners(m *matcher) owners {
	if j.Match != nil || m.ours == "exact" {
		return nil
	}
	return make(owners, len(m.firsts)+1)
}

func (o owners) claim(m *matcher, row int64, key *string) error {
	if o == nil || row == 0 || o[row].CompareAndSwap(nil, key) || *o[row].Load() == *key {
		return nil
	}
	return fmt.Errorf("the keys match the table's only as %[1]s, and then different samples get one row, such as %[2]q, %[3]q: if that is meant, pass match=%[1]s",
		m.ours.argument(), *o[row].Load(), *key)
}

const (
	unmatchedRemedy = `Pass how="inner" to leave those samples out, or how="left" to give them nulls`
	duplicateRemedy = `Pass duplicates="first" to take the first row of each, or "list" to give each sample a list of all its values`
)

// repeated marks the first rows whose keys later rows have too, if that is an error.
func (j *joining) repeated(m *matcher) []bool {
	repeated := make([]bool, len(m.firsts)+1)
	for i, first := range m.firsts {
		if j.Duplicates == "raise" && first > 0 && first != int64(i+1) {
			repeated[first] = true
		}
	}
	return repeated
}

func (j *joining) noMatch(ours keys, remedy string) error {
	_, samples := ours.examples(func(int) bool { return true })
	_, rows := j.theirs.examples(func(int) bool { return true })
	return j.failure("no sample's key is in the table: samples have %s, and the table has %s. Name other columns with on=, or a form with match=%s",
		samples, cmp.Or(rows, "no rows"), remedy)
}

func (j *joining) ofCounted(ctx context.Context, key string) (*Frame, error) {
	next := j.frame
	r, err := next.remembered(ctx, key, func() (result, error) { return j.lineUp(ctx) })
	if err != nil {
		return nil, err
	}
	rows, err := r.Arrays[0].Whole()
	if err == nil && len(r.Arrays) > 1 {
		next, err = next.keep(r.Arrays[1])
	}
	if err == nil && j.Duplicates == "list" {
		err = j.makeLists(newMatcher(j.theirs, "exact", form(r.Note)))
	}
	if err != nil {
		return nil, err
	}
	joined, err := view.Join(next.View, j.added, rows, j.How == "left")
	next = next.Then(joined)
	next.changes = append(next.changes, change{added: j.added, rows: rows})
	return next, err
}

// lineUp gives each stored sample's row and, if some are left out, the mask of the others.
func (j *joining) lineUp(ctx context.Context) (r result, _ error) {
	d := j.frame.View
	l, err := j.pairAsRead(ctx)
	if errors.Is(err, errNeedsAllKeys) {
		l, err = j.pairAfterReading(ctx)
	}
	if err != nil {
		return r, err
	}
	m, matched := l.matcher, l.matched.count()
	if matched == 0 {
		return r, j.noMatch(l.strays, "")
	}
	var report []string
	if _, examples := l.strays.examples(func(int) bool { return true }); matched < d.Samples {
		report = append(report, fmt.Sprintf("%d of %d samples are unmatched in the table, such as %s", d.Samples-matched, d.Samples, examples))
	}
	if count, examples := j.theirs.examples(func(i int) bool { return !l.used[m.firsts[i]].Load() }); count > 0 {
		report = append(report, fmt.Sprintf("%d of the table's %d rows match no sample, such as %s", count, j.added.Len(), examples))
	}
	repeated := j.repeated(m)
	if matched < d.Samples && j.How == "strict" {
		return r, j.failure("%s. %s", strings.Join(report, "; "), unmatchedRemedy)
	} else if count, examples := j.theirs.examples(func(i int) bool { return l.used[i+1].Load() && repeated[i+1] }); count > 0 {
		return r, j.failure("the table has duplicate keys: %d are on several rows, such as %s. %s", count, examples, duplicateRemedy)
	} else if len(report) > 0 {
		r.Notices = []string{j.failure("%s", strings.Join(report, "; ")).Error()}
	}
	if r.Note, r.Arrays = string(m.theirs), []view.Array{l.rows.Array()}; matched < d.Samples && j.How == "inner" {
		r.Arrays = append(r.Arrays, l.matched.array())
	}
	return r, nil
}

// ofStream guesses the form from the first samples. What does not fit is an error where it is met.
func (j *joining) ofStream(ctx context.Context) (*Frame, error) {
	var first keys
	err := j.frame.glance(ctx, []*ref{j.ours}, func(p *part) error {
		own, err := j.keysIn(p)
		first = keys{append(first.texts, own.texts...), first.hasText || own.hasText}
		return err
	})
	if err != nil {
		return nil, err
	}
	m, err := j.matcherFor(first)
	if err != nil {
		return nil, err
	} else if j.Match == nil && len(first.texts) > 0 && m.fit(first, 1) == 0 {
		return nil, j.noMatch(first, `. Only the first samples were tried, as the data is not counted: if later ones fit, pass match="exact"`)
	}
	owners, repeated := j.newOwners(m), j.repeated(m)
	if j.Duplicates == "list" {
		err = j.makeLists(m)
	}
	judge := func(ours keys) (keep []bool, rows []int64, err error) {
		for i, key := range ours.texts {
			row := m.row(key)
			if err = owners.claim(m, row, &key); row == 0 && j.How == "strict" {
				_, example := ours.examples(func(other int) bool { return other == i })
				err = errors.New("the sample " + example + " is unmatched in the table. " + unmatchedRemedy)
			} else if repeated[row] {
				err = fmt.Errorf("the table has duplicate keys, such as %q. %s", key, duplicateRemedy)
			}
			if err != nil {
				return nil, nil, j.failure("%w", err)
			}
			keep, rows = append(keep, row > 0 || j.How == "left"), append(rows, row)
		}
		return keep, rows, nil
	}
	if err == nil {
		_, _, err = judge(first)
	}
	if err != nil {
		return nil, err
	}
	change := ""
	if j.How == "inner" {
		var sum uint64
		for key := range m.rows {
			sum += ofText(key).hash(0)
		}
		change = fmt.Sprintf("inner %q %q %d", j.ours.text, m.ours, sum)
	}
	return j.frame.streamed(change, &stage{refs: []*ref{j.ours}, added: j.added, judge: func(p *part) ([]bool, []int64, error) {
		ours, err := j.keysIn(p)
		if err != nil {
			return nil, nil, err
		}
		return judge(ours)
	}})
}
