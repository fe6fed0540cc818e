package image

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"

	"golang.org/x/image/tiff"
)

const (
	tagBits        = 258
	tagCompression = 259
	tagPhotometric = 262
	tagFillOrder   = 266
	tagOrientation = 274
	tagSamples     = 277
	tagPlanar      = 284
	tagFaxOptions  = 292
	tagPredictor   = 317
	tagExtra       = 338
	tagFormat      = 339
	tagXMP         = 700
)

const blackIsZero, paletted, cmyk = 1, 3, 5

var compressions = map[uint32]string{
	2: "CCITT RLE", 6: "JPEG", 7: "JPEG", 34712: "JPEG 2000", 34887: "LERC", 34925: "LZMA", 50000: "Zstandard", 50001: "WebP",
}

func isFax(tags directory) bool {
	compression := tags.number(tagCompression, 1)
	return compression == 3 || compression == 4
}

// configOfTIFF also refuses the layouts that Go's decoder does not look for, and would take for others.
func configOfTIFF(file []byte) (image.Config, error) {
	tags := directoryOf(file)
	samples, compression := tags.number(tagSamples, 1), tags.number(tagCompression, 1)
	predictor, photometric := tags.number(tagPredictor, 1), tags.number(tagPhotometric, 0)
	_, depths := tags.find(tagBits)
	feature := ""
	switch {
	case compressions[compression] != "":
		feature = compressions[compression] + " compression"
	case tags.number(tagFormat, 1) != 1:
		feature = "signed or floating-point samples"
	case photometric == cmyk:
		feature = "CMYK colours"
	case samples > 1 && tags.number(tagPlanar, 1) != 1:
		feature = "a plane for each channel"
	case samples > 4 || samples == 4 && tags.number(tagExtra, 0) == 0:
		feature = "a channel that is neither colour nor alpha"
	case samples > 1 && samples != depths:
		feature = "one depth for several channels"
	case tags.number(tagFillOrder, 1) != 1 && !isFax(tags):
		feature = "bits in reverse order"
	case predictor > 2 || predictor == 2 && compression != 5 && compression != 8 && compression != 32946:
		feature = fmt.Sprintf("predictor %d with compression %d", predictor, compression)
	case compression == 3 && tags.number(tagFaxOptions, 0) != 0:
		feature = "two-dimensional or padded Group 3 coding"
	case isFax(tags) && (photometric > blackIsZero || tags.number(tagBits, 1) != 1):
		feature = "fax compression of more than black and white"
	case photometric == paletted && tags.number(tagBits, 1) > 8:
		feature = "a palette of 16 bits"
	}
	if feature != "" {
		return image.Config{}, unsupported(feature)
	}
	return tiff.DecodeConfig(bytes.NewReader(file))
}

func decodeTIFF(file []byte) (image.Image, error) {
	decoded, err := tiff.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	tags := directoryOf(file)
	var inverted []byte
	switch m := decoded.(type) {
	case *image.Gray: // a fax's "white" runs are zeros, which Go's decoder takes for white whatever the file says
		if isFax(tags) && tags.number(tagPhotometric, 0) == blackIsZero {
			inverted = m.Pix
		}
	case *image.Gray16: // these are measurements, which Pillow and tifffile give as they are stored
		if tags.number(tagPhotometric, 0) != blackIsZero {
			inverted = m.Pix
		}
	}
	for i := range inverted {
		inverted[i] ^= 0xff
	}
	if tags.number(tagExtra, 0) == 1 {
		divideByAlpha(decoded)
	}
	return decoded, nil
}

// divideByAlpha undoes premultiplied alpha, as Pillow does before it drops it.
func divideByAlpha(decoded image.Image) {
	switch m := decoded.(type) {
	case *image.RGBA:
		for i, sample := range m.Pix {
			if alpha := int(m.Pix[i|3]); i&3 != 3 {
				m.Pix[i] = byte(min(int(sample)*255/max(alpha, 1), 255*alpha, 255))
			}
		}
	case *image.RGBA64:
		for i := 0; i < len(m.Pix); i += 2 {
			if alpha := int64(binary.BigEndian.Uint16(m.Pix[i|6:])); i&6 != 6 {
				sample := int64(binary.BigEndian.Uint16(m.Pix[i:]))
				binary.BigEndian.PutUint16(m.Pix[i:], uint16(min(sample*0xffff/max(alpha, 1), 0xffff*alpha, 0xffff)))
			}
		}
	}
}
