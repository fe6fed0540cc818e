package verify

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/manifest"
	"headrace/internal/format"
	"headrace/internal/source"
	"headrace/internal/store"
)

// sums are the SHA-256 checksums that lie beside the data.
type sums struct {
	byObject map[*store.Object]string
	// packed means that they are from the manifest of a pack.
	packed bool
	// missing are the URLs of shards that a SHA256SUMS names, and that are not there.
	missing []string
}

// findSums looks, in each folder that names start from or that has shards, for a pack's manifest or a SHA256SUMS.
func findSums(ctx context.Context, d *dataset.Dataset) (*sums, error) {
	found := &sums{byObject: map[*store.Object]string{}}
	folders := map[string]map[string]string{}
	for _, shard := range d.Shards {
		for _, object := range shard.Objects() {
			prefixes := []string{strings.TrimSuffix(object.Key, object.Name)}
			if object == shard.Object {
				prefixes = append(prefixes, strings.TrimSuffix(object.Key, path.Base(object.Key)))
			}
			for _, prefix := range prefixes {
				folder := source.Folder{Store: object.Store, Prefix: prefix}
				url := folder.URL("")
				if _, seen := folders[url]; !seen {
					var err error
					if folders[url], err = found.read(ctx, folder); err != nil {
						return nil, err
					}
				}
				if sum, ok := folders[url][object.Key[len(prefix):]]; ok {
					found.byObject[object] = sum
				}
			}
		}
	}
	homes := d.Source.Homes()
	if len(homes) == 0 || homes[0].Selection != "" || d.Shards[0].Object == nil || found.packed {
		return found, nil
	}
	return found, found.findMissing(ctx, homes[0].Folder, folders[homes[0].Folder.URL("")], path.Ext(d.Shards[0].Object.Key))
}

// findMissing goes by the shards' extension, as a SHA256SUMS may also name an archive that was unpacked and deleted.
func (s *sums) findMissing(ctx context.Context, folder source.Folder, byName map[string]string, extension string) error {
	listed := map[string]bool{}
	for object := range s.byObject {
		listed[object.Key] = true
	}
	for name := range byName {
		if path.Ext(name) != extension || listed[folder.Key(name)] {
			continue
		}
		if _, err := folder.Store.Stat(ctx, folder.Key(name)); errors.Is(err, store.ErrNotFound) {
			s.missing = append(s.missing, folder.URL(name))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *sums) read(ctx context.Context, folder source.Folder) (map[string]string, error) {
	byName := map[string]string{}
	m, err := manifest.Read(ctx, folder)
	if m != nil || err != nil {
		for i := 0; err == nil && i < len(m.Shards); i++ {
			byName[m.Shards[i].Name], s.packed = m.Shards[i].SHA256, true
		}
		return byName, err
	}
	text, _, err := format.ReadOptional(ctx, folder, "SHA256SUMS")
	for line := range strings.Lines(string(text)) {
		// The sum, a space, a mark for the mode, and the name.
		if digits := 2 * sha256.Size; len(line) > digits+2 && line[digits] == ' ' {
			byName[strings.TrimPrefix(strings.TrimRight(line[digits+2:], "\r\n"), "./")] = strings.ToLower(line[:digits])
		}
	}
	return byName, err
}

func (c *checker) checksum(ctx context.Context, object *store.Object, want string) error {
	defer c.advance(object.Size)
	// An index may describe the object as it was, and here its bytes are to speak.
	info, err := object.Store.Stat(ctx, object.Key)
	if err != nil {
		return err
	}
	body, err := (&store.Object{Store: object.Store, Key: object.Key, Size: info.Size, Version: info.Version}).Open(ctx, 0, info.Size)
	if err != nil {
		return err
	}
	defer body.Close()
	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, body, make([]byte, min(info.Size+1, 256<<10))); err != nil {
		return err
	}
	c.report.count(&c.report.Checksums)
	switch got := hex.EncodeToString(hash.Sum(nil)); {
	case info.Size < object.Size:
		return fmt.Errorf("%s has %d of its %d bytes: it is truncated, so copy it again", object.URL(), info.Size, object.Size)
	case got != want:
		c.report.add(wrongChecksum, fmt.Sprintf("%s has the SHA-256 %s, and was written with %s: copy it again", object.URL(), got, want))
	}
	return nil
}

// sumsAlone finds all the damaged shards of packed data that does not even open. For other data it returns cause.
func sumsAlone(ctx context.Context, options dataset.Options, r *Report, cause error) (*Report, error) {
	if len(options.Sources) != 1 || ctx.Err() != nil {
		return nil, cause
	}
	folder, err := source.Access{Options: options.StorageOptions, Notify: options.Notify}.OpenFolder(ctx, options.Sources[0])
	if err != nil {
		return nil, cause
	}
	m, _ := manifest.Read(ctx, folder) // if the manifest is at fault, cause says so
	if m == nil {
		return nil, cause
	}
	c := &checker{report: r, advance: func(int64) {}}
	var group errgroup.Group
	group.SetLimit(16)
	for _, shard := range m.Shards {
		object := &store.Object{Store: folder.Store, Key: folder.Key(shard.Name), Size: shard.Size}
		group.Go(func() error { return c.note(&format.Shard{Object: object}, c.checksum(ctx, object, shard.SHA256)) })
		r.Bytes += shard.Size
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if r.Format, r.Shards = m.Format, len(m.Shards); !r.finish().Damaged() {
		return nil, cause
	}
	return r, nil
}
