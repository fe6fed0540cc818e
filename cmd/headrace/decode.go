package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"headrace/internal/dataset"
	"headrace/internal/decode/image"
	"headrace/internal/recipe"
)

// decodeFlags say what the engine makes of each sample.
type decodeFlags struct {
	images  pairsFlag
	windows string
}

func (f *decodeFlags) register(command *cobra.Command) {
	f.images = pairsFlag{}
	command.Flags().Var(f.images, "image", "decode a column as hr.Image does: jpg=224, or 'jpg={size: 224, crop: random_resized, flip: true}' (repeatable)")
	command.Flags().StringVar(&f.windows, "windows", "", "cut tokens into windows: a `LENGTH`, or '{length: 2048, eos: 0}'")
}

func (f *decodeFlags) apply(ctx context.Context, d *dataset.Dataset) (*dataset.Dataset, error) {
	var steps []map[string]any
	if f.windows != "" {
		step, err := arguments("--windows", f.windows, "length", "column shift separator eos")
		if err != nil {
			return nil, err
		}
		if step["kind"] = "windows"; step["shift"] == nil {
			step["shift"] = true
		}
		steps = append(steps, step)
	}
	for column, text := range f.images {
		options, err := imageArguments(text)
		if err != nil {
			return nil, err
		}
		steps = append(steps, map[string]any{"kind": "decode", "images": map[string]any{column: options}})
	}
	texts := make([]json.RawMessage, len(steps))
	for i, step := range steps {
		var err error
		if texts[i], err = json.Marshal(step); err != nil {
			return nil, fmt.Errorf("--image and --windows take finite numbers, text and lists: %w", err)
		}
	}
	made, err := recipe.Of(d).Apply(ctx, recipe.Recipe{Steps: texts})
	if err != nil {
		return nil, err
	}
	return made.View, nil
}

func imageArguments(text string) (map[string]any, error) {
	options, err := arguments("--image", text, "size", "crop resize scale ratio flip mode dtype mean std layout exif exact max_pixels")
	if err != nil {
		return nil, err
	}
	options["height"], options["width"] = options["size"], options["size"]
	if pair, ok := options["size"].([]any); ok && len(pair) == 2 {
		options["height"], options["width"] = pair[0], pair[1]
	}
	for _, name := range []string{"mean", "std"} {
		if _, isList := options[name].([]any); options[name] != nil && !isList {
			options[name] = []any{options[name]}
		}
		if options[name] != nil && options["dtype"] == nil {
			options["dtype"] = "float32"
		}
	}
	return options, nil
}

// arguments reads a number, which is the first argument, or a YAML mapping of the first and any of the others.
func arguments(flag, text, first, others string) (map[string]any, error) {
	var number int64
	if yaml.Unmarshal([]byte(text), &number) == nil {
		return map[string]any{first: number}, nil
	}
	var given map[string]any
	known := yaml.Unmarshal([]byte(text), &given) == nil && given[first] != nil
	for name := range given {
		known = known && (name == first || slices.Contains(strings.Fields(others), name))
	}
	if !known {
		return nil, fmt.Errorf("%s takes a number, or '{%s: N, ...}' with any of %s, and not %q", flag, first, strings.ReplaceAll(others, " ", ", "), text)
	}
	return given, nil
}

// jpegDecoder is for --version.
func jpegDecoder() string {
	return cmp.Or(image.Library(), "no libjpeg-turbo: JPEG decoding is slow")
}
