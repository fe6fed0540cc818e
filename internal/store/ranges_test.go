package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// pagedKeys lists ten keys a page, in its own order.
type pagedKeys struct {
	keys           []string
	compare        func(a, b string) int
	pages, skipped atomic.Int64
}

func (p *pagedKeys) PageAfter(_ context.Context, _, after, token string) (page []Info, next string, _ error) {
	p.pages.Add(1)
	from, err := strconv.Atoi(token)
	if err != nil && after != "" {
		p.skipped.Add(1)
		from, _ = slices.BinarySearchFunc(p.keys, after+"\x00", p.compare)
	}
	for _, key := range p.keys[from:min(from+10, len(p.keys))] {
		page = append(page, Info{Key: key})
	}
	if from+10 < len(p.keys) {
		next = strconv.Itoa(from + 10)
	}
	return page, next, nil
}

func TestRangesGiveTheWholeListingOrNone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	orders := map[string]func(a, b string) int{
		"bytes":       strings.Compare,
		"any case":    func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) },
		"short first": func(a, b string) int { return strings.Compare(fmt.Sprintf("%20s", a), fmt.Sprintf("%20s", b)) },
	}
	for _, name := range []func(i int) string{
		func(i int) string { return fmt.Sprintf("p/image/c.%d.0", i) },
		func(i int) string { return fmt.Sprintf("p/%d", i) },
		func(i int) string { return fmt.Sprintf("p/%08x", random.Uint32()) },
		func(i int) string { return fmt.Sprintf("p/%c%c/%04d", []rune("aZé_7")[i%5], 'A'+i%3, i) },
	} {
		for order, compare := range orders {
			pager := &pagedKeys{compare: compare}
			for i := range 5000 {
				pager.keys = append(pager.keys, name(i))
			}
			slices.SortFunc(pager.keys, compare)
			infos, err := ListInRanges(t.Context(), pager, "p/", func(string) bool { return true })
			if order != "bytes" && errors.Is(err, ErrUnsupported) {
				continue
			} else if err != nil || !slices.EqualFunc(infos, pager.keys, func(info Info, key string) bool { return info.Key == key }) {
				t.Errorf("keys like %s by %s: %d of them, and %v", name(1), order, len(infos), err)
			} else if order == "bytes" && (pager.skipped.Load() < 8 || pager.pages.Load() > 750) {
				t.Errorf("keys like %s: %d ranges took %d pages for 500", name(1), pager.skipped.Load(), pager.pages.Load())
			}
		}
	}
}
