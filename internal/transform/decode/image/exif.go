package image

import (
	"bytes"
	"encoding/binary"
	"regexp"
)

var (
	exifPrefix     = []byte("Exif\x00\x00")
	xmpPrefix      = []byte("http://ns.adobe.com/xap/1.0/\x00")
	xmpOrientation = regexp.MustCompile(`tiff:Orientation(?:="|>)([1-8])`)
)

// notes are the parts of a file that may say how to turn it.
type notes struct{ exif, xmp []byte }

// orientation runs from 1 to 8. Where it is missing or damaged, the image is upright.
func (n notes) orientation() int {
	if value := directoryOf(bytes.TrimPrefix(n.exif, exifPrefix)).number(tagOrientation, 0); value >= 1 && value <= 8 {
		return int(value)
	} else if found := xmpOrientation.FindSubmatch(n.xmp); value == 0 && found != nil {
		return int(found[1][0] - '0')
	}
	return 1
}

// directory is the first list of tags in a TIFF file or in EXIF data.
type directory struct {
	file, entries []byte
	order         binary.ByteOrder
}

const entryBytes = 12

func directoryOf(file []byte) directory {
	d := directory{file: file, order: binary.LittleEndian}
	if len(file) < 8 {
		return d
	}
	if file[0] == 'M' {
		d.order = binary.BigEndian
	}
	if list := after(file, int64(d.order.Uint32(file[4:]))); len(list) >= 2 {
		d.entries = list[2:min(2+entryBytes*int(d.order.Uint16(list)), len(list))]
	}
	return d
}

// find returns the bytes of a tag's values, as far as the file has them, and how many values it claims.
func (d directory) find(tag uint16) (values []byte, count uint32) {
	for entry := d.entries; len(entry) >= entryBytes; entry = entry[entryBytes:] {
		if d.order.Uint16(entry) != tag {
			continue
		}
		values, count = entry[8:], d.order.Uint32(entry[4:])
		size := int64(count)
		if kind := d.order.Uint16(entry[2:]); kind == 3 || kind == 4 { // of 16 and 32 bits
			size <<= kind - 2
		}
		if size > 4 {
			values = after(d.file, int64(d.order.Uint32(values)))
		}
		return values[:min(size, int64(len(values)))], count
	}
	return nil, 0
}

// number is a tag's first value.
func (d directory) number(tag uint16, absent uint32) uint32 {
	values, count := d.find(tag)
	switch int64(len(values)) / max(1, int64(count)) {
	case 1:
		return uint32(values[0])
	case 2:
		return uint32(d.order.Uint16(values))
	case 4:
		return d.order.Uint32(values)
	}
	return absent
}

func after(data []byte, offset int64) []byte { return data[min(offset, int64(len(data))):] }

func notesOfTIFF(file []byte) notes {
	xmp, _ := directoryOf(file).find(tagXMP)
	return notes{file, xmp}
}

func notesOfPNG(file []byte) (n notes) {
	for chunk := file[8:]; len(chunk) >= 8; chunk = after(chunk, 12+int64(binary.BigEndian.Uint32(chunk))) {
		body := chunk[8:min(8+int64(binary.BigEndian.Uint32(chunk)), int64(len(chunk)))]
		if name := string(chunk[4:8]); name == "eXIf" {
			n.exif = body
		} else if name == "iTXt" && bytes.HasPrefix(body, []byte("XML:com.adobe.xmp\x00")) {
			n.xmp = body
		}
	}
	return n
}

func notesOfWebP(file []byte) notes {
	return notes{chunkOfWebP(file[12:], "EXIF"), chunkOfWebP(file[12:], "XMP ")}
}

// chunkOfWebP returns the content of the first chunk of that name, or nil.
func chunkOfWebP(chunks []byte, name string) []byte {
	for len(chunks) >= 8 {
		size := int64(binary.LittleEndian.Uint32(chunks[4:]))
		if string(chunks[:4]) == name {
			return chunks[8:min(8+size, int64(len(chunks)))]
		}
		chunks = after(chunks, 8+size+size&1)
	}
	return nil
}
