// Package image turns one encoded image into the pixels of a training sample: decoded, cropped, resized, flipped and
// normalised. With cgo and the build tag "turbo", JPEG goes through libjpeg-turbo and the resize through SIMD code.
package image

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"sync"
)

const (
	// keptScratch is the most that one buffer keeps between images.
	keptScratch = 8 << 20
	// hugePixels is the size above which images take turns, so that their memory does not multiply by the cores.
	hugePixels = 32 << 20
	// maxSide bounds the filters, whose size follows a side and not the area.
	maxSide = 1 << 20
)

var hugeTurn sync.Mutex

// Decoder holds the scratch memory of one goroutine.
type Decoder struct {
	native
	x, y                                  filter
	samples, converted, resized, sideways []byte
	reals                                 []float32
	whole                                 *wholeImage
}

// NewDecoder returns a Decoder, which must be closed.
func NewDecoder() *Decoder { return new(Decoder) }

// Close frees the decoder's memory.
func (d *Decoder) Close() {
	d.release()
	*d = Decoder{}
}

// Decode writes the image in data to out, which has o.Bytes() bytes and is aligned for o.Dtype. The result depends on
// data, o and draw alone. After an error out holds anything, and the decoder can still be used.
func (d *Decoder) Decode(data []byte, o *Options, draw *Draw, out []byte) (err error) {
	if !o.checked {
		return errors.New("the image options have not passed Check")
	}
	if len(out) != o.Bytes() {
		return fmt.Errorf("the decoded image takes %d bytes, not %d", o.Bytes(), len(out))
	}
	defer func() {
		if d.whole = nil; d.largestScratch() > keptScratch {
			d.Close()
		}
	}()
	defer guard(&err)
	h, err := checkedHeader(data, o.MaxPixels)
	if d.whole = draw.whole; err != nil {
		return err
	}
	if reducible := h.streams && hasLibrary && !o.Exact; !reducible && h.width*h.height > hugePixels {
		hugeTurn.Lock()
		defer hugeTurn.Unlock()
	}
	decode := d.decodeInGo
	if h.name == "JPEG" {
		decode = d.decodeJPEG
	}
	p, g, err := decode(data, h, plan(h, o, draw), o)
	if err != nil {
		return h.broken(err)
	}
	if p.deep != nil {
		d.renderDeep(out, p.deep, g, o)
	} else {
		d.render(out, p, g, o, draw.Seed)
	}
	o.erase(out, draw.Seed)
	return nil
}

// guard is deferred, as Go's decoders have panicked on damaged files before.
func guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("cannot decode the image: %v", cause)
	}
}

func checkedHeader(data []byte, maxPixels int64) (header, error) {
	h, err := readHeader(data)
	switch {
	case err != nil:
	case min(h.width, h.height) < 1 || max(h.width, h.height) > maxSide:
		err = h.broken(fmt.Errorf("its size is %d by %d pixels, and a side must have 1 to %d", h.width, h.height, maxSide))
	case int64(h.width) > maxPixels/int64(h.height):
		err = fmt.Errorf("the %s image is %d by %d pixels, above max_pixels=%d: raise that if the image is real", h.name, h.width, h.height, maxPixels)
	}
	return h, err
}

func (h header) decodeWhole(data []byte) (image.Image, error) {
	decoded, err := h.decode(data)
	if err == nil && decoded.Bounds() != image.Rect(0, 0, h.width, h.height) {
		return nil, errors.New("its headers disagree about its size")
	}
	return decoded, err
}

// Damage decodes all of a file, and returns what is wrong with it. An image that is only too large, or of a kind that
// is not decoded, has no damage.
func Damage(file []byte) error {
	d, o := NewDecoder(), Options{Height: 4, Width: 4, Crop: "none", Dtype: "float32"}
	defer d.Close()
	if err := o.Check(); err != nil {
		return err
	}
	if h, err := readHeader(file); err == nil && int64(h.width)*int64(h.height) > o.MaxPixels {
		return nil
	}
	if err := d.Decode(file, &o, new(Draw), make([]byte, o.Bytes())); !errors.Is(err, errUnsupported) {
		return err
	}
	return nil
}

func (d *Decoder) largestScratch() int {
	return max(d.largestBuffer(), cap(d.samples), cap(d.converted), cap(d.resized), cap(d.sideways), 4*cap(d.reals), 2*cap(d.x.weights), 2*cap(d.y.weights))
}

// decodeInGo returns the picture, and the geometry in that picture's pixels.
func (d *Decoder) decodeInGo(data []byte, h header, g geometry, o *Options) (picture, geometry, error) {
	whole := cmp.Or(d.whole, new(wholeImage))
	if !bytes.Equal(whole.file, data) {
		decoded, err := h.decodeWhole(data)
		if err != nil {
			return picture{}, g, err
		}
		whole.file, whole.decoded = data, decoded
	}
	decoded := whole.decoded
	if deep := deepOf(decoded); deep != nil && o.Dtype != "uint8" && !o.needsBytes() {
		return picture{deep: deep}, g, nil
	} else if deep != nil {
		if err := deep.fitsBytes(); err != nil {
			return picture{}, g, err
		}
	}
	p := pictureOf(decoded, g.window(), &d.samples)
	if p.space == ycc && h.name == "WebP" {
		p.space = videoYCC
	}
	return p, g, nil
}
