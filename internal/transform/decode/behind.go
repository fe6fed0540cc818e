package decode

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// storedKey marks a column that the user wants as it is.
const storedKey = "headrace.stored"

// A table does not say what its columns hold, so their names have to.
var (
	maskName   = regexp.MustCompile(`(?i)(^|[^a-z])(masks?|seg|segmentations?|trimaps?|polygons?|encodedpixels)([^a-z]?(paths?|files?|file_?name|urls?|rle|png|tiff?|npy))?$`)
	tokensName = regexp.MustCompile(`(?i)attention|loss|pad|token`)
	boxesName  = regexp.MustCompile(`(?i)(^|[^a-z])(b|bounding)?box(es)?$`)
	sideName   = regexp.MustCompile(`(?i)(^|[^a-z])(x_?min|b?box[^a-z]?x[01]?)$`)
	pointsName = regexp.MustCompile(`(?i)(^|[^a-z])(keypoints?|landmarks?)$`)
)

// leftBehind refuses masks, boxes and keypoints that would no longer fit their image, unless they are to stay as stored.
func (m *marking) leftBehind(stored []string) error {
	for _, name := range stored {
		i, err := table.Find(m.schema, name)
		if err != nil {
			return err
		}
		m.fields[i] = table.WithNote(m.fields[i], storedKey, "true")
	}
	var decoded []*image.Options
	for _, field := range m.fields {
		if s, _ := specOf(field); s.Image != nil {
			decoded = append(decoded, s.Image)
		} else if s.Mask == nil && field.Name == "image" && table.IsBlob(field) {
			return nil // theirs is still as stored
		}
	}
	moves := slices.ContainsFunc(decoded, (*image.Options).Moves)
	for _, field := range m.fields {
		if s, _ := specOf(field); decoded == nil || s.Image != nil || s.Of != 0 || noteOf(field, storedKey) != "" {
			continue
		}
		for _, part := range m.partsOf(field) {
			decoder := decoderFor(part)
			if decoder != "" && (moves || !table.IsBlob(part) && !strings.HasSuffix(noteOf(part, table.CoordinatesKey), "n")) {
				return fmt.Errorf("column %q %w", part.Name, errLeftBehind(part.Name, decoder))
			}
		}
	}
	return nil
}

func errLeftBehind(name, decoder string) error {
	column, _, _ := strings.Cut(name, ".")
	return fmt.Errorf("would stay as stored, and no longer fit its image: add %s=headrace.%s() to this decode, or %s=None to have it as it is, "+
		"or open the data with columns= that leave it out", name, decoder, column)
}

// partsOf is a column itself or, of a struct none of whose members is decoded, those.
func (m *marking) partsOf(field arrow.Field) (parts []arrow.Field) {
	kind := field.Type
	if list, ok := kind.(arrow.ListLikeType); ok {
		kind = list.Elem()
	}
	record, ok := kind.(*arrow.StructType)
	if !ok {
		return []arrow.Field{field}
	}
	for _, member := range record.Fields() {
		if member.Name = field.Name + "." + member.Name; m.schema.HasField(member.Name) {
			return nil
		}
		parts = append(parts, member)
	}
	return append(parts, field)
}

// decoderFor names what moves a column with its image, if it seems to need that.
func decoderFor(field arrow.Field) string {
	id, written := field.Type.ID(), noteOf(field, table.CoordinatesKey)
	isNumber := arrow.IsInteger(id) || arrow.IsFloating(id)
	switch {
	case strings.HasPrefix(written, "xyv"):
		return "Keypoints"
	case written != "" || sideName.MatchString(field.Name):
		return "Boxes"
	case isNumber || id == arrow.BOOL || id == arrow.NULL:
	case boxesName.MatchString(field.Name):
		return "Boxes"
	case pointsName.MatchString(field.Name):
		return "Keypoints"
	case maskName.MatchString(field.Name) && !tokensName.MatchString(field.Name):
		return "Mask"
	}
	return ""
}
