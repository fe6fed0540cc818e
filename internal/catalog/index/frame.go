// Package index keeps what scans found: a record for each shard, with offsets that are read by range, and a
// manifest that replaces listing. docs/stored-formats.md specifies both files.
package index

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/zstd"

	"headrace/internal/format"
)

// Version is the version of both files.
const Version = 1

const (
	recordMagic   = "HRSHARD\n"
	manifestMagic = "HRINDEX\n"
	// prefixSize covers the magic, the version, the body's length and its checksum.
	prefixSize = 20
)

var (
	errForeign = errors.New("it is not a Headrace index")
	errCorrupt = errors.New("the index is damaged: run `headrace index` again")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	decoder, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(format.MaxMetadata))
)

func encodeFrame(magic string, value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if len(text) > format.MaxMetadata {
		return nil, errors.New("the index would take over 1 GiB to describe so many files: index them in several folders, or pack them into shards")
	}
	body := encoder.EncodeAll(text, nil)
	frame := binary.LittleEndian.AppendUint32([]byte(magic), Version)
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(body)))
	frame = binary.LittleEndian.AppendUint32(frame, crc32.Checksum(body, castagnoli))
	return append(frame, body...), nil
}

// frameSize reads the prefix.
func frameSize(magic string, data []byte) (int64, error) {
	if len(data) < prefixSize || string(data[:len(magic)]) != magic {
		return 0, errForeign
	}
	if version := binary.LittleEndian.Uint32(data[8:]); version != Version {
		return 0, fmt.Errorf("the index has version %d, and this Headrace reads version %d: upgrade Headrace", version, Version)
	}
	return prefixSize + int64(binary.LittleEndian.Uint32(data[12:])), nil
}

// frameBody returns the compressed JSON.
func frameBody(magic string, data []byte) ([]byte, error) {
	size, err := frameSize(magic, data)
	if err != nil {
		return nil, err
	}
	if size > int64(len(data)) || crc32.Checksum(data[prefixSize:size], castagnoli) != binary.LittleEndian.Uint32(data[16:]) {
		return nil, errCorrupt
	}
	return data[prefixSize:size], nil
}

func decodeFrame(magic string, data []byte, value any) error {
	body, err := frameBody(magic, data)
	if err != nil {
		return err
	}
	text, err := decoder.DecodeAll(body, nil)
	if err != nil || json.Unmarshal(text, value) != nil {
		return errCorrupt
	}
	return nil
}
