package sidecar

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Shards tells a format's shards from the indexes, lists and notes around them.
type Shards struct {
	// Named matches the lower-case names that announce the format.
	Named *regexp.Regexp
	// Starts reports whether an object's first bytes are of the format.
	Starts func(head []byte) bool
}

var (
	companions = []string{".idx", ".index", ".tfindex", ".lst", ".json", ".txt", ".pbtxt", ".yaml", ".yml", ".py", ".md"}
	digits     = regexp.MustCompile(`\d+`)
)

func (s Shards) candidates(listing *source.Listing) []*store.Object {
	data := format.Data(listing)
	if len(data) == 1 {
		return data
	}
	return slices.DeleteFunc(data, func(o *store.Object) bool { return format.HasExtension(o.Name, companions...) })
}

func (s Shards) named(object *store.Object) bool {
	return s.Named.MatchString(strings.ToLower(object.Name))
}

// Detect looks at the first object that is named for the format or, if none is, at the largest.
func (s Shards) Detect(ctx context.Context, listing *source.Listing) (bool, error) {
	var witness *store.Object
	for _, object := range s.candidates(listing) {
		if object.Size > 0 && s.named(object) {
			witness = object
			break
		}
		if witness == nil || object.Size > witness.Size {
			witness = object
		}
	}
	if witness == nil {
		return false, nil
	}
	head, err := listing.Head(ctx, witness)
	return err == nil && s.Starts(head), err
}

// Choose returns the shards of the split that was asked for.
func (s Shards) Choose(ctx context.Context, listing *source.Listing, options format.Options) ([]*format.Shard, error) {
	objects, err := s.pick(ctx, listing)
	if err != nil {
		return nil, err
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s has no files of records", listing.Label)
	}
	if objects, err = format.ChooseFiles(listing, objects, options); err != nil {
		return nil, err
	}
	return format.ShardsOf(objects, false), nil
}

// pick keeps the objects that are named for the format. Of the rest, one of each family of names speaks for all.
func (s Shards) pick(ctx context.Context, listing *source.Listing) ([]*store.Object, error) {
	all := s.candidates(listing)
	foreign := map[string]*bool{}
	group, ctx := errgroup.WithContext(ctx)
	for _, object := range all {
		if s.named(object) || object.Size == 0 || len(foreign) == lookups || foreign[family(object)] != nil {
			continue
		}
		verdict := new(bool)
		foreign[family(object)] = verdict
		group.Go(func() error {
			head, err := listing.Head(ctx, object)
			*verdict = !s.Starts(head) && format.LeadingZeros(head) < len(head)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	picked := slices.DeleteFunc(slices.Clone(all), func(object *store.Object) bool {
		if s.named(object) {
			return false
		}
		verdict := foreign[family(object)]
		return verdict != nil && *verdict
	})
	if len(picked) == 0 {
		return all, nil // reading them names what is wrong
	}
	return picked, nil
}

func family(object *store.Object) string {
	name := path.Ext(object.Name)
	if name == "" {
		name = path.Base(object.Name)
	}
	return digits.ReplaceAllString(name, "")
}
