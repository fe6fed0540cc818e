package csv

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format/text"
	"headrace/internal/table"
)

// plan matches a shard's cells to a schema. Decoders share it.
type plan struct {
	habits
	// targets has each cell's column in the schema, or -1.
	targets   []int
	selection bool
}

type decoder struct {
	*plan
	dialect *dialect
	cut     row
	scratch []byte
	strings text.Strings
}

// Decoder implements records.Dialect.
func (d *dialect) Decoder(extra []byte, schema *arrow.Schema) (func([]byte, *table.Rows) error, error) {
	decoder, err := d.newDecoder(extra, schema)
	if err != nil {
		return nil, err
	}
	return decoder.row, nil
}

func (d *dialect) newDecoder(extra []byte, schema *arrow.Schema) (*decoder, error) {
	key := planKey{string(extra), schema}
	p, ok := d.plans.Get(key)
	if !ok {
		h, err := habitsOf(extra)
		if err != nil {
			return nil, err
		}
		p = &plan{habits: h, selection: table.IsSelection(schema)}
		positions := table.Positions(schema)
		for _, name := range h.Names {
			target, ok := positions[name]
			if !ok {
				target = -1
			} else if field := schema.Field(target); !arrow.TypeEqual(kindsOf(field).field(name).Type, field.Type) {
				return nil, fmt.Errorf("column %q cannot be read from CSV as %s", name, field.Type)
			}
			p.targets = append(p.targets, target)
		}
		d.plans.Add(key, p)
	}
	return &decoder{plan: p, dialect: d, cut: row{cells: make([]cell, 0, len(p.Names))}}, nil
}

func (d *decoder) row(sample []byte, out *table.Rows) error {
	d.split(sample, &d.cut)
	if err := d.dialect.checkRow(&d.habits, &d.cut, sample[:d.cut.length]); err != nil {
		return err
	}
	for i, c := range d.cut.cells {
		if target := d.targets[i]; target >= 0 {
			if err := d.cell(d.Names[i], d.value(c, &d.scratch), out.Builder(target)); err != nil {
				return err
			}
		} else if !d.selection && d.parse(c.text, d.dialect.nulls).kind != 0 {
			return fmt.Errorf("there is a new column %q: %w", d.Names[i], table.ErrUnseen)
		}
	}
	return nil
}

func (d *decoder) cell(name string, value []byte, builder array.Builder) error {
	if b, ok := builder.(*array.LargeStringBuilder); ok {
		if !utf8.Valid(value) {
			return fmt.Errorf("in column %q %w", name, text.ErrEncoding)
		} else if !isAmong(value, d.dialect.nulls) {
			d.strings.Append(b, value)
		}
		return nil
	}
	parsed := d.parse(value, d.dialect.nulls)
	if parsed.kind == 0 || appendScalar(builder, parsed) {
		return nil
	}
	_, given := d.dialect.types[name]
	switch {
	case given && appendScalar(builder, d.coerce(value, parsed, builder.Type().ID())):
		return nil
	case parsed.kind == kindError:
		return badCell(fmt.Sprintf("column %q has the spreadsheet error %s: mend the cell, set nulls=%s to read it as null, "+
			"or set types=%[1]s:string to read the column as text", name, text.Excerpt(value), bytes.TrimSpace(value)))
	case given:
		return badCell(fmt.Sprintf("column %q has %s where %s is expected: change the setting types, or set nulls, decimal or thousands",
			name, text.Excerpt(value), builder.Type()))
	case parsed.kind == kindDebitInt && builder.Type().ID() == arrow.INT64:
		return badCell(fmt.Sprintf("column %q has %s among integers: set types=%[1]s:int64 to read it as %[3]d, or types=%[1]s:string to read the column as text",
			name, text.Excerpt(value), parsed.integer))
	}
	return fmt.Errorf("column %q has %s where %s is expected: %w", name, text.Excerpt(value), builder.Type(), table.ErrUnseen)
}

func appendScalar(builder array.Builder, value scalar) (fits bool) {
	switch b := builder.(type) {
	case *array.Int64Builder:
		if fits = value.kind == kindInt || value.kind == kindWide; fits {
			b.Append(value.integer)
		}
	case *array.Float64Builder:
		if fits = value.kind&(kindInt|kindFloat|kindDebitInt|kindDebitFloat) != 0; fits {
			b.Append(value.float)
		}
	case *array.BooleanBuilder:
		if fits = value.kind == kindBool; fits {
			b.Append(value.integer != 0)
		}
	}
	return fits
}

// coerce takes the liberties that a type named by the user allows: 007, 7.0 and $7 as 7, (7) as -7, 1 as true, and rounding to a float.
func (n notation) coerce(value []byte, parsed scalar, to arrow.Type) scalar {
	value, _ = withMinusFirst(withoutCurrency(value))
	plain, _ := n.plain(value, nil)
	switch to {
	case arrow.INT64:
		whole, fraction, _ := bytes.Cut(plain, []byte("."))
		if integer, err := strconv.ParseInt(string(whole), 10, 64); err == nil && len(bytes.Trim(fraction, "0")) == 0 {
			return scalar{kind: kindInt, integer: integer}
		}
	case arrow.FLOAT64:
		if float, err := strconv.ParseFloat(string(plain), 64); err == nil {
			return scalar{kind: kindFloat, float: float}
		}
	case arrow.BOOL:
		if parsed.kind == kindInt && (parsed.integer == 0 || parsed.integer == 1) {
			parsed.kind = kindBool
		}
	}
	return parsed
}
