package zip

import (
	"context"
	"fmt"
	"path"
	"slices"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// shareClasses takes in the classes of the other splits: folders beside the one after "::", and train.zip beside val.zip.
func (r *reader) shareClasses(ctx context.Context, listing *source.Listing, first *archive) error {
	if !r.rule.MayHaveClasses() || len(first.names) == 0 {
		return nil
	}
	if listing.Inside != "" {
		err := r.rule.ShareWithin(first.names[0], func() ([]string, error) { return memberNames(ctx, first.object) })
		if err != nil {
			return err
		}
	}
	var others [][]string
	for _, name := range format.OtherSplits(first.object.Name) {
		object := listing.Find(name)
		var err error
		if object == nil && listing.Sibling != nil {
			object, err = listing.Sibling(ctx, name)
		}
		var names []string
		if object != nil {
			names, err = memberNames(ctx, object)
		}
		if err != nil {
			return fmt.Errorf("the other splits number the classes of %s too: %w", first.object.URL(), err)
		}
		others = append(others, r.rule.ClassesIn(names))
	}
	r.rule.Share(others, false)
	return nil
}

func memberNames(ctx context.Context, object *store.Object) (names []string, err error) {
	entries, err := readDirectory(ctx, object)
	for _, e := range entries {
		if e.regular && !format.IsClutter(e.name) {
			names = append(names, e.name)
		}
	}
	return names, err
}

// refuseHalves finds samples whose files lie in several zips, as in images.zip and masks.zip.
func (r *reader) refuseHalves(archives []*archive) error {
	annotations := slices.IndexFunc(archives, func(a *archive) bool { return format.NamesAnnotations(path.Base(a.object.Name)) })
	other := slices.IndexFunc(archives, func(a *archive) bool { return !format.NamesAnnotations(path.Base(a.object.Name)) })
	grouped := slices.ContainsFunc(archives, func(a *archive) bool { return a.plan.Count() < int64(len(a.plan.Files)) })
	if len(archives) > 1 && r.rule.Groups() && !grouped {
		annotations, other = 1, 0
	}
	if annotations < 0 || other < 0 {
		return nil
	}
	return fmt.Errorf(`%s and %s may each hold a part of every sample, which is read from one zip. Unpack them into one folder, or open each by itself; `+
		`to make each member of all a sample, pass format_options={"sample": "file"}`, archives[other].object.URL(), archives[annotations].object.Name)
}
