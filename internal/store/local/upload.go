package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"headrace/internal/store"
)

const (
	// An upload of NAME is the file .NAME.headrace-upload-RANDOM beside it, which readers pass over.
	uploadMark = ".headrace-upload-"
	// putMark starts the name of Put's own file, which does not tell its target.
	putMark = ".headrace-"
)

// Put writes a file without a name or, failing that, a hidden one beside the target, and then names it. It creates missing folders.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	if !s.Durable && ctx.Err() == nil && s.makeFolder(filepath.Dir(key)) == nil && putUnnamed(key, data, s.mode(0o666)) {
		return nil
	}
	file, err := s.create(ctx, key, putMark)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, s.close(file)); err == nil {
		err = s.rename(file.Name(), key)
	}
	if err != nil {
		os.Remove(file.Name())
		return explain(key, err)
	}
	return nil
}

// create opens a new file beside the target, whose name has this start.
func (s *Store) create(ctx context.Context, key, start string) (*os.File, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	folder := filepath.Dir(key)
	if err := s.makeFolder(folder); err != nil {
		return nil, explain(key, err)
	}
	file, err := os.OpenFile(filepath.Join(folder, start+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, s.mode(0o666))
	if err != nil {
		return nil, explain(key, err)
	}
	return file, nil
}

// Begin makes a hidden file beside the target, and any missing folders.
func (s *Store) Begin(ctx context.Context, key string) (store.Upload, error) {
	file, err := s.create(ctx, key, "."+filepath.Base(key)+uploadMark)
	if err != nil {
		return nil, err
	}
	return &upload{store: s, key: key, file: file, ends: map[int]int64{}}, nil
}

// AbortUploads removes the hidden files of uploads, and in folders that prefix covers whole, those of Put.
func (*Store) AbortUploads(ctx context.Context, prefix string) error {
	root, _ := filepath.Split(prefix)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case absent(err):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && path != root && !strings.HasPrefix(path, prefix):
			return fs.SkipDir
		case !entry.IsDir() && isLeftover(path, prefix):
			if err := os.Remove(path); !absent(err) {
				return err
			}
		}
		return ctx.Err()
	})
	if err != nil && ctx.Err() == nil {
		return explain(prefix, err)
	}
	return err
}

func isLeftover(path, prefix string) bool {
	folder, name := filepath.Split(path)
	if cut := strings.LastIndex(name, uploadMark); cut > 0 && name[0] == '.' {
		return strings.HasPrefix(folder+name[1:cut], prefix)
	}
	random, ok := strings.CutPrefix(name, putMark)
	return ok && len(random) == len(rand.Text()) && random == strings.ToUpper(random) && strings.HasPrefix(folder, prefix)
}

// Delete removes a file, and leaves its folder.
func (*Store) Delete(ctx context.Context, key string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Remove(key); err != nil && !absent(err) {
		return explain(key, err)
	}
	return nil
}

type upload struct {
	store *Store
	key   string
	file  *os.File

	mutex sync.Mutex
	ends  map[int]int64
	// The file system has set room aside up to reserved, and has been told to write out what lies before sent.
	reserved, sent int64
}

// A file grows by such steps, which costs less than block by block, and goes to the disk in such pieces.
const mostReserved, sentAtOnce = 32 << 20, 8 << 20

func (u *upload) reserve(end int64) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if end > u.reserved {
		end += min(end, mostReserved)
		reserve(u.file, u.reserved, end-u.reserved)
		u.reserved = end
	}
}

// note records a part, and returns the bytes that are due for the disk, so that Complete has few to wait for.
func (u *upload) note(number int, end int64) (from, to int64) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	u.ends[number], from = end, u.sent
	if u.store.Durable && end-from >= sentAtOnce {
		u.sent = end
	}
	return from, u.sent
}

func (u *upload) PutPart(ctx context.Context, number int, offset int64, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	end := offset + int64(len(data))
	u.reserve(end)
	if _, err := u.file.WriteAt(data, offset); err != nil {
		return explain(u.key, err)
	}
	if from, to := u.note(number, end); from < to {
		startWriting(u.file, from, to-from)
	}
	return nil
}

func (u *upload) Complete(ctx context.Context, parts int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u.mutex.Lock()
	defer u.mutex.Unlock()
	for number := range parts {
		if _, ok := u.ends[number]; !ok {
			return fmt.Errorf("%s: part %d was never written", u.key, number)
		}
	}
	// A network file system may report a failed write only now, and no retry brings those bytes back.
	if err := errors.Join(u.file.Truncate(u.ends[parts-1]), u.store.close(u.file)); err != nil {
		return fmt.Errorf("%s: %w", u.key, err)
	}
	if err := u.store.rename(u.file.Name(), u.key); absent(err) {
		return fmt.Errorf("%s: %w: its upload was dropped, perhaps by another writer of the same folder", u.key, store.ErrNotFound)
	} else if err != nil {
		return explain(u.key, err)
	}
	return nil
}

func (u *upload) Abort(context.Context) error {
	u.file.Close()
	if err := os.Remove(u.file.Name()); err != nil && !absent(err) {
		return explain(u.key, err)
	}
	return nil
}
