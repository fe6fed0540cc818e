package frame

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"headrace/internal/table"
	"headrace/internal/transform/metadata"
	"headrace/internal/transform/view"
)

// pairing collects the rows that a join finds for counted samples.
type pairing struct {
	matcher *matcher
	// rows are by id, matched by position and used by row.
	rows    *view.Numbers
	matched mask
	used    []atomic.Bool

	mutex sync.Mutex
	// strays are the first keys without a row, and strayAt their positions.
	strays  keys
	strayAt []int64
}

func (j *joining) newPairing(m *matcher) *pairing {
	d := j.frame.View
	return &pairing{matcher: m, rows: view.NewNumbers(d.Stored(), j.added.Len()), matched: newMask(d.Samples), used: make([]atomic.Bool, j.added.Len()+1)}
}

// add overwrites rows. Several goroutines may call it at once.
func (l *pairing) add(positions, ids, rows []int64, hasText bool, key func(i int) string) {
	l.rows.SetAll(ids, rows)
	for i, row := range rows {
		if rows[i] = min(row, 1); row > 0 && !l.used[row].Load() {
			l.used[row].Store(true)
		}
	}
	l.matched.set(positions, rows, 0)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.strays.hasText = l.strays.hasText || hasText
	for i, found := range rows {
		if found == 0 && (len(l.strayAt) < mostExamples || positions[i] < l.strayAt[mostExamples-1]) {
			at, _ := slices.BinarySearch(l.strayAt, positions[i])
			kept := min(len(l.strayAt)+1, mostExamples)
			l.strayAt = slices.Insert(l.strayAt, at, positions[i])[:kept]
			l.strays.texts = slices.Insert(l.strays.texts, at, strings.Clone(key(i)))[:kept]
		}
	}
}

var errNeedsAllKeys = errors.New("the form of the keys depends on all of them")

// pairAsRead keeps no keys. It serves where their form is named, or need not be guessed as both sides have one type.
func (j *joining) pairAsRead(ctx context.Context) (*pairing, error) {
	name, isNamed := j.Match.(string)
	if !isNamed && (j.Match != nil || j.ours.text == table.Key) {
		return nil, errNeedsAllKeys
	}
	shape := form(cmp.Or(name, "exact"))
	m := newMatcher(j.theirs, shape, shape)
	byNumber := sync.OnceValue(func() map[int64]int64 {
		rows := make(map[int64]int64, len(m.rows))
		for key, row := range m.rows {
			if number, err := strconv.ParseInt(key, 10, 64); err == nil && strconv.FormatInt(number, 10) == key {
				rows[number] = row
			}
		}
		return rows
	})
	l := j.newPairing(m)
	return l, j.frame.each(ctx, []*ref{j.ours}, metadata.Query{}, func(p *part) error {
		v, err := p.at(j.ours)
		if err != nil {
			return err
		}
		rows := p.room.Ints(p.rows)
		var key func(i int) string
		ints, areInts := v.integers(p.room)
		texts, hasText := v.texts()
		switch {
		case areInts:
			key = func(i int) string { return strconv.FormatInt(ints[i], 10) }
		case hasText:
			key = texts.Value
		default:
			own, err := j.keysIn(p)
			if err != nil {
				return err
			}
			key, hasText = func(i int) string { return own.texts[i] }, own.hasText
		}
		for i := 0; !isNamed && hasText != j.theirs.hasText && i < p.rows; i++ {
			if key(i) != noKey {
				return errNeedsAllKeys
			}
		}
		if areInts && shape == "exact" {
			rowOf := byNumber()
			for i, number := range ints {
				rows[i] = rowOf[number]
			}
		} else {
			for i := range rows {
				rows[i] = m.row(key(i))
			}
		}
		l.add(p.positions, p.ids, rows, hasText, key)
		return nil
	})
}

func (j *joining) pairAfterReading(ctx context.Context) (*pairing, error) {
	d := j.frame.View
	ours := keys{texts: make([]string, d.Samples)}
	var mutex sync.Mutex
	err := j.frame.each(ctx, []*ref{j.ours}, metadata.Query{}, func(p *part) error {
		own, err := j.keysIn(p)
		mutex.Lock()
		defer mutex.Unlock()
		ours.hasText = ours.hasText || own.hasText
		for i, key := range own.texts {
			ours.texts[p.positions[i]] = key
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	m, err := j.matcherFor(ours)
	if err != nil {
		return nil, err
	}
	l, owners := j.newPairing(m), j.newOwners(m)
	view.Sweep(d.Samples, 1, func(_ int, positions, rows []int64) {
		ids, texts := slices.Clone(positions), ours.texts[positions[0]:]
		view.Lookup(d, ids)
		for i := range rows {
			rows[i] = m.row(texts[i])
			err = cmp.Or(err, owners.claim(m, rows[i], &texts[i]))
		}
		l.add(positions, ids, rows, ours.hasText, func(i int) string { return texts[i] })
	})
	if err != nil {
		return nil, j.failure("%w", err)
	}
	return l, nil
}
