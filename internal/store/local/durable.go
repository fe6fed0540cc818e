package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

func (s *Store) close(file *os.File) error {
	if !s.Durable {
		return file.Close()
	}
	err := file.Sync()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		err = nil // some file systems, such as those over buckets, have no such call
	}
	return errors.Join(err, file.Close())
}

func (s *Store) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return s.keepEntry(to)
}

// keepEntry makes a new name in a folder last.
func (s *Store) keepEntry(path string) error {
	if !s.Durable {
		return nil
	}
	folder, err := os.Open(filepath.Dir(path))
	if errors.Is(err, fs.ErrPermission) {
		return nil // a folder may be written by those who may not read it
	} else if err != nil {
		return err
	}
	return s.close(folder)
}

func (s *Store) makeFolder(folder string) error {
	var missing []string
	for path := folder; s.Durable && path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !absent(err) {
			break
		}
		missing = append(missing, path)
	}
	err := os.MkdirAll(folder, s.mode(0o777))
	for i := 0; err == nil && i < len(missing); i++ {
		err = s.keepEntry(missing[i])
	}
	return err
}
