package image

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"unsafe"
)

// MaskOptions says what ids a mask's pixels stand for. Call Check once before any other use.
type MaskOptions struct {
	Dtype string `json:"dtype"` // "int64" (the default) or "uint8"
	// Colors has the colour of each id. Threshold, if set, makes the id 1 above it, and else 0.
	Colors    [][3]uint8 `json:"colors"`
	Threshold *int       `json:"threshold"`

	ids map[[3]uint8]int
}

// Check fills in the defaults and refuses options that make no sense.
func (o *MaskOptions) Check() error {
	if o.Colors != nil && o.Threshold != nil {
		return errors.New("a mask takes colors or a threshold, not both")
	}
	o.ids = map[[3]uint8]int{}
	for id, colour := range o.Colors {
		if o.ids[colour] = id; len(o.ids) <= id {
			return fmt.Errorf("colors has %v twice", colour)
		}
	}
	return choose("dtype", &o.Dtype, "int64", "uint8")
}

// ValueBytes is the size of one id.
func (o *MaskOptions) ValueBytes() int {
	if o.Dtype == "uint8" {
		return 1
	}
	return 8
}

// DecodeMask writes the id that lies under the middle of each pixel of a placed image. The mask may be of another size.
func DecodeMask(data []byte, o *MaskOptions, p Placement, out []byte) (err error) {
	defer guard(&err)
	if p.options == nil {
		return errors.New("the sample has no image for it to follow")
	}
	h, err := checkedHeader(data, p.options.MaxPixels)
	if err != nil {
		return err
	}
	orientation, width, height := h.upright(p.options)
	// Each side of a smaller copy may have been rounded.
	if skew := width*p.Height - height*p.Width; max(skew, -skew) > max(width+height, p.Width+p.Height) {
		return fmt.Errorf("the mask is %d by %d pixels and its image %d by %d, so they do not line up: check the pairing, and exif=", width, height, p.Width, p.Height)
	}
	if h.width*h.height > hugePixels {
		hugeTurn.Lock()
		defer hugeTurn.Unlock()
	}
	decoded, err := h.decodeWhole(data)
	if err != nil {
		return h.broken(err)
	}
	if _, lossy := decoded.(*image.YCbCr); (lossy || h.name == "JPEG") && o.Threshold == nil {
		return fmt.Errorf("the mask is a lossy %s, which has blurred its ids: if it has two, pass threshold=127", h.name)
	}
	g := orient(p.x.scaled(float64(width)/float64(p.Width)), p.y.scaled(float64(height)/float64(p.Height)), h, orientation)
	columns, rows := g.x.nearest(h.width), g.y.nearest(h.height)
	across, down := 1, len(columns)
	if g.transposed {
		across, down = len(rows), 1
	}
	idAt := o.reader(decoded, grayStep(data, h))
	for i, y := range rows {
		for j, x := range columns {
			switch id, at := idAt(x, y), i*down+j*across; {
			case id < 0:
				c := color.NRGBAModel.Convert(decoded.At(x, y)).(color.NRGBA)
				return fmt.Errorf("the mask has the colour (%d, %d, %d), which stands for no id: list each id's colour in colors=", c.R, c.G, c.B)
			case o.Dtype == "int64":
				*(*int64)(unsafe.Pointer(&out[8*at])) = int64(id)
			case id > math.MaxUint8:
				return fmt.Errorf(`the mask has the id %d, which uint8 cannot hold: pass dtype="int64"`, id)
			default:
				out[at] = byte(id)
			}
		}
	}
	return nil
}

// Moves reports whether the output may show another part of the image than all of it, or a mirrored one.
func (o *Options) Moves() bool { return o.Flip || o.Crop != "none" || o.Warp() != "" }

// Outruns reports whether a file is a lossless picture of the placed image's size, which the image has moved away from.
func (p Placement) Outruns(file []byte) bool {
	if p.options == nil || !p.options.Moves() || !Recognises(file) || codecs[0].matches(file) {
		return false
	}
	h, err := readHeader(file)
	return err == nil && h.width == p.Width && h.height == p.Height
}

// grayStep is what Go's decoders multiply gray levels of under 8 bits by.
func grayStep(data []byte, h header) int {
	const pngDepth, pngColourType = 24, 25
	bits := 8
	if h.name == "PNG" && data[pngColourType] == 0 {
		bits = int(data[pngDepth])
	} else if h.name == "TIFF" {
		bits = int(directoryOf(data).number(tagBits, 1))
	}
	return 255 / (1<<min(max(bits, 1), 8) - 1)
}

// reader returns what gives a pixel's id, or -1.
func (o *MaskOptions) reader(decoded image.Image, step int) func(x, y int) int {
	plain := o.Colors == nil && o.Threshold == nil
	switch m := decoded.(type) {
	case *image.Paletted:
		if plain {
			return func(x, y int) int { return int(m.Pix[y*m.Stride+x]) }
		}
	case *image.Gray:
		var ids [256]int
		for level := range ids {
			ids[level] = o.idOf(level, level, level, step)
		}
		return func(x, y int) int { return ids[m.Pix[y*m.Stride+x]] }
	}
	if deep := deepOf(decoded); deep != nil {
		return func(x, y int) int {
			pixel := deep.pix[y*deep.stride+x*deep.pixelBytes:]
			sample := func(c int) int { return int(pixel[c%deep.channels*2])<<8 | int(pixel[c%deep.channels*2+1]) }
			return o.idOf(sample(0), sample(1), sample(2), 1)
		}
	}
	return func(x, y int) int {
		c := color.NRGBAModel.Convert(decoded.At(x, y)).(color.NRGBA)
		return o.idOf(int(c.R), int(c.G), int(c.B), step)
	}
}

func (o *MaskOptions) idOf(r, g, b, step int) int {
	switch {
	case o.Threshold != nil && max(r, g, b) > *o.Threshold:
		return 1
	case o.Threshold != nil:
		return 0
	case o.Colors == nil && r == g && g == b:
		return r / step
	}
	if id, known := o.ids[[3]uint8{byte(r), byte(g), byte(b)}]; known && max(r, g, b) <= math.MaxUint8 {
		return id
	}
	return -1
}

func (a axis) scaled(by float64) axis {
	a.start, a.end = a.start*by, a.end*by
	return a
}

// nearest has the pixel under the middle of each output.
func (a axis) nearest(length int) []int {
	pixels := make([]int, a.outputs)
	for i := range pixels {
		at := i
		if a.reversed {
			at = a.outputs - 1 - i
		}
		pixels[at] = min(max(int(a.start+float64((float64(i)+0.5)*a.step())), 0), length-1)
	}
	return pixels
}
