package verify

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"headrace/internal/format"
	"headrace/internal/table"
	"headrace/internal/transform/decode/image"
)

// mediaName matches the name of a file or a column that promises a picture, a sound or a video.
var mediaName = regexp.MustCompile(`(?i)(^|\.)(jpe?g|png|webp|gif|bmp|tiff?|avif|heic|jxl|jp2|dcm|wav|flac|mp3|ogg|opus|m4a|mp4|mov|mkv|avi|webm|audio|video)$`)

// mediaColumn has the values of one column that would be damage if it is a column of images.
type mediaColumn struct {
	images   int64
	suspects finding
}

// damageOf finds what a failed download leaves in the place of a media file. Unknown binary formats pass.
func damageOf(value []byte) error {
	head := value[:min(len(value), 512)]
	switch {
	case image.Recognises(value):
		return image.Damage(value)
	case len(value) == 0:
		return errors.New("it is empty")
	case len(bytes.TrimLeft(head, "\x00")) == 0:
		return errors.New("it starts with nothing but zeros")
	case isText(head):
		return fmt.Errorf("it is text, which starts with %q", head[:min(len(head), 40)])
	}
	return nil
}

// isText asks more of plain text than that it has no control bytes, as a short binary value may have none.
func isText(head []byte) bool {
	kind := http.DetectContentType(head)
	if strings.HasPrefix(kind, "text/plain; charset=utf-8") {
		return len(head) == 512 || utf8.Valid(head)
	}
	return strings.HasPrefix(kind, "text/")
}

func (s *samples) noteMedia(r *Report, ref table.Ref, key string, shard *format.Shard) {
	for i, column := range ref.Chunk.Columns {
		field := s.schema.Field(i)
		if !table.IsBlob(field) || table.Encoding(field) != "" || column.Blobs[ref.Row] == nil {
			continue
		}
		value := column.Blobs[ref.Row]
		err := damageOf(value)
		example := func() string {
			return fmt.Sprintf("%q of %s: %v: download it again, or leave it out", field.Name, nameOf(key, shard), err)
		}
		s.mutex.Lock()
		switch {
		case err == nil && image.Recognises(value):
			s.media[i].images++
		case err == nil:
		case mediaName.MatchString(field.Name) || field.Name == "data" && mediaName.MatchString(key):
			r.add(badMedia, example())
		case field.Name != "data" || !strings.Contains(key, "."): // a loose file of another name is what it says
			s.media[i].suspects.add(example())
		}
		s.mutex.Unlock()
	}
}

// concludeMedia lets the other values tell where the name does not.
func (s *samples) concludeMedia(r *Report) {
	found := r.of(badMedia)
	for _, column := range s.media {
		if column.images >= column.suspects.Count {
			found.Count += column.suspects.Count
			found.Examples = append(found.Examples, column.suspects.Examples...)
		}
	}
	found.Examples = found.Examples[:min(len(found.Examples), mostExamples)]
}
