package image

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// codec is one file format, told by its first bytes.
type codec struct {
	name   string
	magic  string // '?' stands for any byte
	config func(file []byte) (image.Config, error)
	decode func(file []byte) (image.Image, error)
	notes  func(file []byte) notes
}

var codecs = []codec{
	{"JPEG", "\xff\xd8\xff", nil, ofBytes(jpeg.Decode), nil},
	{"PNG", "\x89PNG\r\n\x1a\n", ofBytes(png.DecodeConfig), ofBytes(png.Decode), notesOfPNG},
	{"WebP", "RIFF????WEBP", ofBytes(webp.DecodeConfig), ofBytes(webp.Decode), notesOfWebP},
	{"GIF", "GIF8?a", ofBytes(gif.DecodeConfig), decodeGIF, nil},
	{"BMP", "BM????\x00\x00\x00\x00", ofBytes(bmp.DecodeConfig), ofBytes(bmp.Decode), nil},
	{"TIFF", "II*\x00", configOfTIFF, decodeTIFF, notesOfTIFF},
	{"TIFF", "MM\x00*", configOfTIFF, decodeTIFF, notesOfTIFF},
}

func ofBytes[T any](read func(io.Reader) (T, error)) func([]byte) (T, error) {
	return func(file []byte) (T, error) { return read(bytes.NewReader(file)) }
}

// Recognises reports whether a file starts as an image of a format that is decoded.
func Recognises(file []byte) bool {
	return slices.ContainsFunc(codecs, func(c codec) bool { return c.matches(file) })
}

// errUnsupported marks a sound image of a kind that is not decoded.
var errUnsupported = errors.New("which is not supported: open it with Pillow in map")

func unsupported(feature string) error { return fmt.Errorf("it has %s, %w", feature, errUnsupported) }

func (c *codec) matches(file []byte) bool {
	for i := range len(c.magic) {
		if i >= len(file) || c.magic[i] != '?' && c.magic[i] != file[i] {
			return false
		}
	}
	return true
}

// header is what is known of an image before any memory is spent on it.
type header struct {
	*codec
	width, height int
	notes         notes
	streams       bool // a JPEG whose rows can be decoded one after another
}

func readHeader(file []byte) (header, error) {
	if len(file) == 0 {
		return header{}, errors.New("the image is empty")
	}
	for i := range codecs {
		h := header{codec: &codecs[i]}
		if !h.matches(file) {
			continue
		}
		if h.name == "JPEG" {
			return h, h.broken(h.readJPEG(file))
		}
		if h.name == "WebP" && chunkOfWebP(file[12:], "ANMF") != nil {
			return h, h.broken(fmt.Errorf("it is animated, %w", errUnsupported))
		}
		config, err := h.config(file)
		h.width, h.height = config.Width, config.Height
		if h.codec.notes != nil {
			h.notes = h.codec.notes(file)
		}
		return h, h.broken(err)
	}
	if bytes.HasPrefix(file, []byte("II+\x00")) || bytes.HasPrefix(file, []byte("MM\x00+")) {
		return header{}, fmt.Errorf("the image is a BigTIFF, %w", errUnsupported)
	}
	return header{}, fmt.Errorf("not a JPEG, PNG, WebP, GIF, BMP or TIFF image: it starts with %q", file[:min(len(file), 12)])
}

var errTruncated = errors.New("the file is truncated")

func (c *codec) broken(err error) error {
	if err == nil {
		return nil
	}
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		err = errTruncated
	case errors.Is(err, bmp.ErrUnsupported):
		err = unsupported("run-length coding, bit fields or an old header")
	case errors.As(err, new(tiff.UnsupportedError)) || errors.As(err, new(jpeg.UnsupportedError)):
		err = fmt.Errorf("%w, %w", err, errUnsupported)
	}
	return fmt.Errorf("cannot decode the %s image: %w", c.name, err)
}

// maxScans bounds the work in a progressive JPEG, where a few bytes can ask for another pass over the whole image.
// Encoders write about ten.
const maxScans = 100

// readJPEG walks all markers. A decoder that stops below the crop would notice truncation in some draws only.
func (h *header) readJPEG(file []byte) error {
	scans, hasFrame := 0, false
	for rest := file[2:]; ; {
		at := bytes.IndexByte(rest, 0xff)
		if at < 0 || at+1 == len(rest) {
			return errTruncated
		}
		marker := rest[at+1]
		rest = rest[at+1:]
		switch {
		case marker == 0xd9 && scans == 0:
			return errors.New("it holds no pixels")
		case marker == 0xd9:
			h.streams = h.streams && scans == 1
			return nil
		case marker < 0xc0 || marker == 0xff || marker >= 0xd0 && marker <= 0xd8:
			continue // these have no length
		case len(rest) < 3 || int(binary.BigEndian.Uint16(rest[1:])) >= len(rest):
			return errTruncated
		}
		end := 1 + max(int(binary.BigEndian.Uint16(rest[1:])), 2)
		body := rest[3:end]
		rest = rest[end:]
		switch {
		case marker == 0xda:
			if scans++; scans > maxScans {
				return fmt.Errorf("it has more than %d scans", maxScans)
			}
		case marker == 0xe1 && h.notes.exif == nil && bytes.HasPrefix(body, exifPrefix):
			h.notes.exif = body
		case marker == 0xe1 && bytes.HasPrefix(body, xmpPrefix):
			h.notes.xmp = body
		case marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc && len(body) >= 5:
			if hasFrame {
				return errors.New("it has two frame headers")
			}
			if marker&3 == 3 {
				return unsupported("lossless coding")
			} else if body[0] != 8 {
				return unsupported(fmt.Sprintf("%d bits a sample", body[0]))
			}
			h.height, h.width = int(binary.BigEndian.Uint16(body[1:])), int(binary.BigEndian.Uint16(body[3:]))
			h.streams, hasFrame = marker <= 0xc1, true
		}
	}
}
