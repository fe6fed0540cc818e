package retry

import (
	"context"

	"headrace/internal/store"
)

func (s *retrying) List(ctx context.Context, prefix string, recursive bool, visit func(store.Info) error) error {
	if pager, ok := s.inner.(store.Pager); ok {
		return store.ListPages(ctx, retryingPager{s, pager}, prefix, recursive, visit)
	}
	return s.relist(ctx, prefix, visit, func(visit func(store.Info) error) error {
		return s.inner.List(ctx, prefix, recursive, visit)
	})
}

func (s *retrying) Walk(ctx context.Context, prefix string, keep func(string, bool) bool, visit func(store.Info) error) error {
	if walker, ok := s.inner.(store.Walker); ok {
		return s.relist(ctx, prefix, visit, func(visit func(store.Info) error) error {
			return walker.Walk(ctx, prefix, keep, visit)
		})
	}
	return s.List(ctx, prefix, true, func(info store.Info) error {
		if !keep(info.Key, false) {
			return nil
		}
		return visit(info)
	})
}

// ListRanges implements store.RangeLister.
func (s *retrying) ListRanges(ctx context.Context, prefix string, keep func(string) bool) ([]store.Info, error) {
	if pager, ok := s.inner.(store.RangePager); ok {
		return store.ListInRanges(ctx, retryingRanges{s, pager}, prefix, keep)
	}
	return nil, store.ErrUnsupported
}

type retryingRanges struct {
	store *retrying
	inner store.RangePager
}

func (p retryingRanges) PageAfter(ctx context.Context, prefix, after, token string) (page []store.Info, next string, err error) {
	err = p.store.do(ctx, prefix, p.store.policy.Stall/2, func(ctx context.Context) error {
		page, next, err = p.inner.PageAfter(ctx, prefix, after, token)
		return err
	})
	return page, next, err
}

// Folders names those directly below a prefix, if the store is a store.FolderPager.
func (s *retrying) Folders(ctx context.Context, prefix string) (names []string, err error) {
	pager, ok := s.inner.(store.FolderPager)
	if !ok {
		return nil, store.ErrUnsupported
	}
	for token, more := "", true; more && err == nil; more = token != "" {
		err = s.do(ctx, prefix, s.policy.Stall/2, func(ctx context.Context) error {
			page, next, err := pager.FolderPage(ctx, prefix, token)
			if err == nil {
				names, token = append(names, page...), next
			}
			return err
		})
	}
	return names, err
}

type retryingPager struct {
	store *retrying
	inner store.Pager
}

func (p retryingPager) Page(ctx context.Context, prefix string, recursive bool, token string) (page []store.Info, next string, err error) {
	// A page takes a server longer than a read does.
	err = p.store.do(ctx, prefix, p.store.policy.Stall/2, func(ctx context.Context) error {
		page, next, err = p.inner.Page(ctx, prefix, recursive, token)
		return err
	})
	return page, next, err
}

// relist starts a broken listing again, and passes over what was visited.
func (s *retrying) relist(ctx context.Context, prefix string, visit func(store.Info) error, list func(func(store.Info) error) error) error {
	t := tries{store: s, ctx: ctx, key: prefix}
	visited := map[string]bool{}
	for {
		if err := t.begin(); err != nil {
			return err
		}
		var fresh []string
		var visitErr error
		err := list(func(info store.Info) error {
			if !visited[info.Key] {
				fresh = append(fresh, info.Key)
				visitErr = visit(info)
			}
			return visitErr
		})
		if err == nil || len(fresh) > 0 {
			s.answered.Store(true)
			t.progressed()
		}
		if err == nil || visitErr != nil {
			return err
		}
		for _, key := range fresh {
			visited[key] = true
		}
		if err = t.failed(err, false, noOffset); err != nil {
			return err
		}
	}
}
