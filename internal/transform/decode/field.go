// Package decode turns a batch's blobs into tensors: images into pixels, and packed tokens into int64.
// A view only marks a column. The work is done last, on all cores, straight into the batch's memory.
package decode

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// markKey holds a marked field's spec, as JSON.
const markKey = "headrace.decode"

// spec has one of its fields.
type spec struct {
	Image  *image.Options `json:"image,omitempty"`
	Tokens *Tokens        `json:"tokens,omitempty"`
}

func (s spec) mark(name string) arrow.Field {
	text, _ := json.Marshal(s) // checked options hold only finite numbers and text
	field := table.Field(name, arrow.BinaryTypes.LargeBinary)
	field.Metadata = arrow.MetadataFrom(map[string]string{markKey: string(text)})
	return field
}

func specOf(field arrow.Field) (s spec, marked bool) {
	text, marked := field.Metadata.GetValue(markKey)
	if !marked || !table.IsBlob(field) || json.Unmarshal([]byte(text), &s) != nil {
		return s, false
	}
	return s, s.Image != nil && s.Image.Check() == nil || s.Image == nil && s.Tokens != nil && s.Tokens.valid()
}

// IsMarked reports whether a column becomes a tensor in the end.
func IsMarked(field arrow.Field) bool {
	_, marked := specOf(field)
	return marked
}

var pixelTypes = map[string]arrow.DataType{
	"uint8": arrow.PrimitiveTypes.Uint8, "float16": arrow.FixedWidthTypes.Float16, "float32": arrow.PrimitiveTypes.Float32,
}

func (s spec) output(name string) arrow.Field {
	if s.Image != nil {
		return table.TensorField(name, pixelTypes[s.Image.Dtype], s.Image.Shape())
	}
	return WithShift(table.TensorField(name, arrow.PrimitiveTypes.Int64, []int64{s.Tokens.Length}), s.Tokens.Shifted)
}

// Images is the step that marks columns of image files.
func Images(_ context.Context, parent *dataset.Dataset, arguments json.RawMessage) (*dataset.Dataset, error) {
	var step struct {
		Images map[string]*image.Options `json:"images"`
	}
	if err := json.Unmarshal(arguments, &step); err != nil {
		return nil, err
	}
	fields := parent.Schema.Fields()
	for _, name := range slices.Sorted(maps.Keys(step.Images)) {
		i, err := table.Find(parent.Schema, name)
		if err != nil {
			return nil, err
		}
		if IsMarked(fields[i]) {
			return nil, fmt.Errorf("column %q is decoded already: decode the dataset from before that", name)
		} else if !table.IsBlob(fields[i]) || table.Encoding(fields[i]) != "" {
			return nil, fmt.Errorf("column %q holds %s, and not the bytes of image files: change it with map", name, describe(fields[i]))
		}
		if err := step.Images[name].Check(); err != nil {
			return nil, fmt.Errorf("the image of column %q: %w", name, err)
		}
		fields[i] = spec{Image: step.Images[name]}.mark(name)
	}
	if image.Library() == "" {
		parent.Notify("this build has no libjpeg-turbo, so JPEGs are decoded several times more slowly: see docs/images.md to build with it")
	}
	return parent.Relabel(fields), nil
}

func describe(field arrow.Field) string {
	if encoding := table.Encoding(field); encoding != "" {
		return encoding + " values"
	}
	return field.Type.String()
}
