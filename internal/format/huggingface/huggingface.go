// Package huggingface reads the layouts of Hugging Face datasets: it picks the files of one configuration
// and split, and leaves their reading to the other formats.
package huggingface

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"headrace/internal/format"
	"headrace/internal/format/folder"
	"headrace/internal/source"
	"headrace/internal/store"
)

// opener detects and opens plain files.
type opener = func(context.Context, *source.Listing, format.Options) (format.Reader, error)

// New makes the format. open gets the chosen files and the user's Settings, so the caller sets
// Format.Settings to the keys that open takes. The Reader's optional interfaces lie along its Unwrap chain.
func New(open func(context.Context, *source.Listing, format.Options) (format.Reader, error)) format.Format {
	return format.Format{
		Name:   "huggingface",
		Detect: detect,
		Open: func(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
			return openLayout(ctx, open, listing, options)
		},
	}
}

// detect claims only whole folders: files that the user named are read as they are.
func detect(ctx context.Context, listing *source.Listing) (bool, error) {
	if !listing.Folder || listing.Inside != "" {
		return false, nil
	}
	if len(savedFolders(listing)) > 0 {
		return true, nil
	}
	files := dataFiles(listing)
	if err := refuseScript(ctx, listing, files); err != nil {
		return false, err
	}
	card, err := readCard(ctx, listing)
	if err != nil || len(card.Configs) > 0 {
		return err == nil, err
	}
	if len(files) == 0 {
		return false, nil
	}
	if found, _ := format.FindSplits(files, "", format.Options{}); found.Splits != nil { // Open has the user's choices
		return true, nil
	}
	if features, err := card.features(ctx, listing, ""); err != nil || len(features) > 0 {
		return err == nil, err
	}
	tables, err := metadataFiles(ctx, files)
	return len(tables) > 0 && mediaColumn(files, true) != "", err
}

// layout is one configuration.
type layout struct {
	listing *source.Listing
	splits  []*format.Split
	// globs are what a card says each split's files are.
	globs map[string][]string
	// outside are the files that lie in no split, and unsplit means that the paths tell none.
	outside  []*store.Object
	unsplit  bool
	features features
	// innerName is a name= that the layout has no use for. It may be a key of Megatron's pairs.
	innerName string
	// settings are the dataset's own, for CSV files.
	settings                 map[string]string
	dropLabels, dropMetadata bool
}

func findLayout(ctx context.Context, listing *source.Listing, options format.Options) (*layout, error) {
	if folders := savedFolders(listing); len(folders) > 0 {
		return savedLayout(ctx, listing, folders, options)
	}
	card, err := readCard(ctx, listing)
	if err != nil {
		return nil, err
	}
	files := dataFiles(listing)
	l, name := &layout{listing: listing}, options.Name
	switch {
	case len(card.Configs) > 0:
		config, err := card.choose(name)
		if err == nil {
			name, err = config.Name, config.apply(l, files)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", listing.Label, err)
		}
	case len(files) == 0:
		return nil, fmt.Errorf("%s holds no data files: check the path", listing.Label)
	default:
		if err := l.discover(files, options); err != nil {
			return nil, fmt.Errorf("%s: %w", listing.Label, err)
		}
	}
	if l.features == nil {
		l.features, err = card.features(ctx, listing, name)
	}
	return l, err
}

func openLayout(ctx context.Context, open opener, listing *source.Listing, options format.Options) (format.Reader, error) {
	l, err := findLayout(ctx, listing, options)
	if err != nil {
		return nil, err
	}
	chosen, err := l.choose(options.Split)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listing.Label, err)
	}
	all := format.Merge(chosen)
	inner, err := l.openDescribedMedia(ctx, open, all, options.Settings)
	if inner == nil && err == nil && options.Settings["sample"] == "" {
		if !options.EachFile {
			err = l.refuseLoss(chosen, all)
		}
		if err == nil {
			inner = l.openMedia(all)
		}
	}
	if inner == nil && err == nil {
		inner, err = l.openFiles(ctx, open, all, options)
	}
	if err != nil {
		return nil, err
	}
	return wrap(inner, all, l.features), nil
}

func (l *layout) openFiles(ctx context.Context, open opener, s *format.Split, asked format.Options) (format.Reader, error) {
	options := format.Options{Name: l.innerName, Settings: asked.Settings, EachFile: asked.EachFile}
	// The choice is made, unless the files' format sees splits that the layout does not, as inside zips.
	zipped := hasFiles(s.Files, ".zip")
	if asked.Split == format.AllSplits || !l.unsplit && !zipped {
		options.Split = format.AllSplits
	}
	if len(l.settings) > 0 && hasFiles(s.Files, ".csv", ".tsv") {
		options.Settings = maps.Clone(l.settings)
		maps.Copy(options.Settings, asked.Settings)
	}
	// The files keep the names that they have in the whole dataset. They are whole if they are all that their folders hold.
	whole := l.listing.Folder && l.globs == nil && (l.unsplit || !zipped && inFolders(s))
	narrowed := &source.Listing{Objects: s.Files, Folder: whole, Label: l.listing.Label, Sibling: l.listing.Beside, Inside: l.listing.Inside}
	inner, err := open(ctx, narrowed, options)
	if loose, ok := inner.(*folder.Reader); ok && len(l.splits) > 1 {
		return loose.WithClassesOf(l.splits), nil
	}
	return inner, err
}

func inFolders(s *format.Split) bool { return len(s.Marks) > 0 && s.Marks[0].Folder }

func hasFiles(files []*store.Object, extensions ...string) bool {
	return slices.ContainsFunc(files, func(o *store.Object) bool { return format.HasExtension(o.Name, extensions...) })
}
