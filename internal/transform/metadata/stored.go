package metadata

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"golang.org/x/sync/errgroup"

	"headrace/internal/store"
	"headrace/internal/table"
)

// stored is a table that exists already.
type stored struct {
	*file.Reader
	name string
}

// openStored returns nil if there is none. A table with bad samples lacks their sound columns too, so only Whole takes it.
func (j *job) openStored(ctx context.Context, q Query) (*stored, error) {
	path := j.stem + whole
	if q.Whole {
		var err error
		if path, err = j.path(ctx, q.Progress); err != nil {
			return nil, err
		}
	} else if j.check(path) != nil {
		return j.openPublished(ctx)
	}
	reader, err := file.OpenParquetFile(path, false)
	return &stored{reader, path}, err
}

// openPublished reads the table where it lies.
func (j *job) openPublished(ctx context.Context) (*stored, error) {
	object, err := j.published(ctx, whole)
	if object == nil {
		return nil, err
	}
	reader, err := openTable(object.URL(), io.NewSectionReader(objectReader{ctx, object}, 0, object.Size))
	if err == nil {
		err = j.checkRows(reader.NumRows())
	}
	if err != nil {
		j.notifyDamage(object, err)
		return nil, ctx.Err()
	}
	return &stored{reader, object.URL()}, nil
}

type objectReader struct {
	ctx    context.Context
	object *store.Object
}

func (o objectReader) ReadAt(buffer []byte, offset int64) (int, error) {
	if err := o.object.ReadAt(o.ctx, buffer, offset); err != nil {
		return 0, err
	}
	return len(buffer), nil
}

func (s *stored) each(ctx context.Context, q Query, visit Visit) (err error) {
	defer guard(s.name, &err)
	reader, err := pqarrow.NewFileReader(s.Reader, pqarrow.ArrowReadProperties{BatchSize: pieceRows}, table.Allocator)
	if err != nil {
		return s.unreadable(err)
	}
	leaves := s.leaves(q.Paths)
	_, schema, err := reader.GetFieldReaders(ctx, leaves, []int{})
	if err != nil {
		return s.unreadable(err)
	}
	// A whole table has no marks to give.
	give := func(first int64, record arrow.RecordBatch) error {
		if !schema.HasField(errorColumn) {
			fields := append(record.Schema().Fields(), table.Field(errorColumn, arrow.BinaryTypes.LargeString))
			marks := noErrors(int(record.NumRows()))
			record = array.NewRecordBatch(arrow.NewSchema(fields, nil), append(slices.Clone(record.Columns()), marks), record.NumRows())
		}
		return visit(first, record)
	}
	if err := give(0, array.NewRecordBuilder(table.Allocator, schema).NewRecordBatch()); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(4, runtime.GOMAXPROCS(0)))
	var end int64
	for number := range s.NumRowGroups() {
		first := end
		if end += s.MetaData().RowGroup(number).NumRows(); !q.Wanted(first, end) {
			continue
		}
		group.Go(func() (err error) {
			defer guard(s.name, &err)
			records, err := reader.GetRecordReader(ctx, leaves, []int{number})
			if err != nil {
				return s.unreadable(err)
			}
			for ctx.Err() == nil && records.Next() {
				record := records.RecordBatch()
				if err := give(first, record); err != nil {
					return err
				}
				first += record.NumRows()
			}
			if err := records.Err(); err != nil && !errors.Is(err, io.EOF) {
				return s.unreadable(err)
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// leaves has for each path the leaves below the longest start of it that is there. Without any, the ids count the rows.
func (s *stored) leaves(paths [][]string) []int {
	schema, chosen := s.MetaData().Schema, []int{}
	for _, path := range paths {
		for before := len(chosen); len(chosen) == before && len(path) > 0; path = path[:len(path)-1] {
			for leaf := range schema.NumColumns() {
				if startsWith(schema.Column(leaf).ColumnPath(), path) {
					chosen = append(chosen, leaf)
				}
			}
		}
	}
	if len(chosen) == 0 {
		return []int{0}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}

func (s *stored) unreadable(cause error) error {
	return fmt.Errorf("the metadata in %s cannot be read (%w): delete that file, and it is built again", s.name, cause)
}
