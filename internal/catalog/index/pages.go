package index

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
)

// A page is the first sample's offset (8 bytes), each sample's size (width bytes) and a checksum (4 bytes).
const (
	pageSamples  = 2048
	pageOverhead = 12
)

// paging is the shape of the pages that end a record. A width of zero means no pages.
type paging struct{ count, width int64 }

func pagingOf(offsets []int64) paging {
	p, largest := paging{count: int64(len(offsets)) - 1}, int64(0)
	for i := 1; i < len(offsets); i++ {
		largest = max(largest, offsets[i]-offsets[i-1])
	}
	switch {
	case p.count < 1:
		return paging{}
	case largest > math.MaxUint32:
		p.width = 8
	case largest > math.MaxUint16:
		p.width = 4
	default:
		p.width = 2
	}
	return p
}

func (p paging) pagesSize() int64 {
	if p.width == 0 {
		return 0
	}
	return (p.count+pageSamples-1)/pageSamples*pageOverhead + p.count*p.width
}

// pageStart is where a page begins, counted from the first. A page past the last begins at their end.
func (p paging) pageStart(number int64) int64 {
	return min(number*(pageOverhead+pageSamples*p.width), p.pagesSize())
}

func (p paging) appendPages(out []byte, offsets []int64) []byte {
	out = slices.Grow(out, int(p.pagesSize())+8)
	for first := 0; first < len(offsets)-1; first += pageSamples {
		start := len(out)
		out = binary.LittleEndian.AppendUint64(out, uint64(offsets[first]))
		for i := first; i < min(first+pageSamples, len(offsets)-1); i++ {
			out = binary.LittleEndian.AppendUint64(out, uint64(offsets[i+1]-offsets[i]))
			out = out[:len(out)-8+int(p.width)]
		}
		out = binary.LittleEndian.AppendUint32(out, crc32.Checksum(out[start:], castagnoli))
	}
	return out
}

// appendOffsets adds where a page's row from starts, unless from is negative, and where it and the rows up to to end.
func (p paging) appendOffsets(offsets []int64, page []byte, from, to int64) []int64 {
	offset, sizes := int64(binary.LittleEndian.Uint64(page)), page[8:]
	for row := range to {
		if row == from {
			offsets = append(offsets, offset)
		}
		switch p.width {
		case 2:
			offset += int64(binary.LittleEndian.Uint16(sizes))
		case 4:
			offset += int64(binary.LittleEndian.Uint32(sizes))
		default:
			offset += int64(binary.LittleEndian.Uint64(sizes))
		}
		if sizes = sizes[p.width:]; row >= from {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}
