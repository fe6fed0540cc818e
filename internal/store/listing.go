package store

import "context"

// Pager is a Store that lists in pages, so that a failure costs one page.
type Pager interface {
	// Page returns the page of List that token names, and the next one's token. The first token and
	// the one after the last page are empty.
	Page(ctx context.Context, prefix string, recursive bool, token string) ([]Info, string, error)
}

// FolderPager is a Store that can name folders without listing their files.
type FolderPager interface {
	// FolderPage is Page for the names of the folders directly below a prefix that ends in a slash.
	FolderPage(ctx context.Context, prefix, token string) ([]string, string, error)
}

// Walker is a Store that can leave whole folders out of a listing.
type Walker interface {
	// Walk is a recursive List of what keep accepts. Keep may be called concurrently.
	Walk(ctx context.Context, prefix string, keep func(key string, folder bool) bool, visit func(Info) error) error
}

// ListPages is List for a Pager.
func ListPages(ctx context.Context, pager Pager, prefix string, recursive bool, visit func(Info) error) error {
	for token := ""; ; {
		page, next, err := pager.Page(ctx, prefix, recursive, token)
		if err != nil {
			return err
		}
		for _, info := range page {
			if err := visit(info); err != nil {
				return err
			}
		}
		if token = next; token == "" {
			return nil
		}
	}
}
