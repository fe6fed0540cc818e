package image

import (
	"bytes"
	"image"
	"image/gif"
)

// decodeGIF gives the first frame as Pillow does. Transparent pixels keep the palette's colour, which Go's decoder
// would blacken, and so does the canvas around the frame.
func decodeGIF(file []byte) (image.Image, error) {
	config, err := gif.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	const extension, control = 0x21, 0xf9
	file, backdrop, at := bytes.Clone(file), byte(0), 13
	if flags := file[10]; flags&0x80 != 0 {
		at += 3 << (flags&7 + 1)
	}
	for ; at+6 < len(file) && file[at] == extension; at++ {
		if file[at+1] == control && file[at+3]&1 != 0 {
			file[at+3], backdrop = file[at+3]&^1, file[at+6]
		}
		for at += 2; at < len(file) && file[at] != 0; {
			at += 1 + int(file[at])
		}
	}
	decoded, err := gif.Decode(bytes.NewReader(file))
	whole := image.Rect(0, 0, config.Width, config.Height)
	frame, ok := decoded.(*image.Paletted)
	if err != nil || !ok || frame.Rect == whole {
		return decoded, err
	}
	canvas := &image.Paletted{Pix: bytes.Repeat([]byte{backdrop}, config.Width*config.Height), Stride: config.Width, Rect: whole, Palette: frame.Palette}
	for y := frame.Rect.Min.Y; y < frame.Rect.Max.Y; y++ {
		copy(canvas.Pix[canvas.PixOffset(frame.Rect.Min.X, y):], frame.Pix[frame.PixOffset(frame.Rect.Min.X, y):][:frame.Rect.Dx()])
	}
	return canvas, nil
}
