package huggingface

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

const stateName, dictName = "state.json", "dataset_dict.json"

// savedFolders returns the folders that save_to_disk wrote.
func savedFolders(listing *source.Listing) (folders []string) {
	for _, object := range listing.Objects {
		if path.Base(object.Name) != stateName || format.IsClutter(object.Name) {
			continue
		}
		folder := path.Dir(object.Name)
		if listing.Find(path.Join(folder, infoName)) != nil {
			folders = append(folders, folder)
		}
	}
	if slices.Contains(folders, ".") { // what lies below it is another dataset
		return []string{"."}
	}
	if len(folders) == 0 || listing.Find(dictName) != nil {
		return folders
	}
	// Saved datasets that lie among other data are not all there is.
	outside := slices.DeleteFunc(dataFiles(listing), func(o *store.Object) bool { return slices.Contains(folders, path.Dir(o.Name)) })
	if hasFiles(outside, ".parquet", ".arrow", ".tar", ".zip", ".csv", ".jsonl") || mediaColumn(outside, true) != "" {
		return nil
	}
	return folders
}

// savedLayout takes each DatasetDict as a configuration, and Datasets that lie in none as the splits of another.
func savedLayout(ctx context.Context, listing *source.Listing, folders []string, options format.Options) (*layout, error) {
	configs := map[string][]string{}
	for _, folder := range folders {
		parent := path.Dir(folder)
		if listing.Find(path.Join(parent, dictName)) == nil || parent == "." {
			parent = format.DefaultConfig
		}
		configs[parent] = append(configs[parent], folder)
	}
	names := slices.Sorted(maps.Keys(configs))
	i, err := chooseConfig(names, options.Name, -1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listing.Label, err)
	}
	root := names[i]
	if root == format.DefaultConfig {
		root = "."
	}
	if folders, err = dictOrder(ctx, listing, root, configs[names[i]]); err != nil {
		return nil, err
	}
	l := &layout{listing: listing}
	for _, folder := range folders {
		l.splits = append(l.splits, &format.Split{Name: strings.TrimPrefix(folder, root+"/")})
	}
	// Only the chosen splits are read. A lone Dataset tells its name itself.
	chosen := l.splits
	if folders[0] != "." {
		if chosen, err = l.choose(options.Split); err != nil {
			return nil, fmt.Errorf("%s: %w", listing.Label, err)
		}
	}
	for _, s := range chosen {
		if err := l.readSaved(ctx, s, folders[slices.Index(l.splits, s)]); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// dictOrder keeps the folders that a DatasetDict lists: saving over an older one leaves its splits behind.
func dictOrder(ctx context.Context, listing *source.Listing, root string, folders []string) ([]string, error) {
	object := listing.Find(path.Join(root, dictName))
	if object == nil || folders[0] == "." {
		return folders, nil
	}
	var dict struct {
		Splits []string `json:"splits"`
	}
	if err := readJSON(ctx, object, &dict); err != nil || len(dict.Splits) == 0 {
		return folders, err
	}
	for i, name := range dict.Splits {
		dict.Splits[i] = path.Join(root, name)
	}
	return dict.Splits, nil
}

func (l *layout) readSaved(ctx context.Context, s *format.Split, folder string) error {
	stateFile, infoFile := l.listing.Find(path.Join(folder, stateName)), l.listing.Find(path.Join(folder, infoName))
	if stateFile == nil || infoFile == nil {
		return fmt.Errorf("%s lacks %s or %s in %s: copy the dataset again", l.listing.Label, stateName, infoName, folder)
	}
	var state struct {
		Files []struct {
			Name string `json:"filename"`
		} `json:"_data_files"`
		Split string `json:"_split"`
	}
	var described info
	if err := cmp.Or(readJSON(ctx, stateFile, &state), readJSON(ctx, infoFile, &described)); err != nil {
		return err
	}
	if len(state.Files) == 0 {
		return fmt.Errorf("%s lists no data files: the dataset is empty, or save_to_disk did not write it", stateFile.URL())
	}
	for _, file := range state.Files {
		object := l.listing.Find(path.Join(folder, file.Name))
		if object == nil {
			return fmt.Errorf("%s lists %q, which is missing: copy the dataset again", stateFile.URL(), file.Name)
		}
		s.Files = append(s.Files, object)
	}
	if l.features = described.features(); folder == "." {
		s.Name = cmp.Or(state.Split, format.Train)
	}
	return nil
}
