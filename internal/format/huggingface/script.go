package huggingface

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

var builderClass = regexp.MustCompile(`(?m)^class \w+\(\s*[\w.]*(Generator|Arrow|Beam)BasedBuilder\b`)

// refuseScript refuses a repository whose data a loading script would download. Text beside one is often a list of URLs.
func refuseScript(ctx context.Context, listing *source.Listing, files []*store.Object) error {
	const mostScripts, largest = 8, 4 << 20
	var scripts []*store.Object
	for _, file := range files {
		switch {
		case path.Ext(file.Name) == ".py" && !strings.Contains(file.Name, "/"):
			scripts = append(scripts, file)
		case format.HoldsRows(file.Name), format.HasExtension(file.Name, ".json") && !format.IsDescription(listing, file):
			return nil
		}
	}
	if len(scripts) > mostScripts || len(keep(files, func(o *store.Object) bool { return format.MediaKind(o.Name) != "" })) > mostFigures {
		return nil
	}
	for _, script := range scripts {
		text, err := script.Bytes(ctx, 0, largest)
		if err != nil {
			return err
		}
		if builderClass.Match(text) {
			return fmt.Errorf("%s holds the loading script %s, which is never run, and no tables or shards. Open the Hub's Parquet copy, as "+
				"hf://datasets/OWNER/NAME@refs/convert/parquet, or name the files that the script reads", listing.Label, script.Name)
		}
	}
	return nil
}
