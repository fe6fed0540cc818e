package tar

import (
	"context"
	"errors"
	"io"

	"headrace/internal/format"
	"headrace/internal/format/records"
	"headrace/internal/store"
)

// ErrCompressed is a tar whose members have no offsets.
var ErrCompressed = errors.New("a compressed tar can only be read from its start: decompress it, or mount it without --archives")

// File is a regular member, whose content is Size bytes of the archive from Offset.
type File struct {
	Name         string
	Offset, Size int64
}

// Files lists the regular members of a plain tar in stored order, and counts its links.
func Files(ctx context.Context, object *store.Object) (files []File, links int, err error) {
	err = records.Walk(ctx, object, func(in *records.Input) error {
		data, err := in.Peek(blockSize)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case startsWithZeros(data):
			if err = checkZeros(in); err == nil {
				err = skipEndMarker(in)
			}
		case in.Offset() > 0:
			err = nil
		case dialect{}.Codec(nil, data) != nil:
			err = ErrCompressed
		default:
			_, err = dialect{}.Begin(in)
		}
		if err != nil {
			return err
		}
		// A file is never held whole, so it may be larger than a sample.
		m, err := peekMember(in)
		if err != nil && m.size <= format.MaxSample {
			return err
		}
		headers, _ := in.Peek(0)
		if kind := headers[m.skip-blockSize+156]; kind == '1' || kind == '2' {
			links++
		} else if m.regular {
			name := part{member: m, stem: m.name}.appendKey(nil)
			files = append(files, File{Name: string(name), Offset: in.Offset() + m.skip, Size: m.size})
		}
		for left := m.length(); left > 0; left -= format.MaxSample {
			if err := in.Skip(min(left, format.MaxSample)); err != nil {
				return err
			}
		}
		return nil
	})
	return files, links, err
}
