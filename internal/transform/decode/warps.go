package decode

import (
	"fmt"
	"slices"

	"headrace/internal/transform/decode/image"
)

// checkWarps refuses an augmentation that would move an image away from a column that lines up with it.
func (m *marking) checkWarps() error {
	for _, field := range m.fields {
		own, _ := specOf(field)
		if own.Image == nil || own.Image.Warp() == "" {
			continue
		}
		option := fmt.Sprintf("the %s of column %q", own.Image.Warp(), field.Name)
		for _, other := range m.fields {
			switch s, _ := specOf(other); {
			case s.Of != 0 && s.Of == own.ID:
				return fmt.Errorf("column %q cannot follow %s: leave one of them out (color_jitter and random_erasing move nothing)", other.Name, option)
			case s.Image == nil || other.Name == field.Name:
			case own.mixes():
				return fmt.Errorf("%s would leave the image in %q unmixed: decode only one image with it", option, other.Name)
			case s.Image.Stream == own.Image.Stream && !warpAlike(s.Image, own.Image):
				return fmt.Errorf("%s would no longer line up with %q: give both the same size and %s, or draw one by itself, as in decode(%s={%q: headrace.Image(...)})",
					option, other.Name, own.Image.Warp(), field.Name, field.Name)
			}
		}
	}
	return nil
}

func warpAlike(a, b *image.Options) bool {
	return a.RandAugment == b.RandAugment && a.TrivialAugment == b.TrivialAugment && a.Height == b.Height && a.Width == b.Width && slices.Equal(a.Sizes, b.Sizes)
}
