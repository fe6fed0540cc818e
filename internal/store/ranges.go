package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// RangePager is a Pager whose recursive listing can begin anywhere.
type RangePager interface {
	// PageAfter is Page for the keys that sort after one.
	PageAfter(ctx context.Context, prefix, after, token string) ([]Info, string, error)
}

// RangeLister is a Store that can list a large folder in several ranges at once.
type RangeLister interface {
	// ListRanges is ListInRanges. After ErrUnsupported, a plain listing may still work.
	ListRanges(ctx context.Context, prefix string, keep func(key string) bool) ([]Info, error)
}

// A range is cut again after so many pages, which makes the parts long beside the page that each reads past its end.
const pagesBeforeCut, pagesAtOnce = 4, 16

// ListInRanges returns what keep, which is called concurrently, accepts. Each range reads on to the key with which the
// next one must begin, so a server that sorts in another way gives ErrUnsupported, and never a wrong listing.
func ListInRanges(ctx context.Context, pager RangePager, prefix string, keep func(key string) bool) ([]Info, error) {
	l := rangeListing{pager, prefix, keep, make(chan struct{}, pagesAtOnce)}
	all, err := l.list(ctx, "", "")
	return all.kept, err
}

type rangeListing struct {
	RangePager
	prefix string
	keep   func(key string) bool
	pages  chan struct{}
}

// keyRange has the first key that the server gave for it, and the first past its end. Both are empty where it has no more.
type keyRange struct {
	kept          []Info
	first, beyond string
}

// list takes the keys in (after, end]. An empty end is none.
func (l rangeListing) list(ctx context.Context, after, end string) (own keyRange, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	var later []*keyRange
	cutOff := func(from, to string) {
		part := new(keyRange)
		later = append(later, part)
		group.Go(func() (err error) {
			if *part, err = l.list(ctx, from, to); err != nil && ctx.Err() == nil {
				err = errors.Join(ErrUnsupported, err) // the server may refuse to begin there
			}
			return err
		})
	}
	group.Go(func() error {
		var since string
		for token, pages := "", 0; ; pages++ {
			l.pages <- struct{}{}
			page, next, err := l.PageAfter(ctx, l.prefix, after, token)
			<-l.pages
			if err != nil {
				return err
			}
			for _, info := range page {
				if own.first == "" {
					own.first = info.Key
				}
				if info.Key <= after && after != "" {
					return ErrUnsupported
				} else if end != "" && info.Key > end {
					own.beyond = info.Key
					return nil
				} else if l.keep(info.Key) {
					own.kept = append(own.kept, info)
				}
			}
			if token = next; token == "" {
				return nil
			} else if len(page) == 0 || pages%pagesBeforeCut != 0 {
				continue
			}
			last := page[len(page)-1].Key
			for _, cut := range slices.Backward(cutsAfter(since, last, len(l.prefix))) {
				if end == "" || cut < end {
					cutOff(cut, end)
					end = cut
				}
			}
			since = last
		}
	})
	if err := group.Wait(); err != nil {
		return keyRange{}, err
	}
	for _, part := range slices.Backward(later) {
		if part.first != own.beyond {
			return keyRange{}, ErrUnsupported
		}
		own.kept, own.beyond = append(own.kept, part.kept...), part.beyond
	}
	return own, nil
}

// cutsAfter guesses where ranges begin that are no shorter than a run of keys. The last digit or letter that all of the
// run share is counted up, or else the first after the prefix.
func cutsAfter(first, last string, prefix int) (cuts []string) {
	if first == "" {
		return nil
	}
	shared := prefix
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	for at := min(max(prefix, shared-1), len(last)-1); at >= prefix && cuts == nil; at-- {
		for _, signs := range []string{"0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"} {
			_, following, _ := strings.Cut(signs, last[at:at+1])
			for _, sign := range following {
				cuts = append(cuts, last[:at]+string(sign))
			}
		}
	}
	return cuts
}
