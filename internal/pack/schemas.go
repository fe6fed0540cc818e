package pack

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/manifest"
	"headrace/internal/table"
)

// schemas holds the batches of one writer to one set of columns.
type schemas struct {
	parquet bool
	// base is nil unless this is an append.
	base, seen *arrow.Schema
	probe      *rows
}

func newSchemas(p *Plan) (s *schemas, err error) {
	s = &schemas{parquet: p.Options.Format == Parquet}
	if p.BaseSchema != nil {
		if s.base, err = manifest.DecodeSchema(p.BaseSchema); err != nil {
			return nil, err
		}
	}
	if s.seen = s.base; p.Schema != nil {
		schema, err := manifest.DecodeSchema(p.Schema)
		if err != nil {
			return nil, err
		}
		if s.probe = (&rows{schema: schema, Chunk: table.Build(schema, 0, nil)}); s.seen == nil {
			s.seen = schema
		}
	}
	return s, nil
}

// admit refuses rows that do not fit those before them. It runs before the rows are encoded.
func (s *schemas) admit(r *rows) error {
	if s.base != nil {
		if have, want := sorted(table.Names(r.schema)), sorted(table.Names(s.base)); !slices.Equal(have, want) && (r == s.probe || !isSubset(have, want)) {
			return fmt.Errorf("it has the columns %s, and the new samples have %s", strings.Join(want, ", "), strings.Join(have, ", "))
		}
		r.renumber(s.base)
	}
	if !s.parquet { // whose statistics tell
		r.schema = table.MarkNulls(r.schema, func(i int, _ arrow.Field) bool { return r.Columns[i].Array != nil && r.Columns[i].Array.NullN() > 0 })
	}
	wide, err := unify(s.seen, r.schema)
	if err != nil {
		return err
	}
	for _, field := range wide.Fields() {
		if !s.parquet || s.seen == nil {
			break
		} else if fixed, ok := s.seen.FieldsByName(field.Name); !ok {
			return fmt.Errorf("column %q is not in the first samples, which fix the columns of Parquet: write tar, or give every sample the column", field.Name)
		} else if !fixed[0].Equal(field) {
			return fmt.Errorf("column %q is %s in the first samples, which fix the types of Parquet, and later %s: write tar, or give it one type",
				field.Name, typeName(fixed[0]), typeName(field))
		}
	}
	s.seen = wide
	return nil
}

func isSubset(names, of []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(of, name) })
}

// unify returns columns that hold the values of both. Python's batches show only their own samples' types.
func unify(a, b *arrow.Schema) (*arrow.Schema, error) { return table.Unify(a, b, widen) }

func widen(a, b arrow.Field) (arrow.Field, error) {
	x, y := table.Classes(a), table.Classes(b)
	if len(x) < len(y) {
		a, b, x, y = b, a, y, x
	}
	switch {
	case x != nil && arrow.IsInteger(b.Type.ID()) && slices.Equal(x[:len(y)], y):
		return a, nil
	case !isArray(a) || !isArray(b):
	case table.IsBlob(a) || table.IsBlob(b) || len(table.Shape(a)) > 1 || len(table.Shape(b)) > 1:
		return table.EncodedField(a.Name, table.EncodingNPY), nil
	default:
		a.Metadata, b.Metadata = arrow.Metadata{}, arrow.Metadata{}
	}
	wide, err := table.Widen(a, b)
	if err != nil {
		err = fmt.Errorf("column %q is %s in some samples and %s in others: give it one type", a.Name, typeName(a), typeName(b))
	}
	return wide, err
}

func typeName(field arrow.Field) string {
	switch {
	case table.Encoding(field) != "":
		return table.Encoding(field)
	case table.Shape(field) != nil:
		return fmt.Sprintf("%s %v", field.Type.(arrow.ListLikeType).Elem(), table.Shape(field))
	case table.Classes(field) != nil:
		return fmt.Sprintf("a label of %d classes", len(table.Classes(field)))
	}
	return field.Type.String()
}
