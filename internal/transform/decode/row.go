package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow/float16"

	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// sample is what the columns of one row share.
type sample struct {
	thread int
	draw   image.Draw
	// placements has where each image that is followed was cut, and buckets the number of its size.
	placements map[int]image.Placement
	buckets    map[int]int
}

// row decodes one sample, with its masks last. It returns the column that fails.
func (s *Stage) row(thread int, chunk *table.Chunk, row int, seed uint64, regions [][]byte) (int, error) {
	own := sample{thread: thread, draw: image.Draw{Seed: seed}}
	for _, masks := range [2]bool{false, true} {
		for i, c := range s.columns {
			if masks != (c.Mask != nil) {
				continue
			}
			err := s.one(&own, c, &chunk.Columns[c.number], row, regions[i][int64(row)*c.rowBytes:][:c.rowBytes])
			if errors.Is(err, errNoValue) {
				return c.number, s.explainGap(chunk, row, c)
			} else if err != nil {
				return c.number, err
			}
		}
	}
	for _, number := range s.stored {
		if own.draw.Placed.Outruns(chunk.Columns[number].Blobs[row]) {
			return number, fmt.Errorf("it is a picture of its image's size, such as a mask, and %w", errLeftBehind(s.Output.Field(number).Name, "Mask"))
		}
	}
	return s.follow(chunk, row, own.placements)
}

func (s *Stage) one(own *sample, c column, stored *table.Column, row int, into []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the decoder failed: %v", cause)
		}
	}()
	if c.Classes > 0 {
		return oneHot(stored.Array, row, into)
	}
	blob := stored.Blobs[row]
	switch {
	case blob == nil:
		return errNoValue
	case bytes.Equal(blob, Absent):
		clear(into)
		return nil
	case c.Tokens != nil:
		return c.Tokens.expand(blob, into)
	case c.Mask != nil:
		o := c.Like.Sized()[own.buckets[c.Of]]
		return image.DecodeMask(blob, c.Mask, own.placements[c.Of], fit(into, o.Height*o.Width*c.Mask.ValueBytes(), c.Mask.Dtype, own.buckets[c.Of]))
	case s.decoders[own.thread] == nil:
		s.decoders[own.thread] = image.NewDecoder()
	}
	return own.image(s.decoders[own.thread], c, blob, into)
}

// image gives all plain images of a sample the same draw, so that two pictures get the same crop and flip. Each view has its own.
func (own *sample) image(decoder *image.Decoder, c column, blob, into []byte) error {
	bucket := c.Image.Bucket(blob)
	o := c.Image.Sized()[bucket]
	for view := range max(1, o.Views) {
		draw, out := &own.draw, into[view*o.Bytes():]
		if o.Views > 0 || o.Stream != 0 {
			draw = own.draw.View(o.Stream, view)
		}
		if o.Views == 0 {
			out = fit(into, o.Bytes(), o.Dtype, bucket)
		}
		if err := decoder.Decode(blob, o, draw, out[:o.Bytes()]); err != nil {
			return err
		} else if c.ID == 0 {
			continue
		} else if own.placements == nil {
			own.placements, own.buckets = map[int]image.Placement{}, map[int]int{}
		}
		own.placements[c.ID], own.buckets[c.ID] = draw.Placed, bucket
	}
	return nil
}

// fit returns the start of a row. If it may hold other sizes, the rest is zeros and then this one's number.
func fit(row []byte, size int, dtype string, bucket int) []byte {
	if rest := row[size:]; len(rest) > 0 {
		clear(rest)
		switch dtype {
		case "uint8":
			rest[len(rest)-1] = byte(bucket)
		case "float16":
			float16.New(float32(bucket)).PutLEBytes(rest[len(rest)-2:])
		case "float32":
			binary.LittleEndian.PutUint32(rest[len(rest)-4:], math.Float32bits(float32(bucket)))
		default:
			rest[len(rest)-8] = byte(bucket)
		}
	}
	return row[:size]
}

var errNoValue = errors.New("the sample has no value in it")

// explainGap looks for the missing image in the sample's other columns.
func (s *Stage) explainGap(chunk *table.Chunk, row int, c column) error {
	name := s.Output.Field(c.number).Name
	for i, other := range chunk.Columns {
		if field := s.Output.Field(i); other.Blobs != nil && image.Recognises(other.Blobs[row]) {
			return fmt.Errorf(`%w, but an image in %q: leave such samples out with filter("%s is not null"), or, if the two hold the same `+
				`kind of image, make them one column before decode, with rename({%q: "image"})`, errNoValue, field.Name, name, name+";"+field.Name)
		}
	}
	return fmt.Errorf(`%w: leave such samples out with filter or on_error="skip", or join columns as in rename({"jpg;png": "image"})`, errNoValue)
}
