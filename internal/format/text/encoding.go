// Package text holds what the formats of text share: encodings, settings, the choice of files and string columns.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"headrace/internal/format"
)

// BOM is the byte-order mark of UTF-8.
const BOM = "\xef\xbb\xbf"

// ErrEncoding is text that is not UTF-8.
var ErrEncoding = errors.New("the text is not UTF-8: name its encoding with the setting encoding, " +
	"such as encoding=windows-1252, shift_jis or utf-16le")

// pythonNames are the common spellings that the WHATWG's list lacks.
var pythonNames = map[string]string{"latin-1": "latin1", "utf-8-sig": "utf-8", "utf-16-le": "utf-16le",
	"utf-16-be": "utf-16be", "cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr", "cp950": "big5", "mac_roman": "macintosh"}

// Encoding is a records.Sniffer that gives UTF-8. Its zero value reads UTF-8, and UTF-16 with a byte-order mark.
type Encoding struct{ named encoding.Encoding }

// ParseEncoding reads the setting encoding.
func ParseEncoding(settings map[string]string) (Encoding, error) {
	name := strings.ToLower(settings["encoding"])
	if name == "" {
		return Encoding{}, nil
	}
	if standard, ok := pythonNames[name]; ok {
		name = standard
	}
	named, err := htmlindex.Get(name)
	if err != nil {
		return Encoding{}, fmt.Errorf("encoding=%s is not known: use a name such as windows-1252, shift_jis, gbk or utf-16le", name)
	}
	if named == unicode.UTF8 {
		return Encoding{}, nil
	}
	return Encoding{named}, nil
}

// Codec implements records.Sniffer. Only plain UTF-8 has none, and so can be read by range.
func (e Encoding) Codec(_ *format.Shard, head []byte) *format.Codec {
	compression := format.SniffCodec(head)
	if compression == nil {
		if e.named == nil && !bytes.HasPrefix(head, []byte("\xff\xfe")) && !bytes.HasPrefix(head, []byte("\xfe\xff")) {
			return nil
		}
		compression = &format.Codec{Open: func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(r), nil }}
	}
	return &format.Codec{Hold: compression.Hold + 72<<10, Needs: compression.Memory, Open: func(r io.Reader) (io.ReadCloser, error) {
		plain, err := compression.Open(r)
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{transform.NewReader(plain, e.decoder()), plain}, nil
	}}
}

func (e Encoding) decoder() transform.Transformer {
	if e.named == nil {
		return unicode.BOMOverride(transform.Nop)
	}
	return unicode.BOMOverride(e.named.NewDecoder())
}
