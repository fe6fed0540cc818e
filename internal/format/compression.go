package format

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

var compressedExtensions = []string{".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".zlib", ".zz"}

const (
	codecBuffer = 16 << 10
	// usualWindow is the most that zstd and xz use without options that ask for more.
	usualWindow, largestWindow = 8 << 20, 2 << 30
)

// HasCompressedName reports whether the name promises a codec, as a.jsonl.gz and a.tgz do.
func HasCompressedName(name string) bool {
	return endsInAny(name, compressedExtensions) || endsInAny(name, []string{".tgz", ".tbz", ".tbz2", ".txz", ".tzst"})
}

// Codec undoes the compression of a whole object.
type Codec struct {
	// Hold is a reader's part in Unit.Hold. Saved states hash that, so it must not change.
	Hold int64
	// Needs, if set, knows better than Hold what one open reader takes. See Memory.
	Needs func(head []byte, size int64) int64
	Open  func(io.Reader) (io.ReadCloser, error)
}

// The codecs of whole objects.
var (
	Gzip = &Codec{Hold: 256 << 10, Needs: inflaterNeeds, Open: func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }}
	Zlib = &Codec{Hold: 256 << 10, Needs: inflaterNeeds, Open: zlib.NewReader}
	Zstd = &Codec{Hold: 9 << 20, Needs: zstdNeeds, Open: func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(largestWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}}
	Bzip2 = &Codec{Hold: 4 << 20, Open: func(r io.Reader) (io.ReadCloser, error) {
		return io.NopCloser(bzip2.NewReader(r)), nil
	}}
	XZ = &Codec{Hold: 9 << 20, Needs: xzNeeds, Open: func(r io.Reader) (io.ReadCloser, error) {
		reader, err := xz.NewReader(r)
		return io.NopCloser(reader), err
	}}
)

// SniffCodec recognises gzip, zstd, bzip2 and xz by an object's first bytes. It returns nil for anything else.
func SniffCodec(head []byte) *Codec {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		return Gzip
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")),
		len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18": // a skippable frame, as pzstd starts
		return Zstd
	case len(head) >= 10 && string(head[:3]) == "BZh" && (string(head[4:10]) == "1AY&SY" || head[4] == 0x17):
		return Bzip2
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return XZ
	}
	return nil
}

// Memory estimates what one Reader takes, for an object of a size that starts with head.
func (c *Codec) Memory(head []byte, size int64) int64 {
	if c.Needs == nil {
		return codecBuffer + c.Hold
	}
	return codecBuffer + c.Needs(head, size)
}

func inflaterNeeds([]byte, int64) int64 { return 56 << 10 }

// zstdNeeds goes by the first frame: its window, and five blocks that the decoder works in.
func zstdNeeds(head []byte, size int64) int64 {
	window := uint64(usualWindow)
	for frame := new(zstd.Header); frame.Decode(head) == nil; {
		if frame.Skippable {
			head = head[min(len(head), frame.HeaderSize+int(frame.SkippableSize)):]
			continue
		}
		if window = frame.WindowSize; frame.SingleSegment { // a short frame may be one of many
			window = max(frame.FrameContentSize, uint64(min(size, usualWindow/4)))
		}
		break
	}
	return int64(min(window, largestWindow)+5*min(window, 128<<10)) + 64<<10
}

// xzNeeds finds the dictionary's size after the id of LZMA2, in the header of the first block.
func xzNeeds(head []byte, _ int64) int64 {
	window := int64(usualWindow)
	if _, filter, _ := bytes.Cut(head[min(len(head), 14):min(len(head), 48)], []byte("\x21\x01")); len(filter) > 0 && filter[0] < 40 {
		window = max(window, int64(2|filter[0]&1)<<(filter[0]/2+11))
	}
	return window + 256<<10
}

// EndsCleanly reports whether a codec's error leaves the bytes before it right: the stream was cut short, or something
// else follows a whole member. Damage inside a stream shows only later, often not before the checksum.
func EndsCleanly(err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrHeader) || errors.Is(err, zstd.ErrMagicMismatch)
}

// Reader decompresses r, reading it in large pieces.
func (c *Codec) Reader(r io.Reader) (io.ReadCloser, error) {
	return c.Open(bufio.NewReaderSize(r, codecBuffer))
}

// PlainHead returns as much of an object's start as can be had from head, decompressed if need be.
// For bzip2 and zstd, whose blocks are longer than a head, that may be nothing.
func PlainHead(head []byte) []byte {
	codec := SniffCodec(head)
	if codec == nil {
		return head
	}
	reader, err := codec.Open(bytes.NewReader(head))
	if err != nil {
		return nil
	}
	defer reader.Close()
	plain, _ := io.ReadAll(io.LimitReader(reader, 4<<10)) // the head is cut short, so an error is expected
	return plain
}
