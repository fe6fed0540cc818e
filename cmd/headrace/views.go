package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"headrace/internal/pipeline/description"
	"headrace/internal/transform/decode/image"
)

// viewFlags say how to open a source, and which views to make of it.
type viewFlags struct {
	sourceFlags
	views   []string
	images  pairsFlag
	windows string
}

func (f *viewFlags) register(command *cobra.Command) {
	f.registerReading(command)
	flags := command.Flags()
	f.images = pairsFlag{}
	flags.StringArrayVar(&f.views, "view", nil, "a view in `YAML`, such as 'filter: label = 3' or 'split: train' (repeatable, in order)")
	flags.Var(f.images, "image", "decode a column as hr.Image does: jpg=224, or 'jpg={size: 224, crop: random_resized, flip: true}' (repeatable)")
	flags.StringVar(&f.windows, "windows", "", "cut tokens into windows: a `LENGTH`, or '{length: 2048, eos: 0}'")
}

// openViews takes sources, or @FILE for a description. The flags' views follow those of the description.
func (f *viewFlags) openViews(ctx context.Context, sources []string) (*description.Opened, error) {
	d := description.Description{Source: sources}
	if file, ok := strings.CutPrefix(sources[0], "@"); ok && len(sources) == 1 && slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file)) {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		} else if d, err = description.Parse(text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	texts := slices.Clone(f.views)
	if f.windows != "" {
		texts = append(texts, "windows: "+f.windows)
	}
	for _, column := range slices.Sorted(maps.Keys(f.images)) {
		texts = append(texts, fmt.Sprintf("decode: {%q: %s}", column, f.images[column]))
	}
	for _, text := range texts {
		var view map[string]any
		if err := yaml.Unmarshal([]byte(text), &view); err != nil {
			return nil, fmt.Errorf("a view is YAML such as 'filter: label = 3', and %q is not: %w", text, err)
		}
		d.Views = append(d.Views, view)
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	defaults, done := f.options(nil)
	defer done()
	return d.Open(ctx, defaults)
}

// jpegDecoder is for --version.
func jpegDecoder() string {
	return cmp.Or(image.Library(), "no libjpeg-turbo: JPEG decoding is slow")
}
