// Package metadata builds a dataset's table of small fields and of the places of its blobs, as one Parquet file.
// Shards are read into pieces, in parallel; once those have shown the types of JSON fields, they become the table.
// docs/stored-formats.md describes it.
package metadata

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/gofrs/flock"

	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/index"
)

// Version is that of the table's layout. It is in the file's name, and in its metadata under versionKey.
const Version = "1"

const (
	versionKey = "headrace.metadata.version"
	// errorColumn is only in a table that has bad samples. It holds what is wrong with each, and is null for the others.
	errorColumn = "__error__"

	folderName = "metadata"
	// A table with bad samples has its own name, as it serves only those who skip them.
	whole, marked = ".parquet", "-skipped.parquet"
)

// Progress hears how many samples are done.
type Progress func(done, total int64)

// job is the work on one dataset's table.
type job struct {
	*dataset.Dataset
	index   *index.Index
	columns *columns
	// stem starts the names of the table and its lock, in folder.
	folder, stem string
	notify       func(string)
}

func newJob(ctx context.Context, d *dataset.Dataset) (j *job, err error) {
	if err := d.Root().NeedCounts("metadata table"); err != nil {
		return nil, err
	}
	j = &job{notify: d.Root().Notify}
	if j.Dataset, j.index, err = d.Whole(); err != nil {
		return nil, err
	}
	cache, err := index.CacheFolder(ctx)
	if err != nil {
		return nil, err
	}
	j.columns, j.folder = columnsOf(j.Schema, j.Format), cache.Key(folderName)
	if j.index == nil {
		j.stem, err = j.Identity(ctx)
		return j, err
	}
	keys, err := j.index.CacheKeys(ctx, j.Source)
	j.stem = filepath.Join(j.folder, digest(j.index.ContentKey(), strings.Join(keys, " ")))
	return j, err
}

func digest(parts ...string) string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return "v" + Version + "-" + hex.EncodeToString(hash[:16])
}

// Path returns the local file that holds the table of d.Root(), with all its columns. It comes from the cache folder,
// from beside the index, or else from the data. Processes that share a cache folder do that work once between them.
func Path(ctx context.Context, d *dataset.Dataset, progress Progress) (string, error) {
	j, err := newJob(ctx, d)
	if err != nil {
		return "", err
	}
	return j.path(ctx, progress)
}

func (j *job) path(ctx context.Context, progress Progress) (string, error) {
	if j.index == nil {
		return "", fmt.Errorf("%s is read as %s, for which the engine builds no metadata table", j.Source.Label, j.Format)
	} else if path := j.cached(); path != "" {
		return path, nil
	} else if err := os.MkdirAll(j.folder, 0o700); err != nil {
		return "", fmt.Errorf("the metadata table needs a cache folder (set XDG_CACHE_HOME to one that can be written): %w", err)
	}
	lock := flock.New(j.stem + ".lock")
	defer lock.Close()
	// Where the file system has no locks, each process builds its own, and renames it into place.
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	alone := err == nil
	if path := j.cached(); path != "" {
		return path, nil
	}
	if path, err := j.fetch(ctx); path != "" || err != nil {
		return path, err
	}
	pieces, err := j.readPieces(ctx, progress)
	if err != nil {
		return "", err
	}
	path, err := j.write(ctx, pieces)
	if err == nil && alone {
		for _, p := range pieces {
			p.remove()
		}
	}
	return path, err
}

func (j *job) suffixes() []string {
	if j.SkipErrors {
		return []string{whole, marked}
	}
	return []string{whole}
}

func (j *job) cached() string {
	for _, suffix := range j.suffixes() {
		if j.check(j.stem+suffix) == nil {
			return j.stem + suffix
		}
	}
	return ""
}

// check refuses a file that is cut short, or is not this table.
func (j *job) check(path string) error {
	rows, err := rowsOf(path)
	if err != nil {
		return err
	}
	return j.checkRows(rows)
}

func (j *job) checkRows(rows int64) error {
	if rows != j.Samples {
		return fmt.Errorf("it has %d rows, for %d samples", rows, j.Samples)
	}
	return nil
}

func rowsOf(path string) (int64, error) {
	opened, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer opened.Close()
	reader, err := openTable(path, opened)
	if err != nil {
		return 0, err
	}
	return reader.NumRows(), nil
}

func openTable(name string, from parquet.ReaderAtSeeker) (reader *file.Reader, err error) {
	defer guard(name, &err)
	if reader, err = file.NewParquetReader(from); err != nil {
		return nil, err
	}
	if version := reader.MetaData().KeyValueMetadata().FindValue(versionKey); version == nil || *version != Version {
		return nil, fmt.Errorf("it is no metadata table of version %s", Version)
	}
	return reader, nil
}

// guard turns a library's panic on bad input into an error.
func guard(name string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: cannot make a metadata table of it: %v", name, cause)
	}
}

// writeFile makes path appear whole, or not at all.
func writeFile(path string, fill func(*os.File) error) error {
	temporary := fmt.Sprintf("%s.%s.tmp", path, rand.Text())
	out, err := os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	defer out.Close()
	if err := fill(out); err != nil {
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
