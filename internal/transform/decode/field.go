// Package decode turns a batch's blobs into tensors: images into pixels, and packed tokens into int64. Masks, boxes
// and keypoints follow an image. A view only marks a column. The work is done last, on all cores, straight into the batch's memory.
package decode

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

const (
	// markKey holds a marked field's spec, as JSON, and shownKey that of a decoded one.
	markKey, shownKey = "headrace.decode", "headrace.decoded"
	// shapesKey holds the shapes of a tensor that has one of several. A row's last value is the number of its own.
	shapesKey = "headrace.shapes"
	// raggedKey marks lists of numbers that become an array for each row, and says what they are.
	raggedKey = "headrace.ragged"
)

// spec has at most one of its first six fields.
type spec struct {
	Image     *image.Options     `json:"image,omitempty"`
	Tokens    *Tokens            `json:"tokens,omitempty"`
	Mask      *image.MaskOptions `json:"mask,omitempty"`
	Boxes     *Boxes             `json:"boxes,omitempty"`
	Keypoints *Keypoints         `json:"keypoints,omitempty"`
	// Classes makes a class's number a probability for each of so many, which mixup blends.
	Classes  int  `json:"classes,omitempty"`
	Outlines bool `json:"outlines,omitempty"`

	// Columns may be renamed, so they know each other by ID. Of is that of the image to follow, whose options a mask
	// has in Like, and Per that of the boxes for each of which this has a value.
	ID   int            `json:"id,omitempty"`
	Of   int            `json:"of,omitempty"`
	Per  int            `json:"per,omitempty"`
	Like *image.Options `json:"like,omitempty"`
}

func (s spec) mark(name string) arrow.Field {
	return s.note(table.Field(name, arrow.BinaryTypes.LargeBinary))
}

func (s spec) note(field arrow.Field) arrow.Field {
	text, _ := json.Marshal(s) // checked options hold only finite numbers and text
	return table.WithNote(field, markKey, string(text))
}

// specOf checks all, as stored data may have such a mark too.
func specOf(field arrow.Field) (s spec, marked bool) {
	text, marked := field.Metadata.GetValue(markKey)
	if !marked || json.Unmarshal([]byte(text), &s) != nil {
		return spec{}, false
	}
	_, isList := field.Type.(arrow.ListLikeType)
	switch isBlob := table.IsBlob(field); {
	case s.Image != nil:
		marked = isBlob && s.Image.Check() == nil
	case s.Tokens != nil:
		marked = isBlob && s.Tokens.valid()
	case s.Mask != nil:
		marked = isBlob && s.Like != nil && s.Like.Check() == nil && s.Mask.Check() == nil
	case s.Boxes != nil:
		marked = holdsNumbers(field.Type) && s.Boxes.check() == nil
	case s.Keypoints != nil:
		marked = holdsNumbers(field.Type) && s.Keypoints.check(false) == nil
	case s.Classes != 0:
		marked = arrow.IsInteger(field.Type.ID()) && s.Classes > 0 && s.Classes <= mostClasses
	case s.Outlines:
		marked = isList
	default:
		marked = isList && s.Per != 0
	}
	if !marked {
		return spec{}, false
	}
	return s, true
}

// IsMarked reports whether a column becomes a tensor in the end.
func IsMarked(field arrow.Field) bool {
	_, marked := specOf(field)
	return marked && table.IsBlob(field)
}

// Alike reports whether two columns of boxes, or the like, are written and decoded in one way.
func Alike(a, b arrow.Field) bool {
	return noteOf(a, markKey) == noteOf(b, markKey) && noteOf(a, table.CoordinatesKey) == noteOf(b, table.CoordinatesKey)
}

var pixelTypes = map[string]arrow.DataType{
	"uint8": arrow.PrimitiveTypes.Uint8, "float16": arrow.FixedWidthTypes.Float16, "float32": arrow.PrimitiveTypes.Float32,
	"int64": arrow.PrimitiveTypes.Int64,
}

// shown keeps the spec, by which a front end can tell how to draw a column.
func (s spec) shown(field arrow.Field) arrow.Field {
	text, _ := json.Marshal(s) // as in note
	return table.WithNote(field, shownKey, string(text))
}

func (s spec) output(input arrow.Field) arrow.Field {
	switch {
	case s.Tokens != nil:
		return WithShift(table.TensorField(input.Name, arrow.PrimitiveTypes.Int64, []int64{s.Tokens.Length}), s.Tokens.Shifted)
	case s.Image != nil:
		return s.shown(tensorField(input.Name, s.Image.Dtype, s.Image, (*image.Options).Shape))
	case s.Mask != nil:
		return s.shown(tensorField(input.Name, s.Mask.Dtype, s.Like, func(o *image.Options) []int64 { return []int64{int64(o.Height), int64(o.Width)} }))
	case s.Boxes != nil:
		return s.shown(table.WithNote(table.WithNote(table.Field(input.Name, boxesType), raggedKey, "boxes"), table.CoordinatesKey, "xyxy"))
	case s.Keypoints != nil:
		return s.shown(table.WithNote(table.WithNote(table.Field(input.Name, keypointsType), raggedKey, "keypoints"), table.CoordinatesKey, "xyv"))
	case s.Outlines:
		return s.shown(table.WithNote(table.Field(input.Name, masksType), raggedKey, "masks"))
	}
	var field arrow.Field
	if s.Classes > 0 {
		field = table.TensorField(input.Name, arrow.PrimitiveTypes.Float32, []int64{int64(s.Classes)})
	} else {
		field = table.WithNote(table.Field(input.Name, arrow.ListOf(input.Type.(arrow.ListLikeType).Elem())), raggedKey, "labels")
	}
	if classes := noteOf(input, table.ClassesKey); classes != "" {
		field = table.WithNote(field, table.ClassesKey, classes)
	}
	return s.shown(field)
}

func tensorField(name, dtype string, o *image.Options, shapeOf func(*image.Options) []int64) arrow.Field {
	if len(o.Sizes) == 0 {
		if o.Views > 0 {
			return table.TensorField(name, pixelTypes[dtype], append([]int64{int64(o.Views)}, shapeOf(o)...))
		}
		return table.TensorField(name, pixelTypes[dtype], shapeOf(o))
	}
	var shapes [][]int64
	var most int64
	for _, sized := range o.Sized() {
		size := int64(1)
		for _, side := range shapeOf(sized) {
			size *= side
		}
		shapes, most = append(shapes, shapeOf(sized)), max(most, size)
	}
	text, _ := json.Marshal(shapes) // numbers cannot fail
	return table.WithNote(table.TensorField(name, pixelTypes[dtype], []int64{most + 1}), shapesKey, string(text))
}
