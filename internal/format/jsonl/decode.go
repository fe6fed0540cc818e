package jsonl

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format/text"
	"headrace/internal/table"
)

// plan is a schema made ready for decoding. Decoders share it.
type plan struct {
	schema    *arrow.Schema
	root      shape
	selection bool
}

type decoder struct {
	scanner
	*plan
	dialect *dialect
	strings text.Strings
}

// misfit is a sound value that its column cannot hold.
type misfit string

func (m misfit) Error() string { return string(m) }

// Decoder implements records.Dialect.
func (d *dialect) Decoder(_ []byte, schema *arrow.Schema) (func([]byte, *table.Rows) error, error) {
	decoder, err := d.newDecoder(schema)
	if err != nil {
		return nil, err
	}
	return decoder.row, nil
}

func (d *dialect) newDecoder(schema *arrow.Schema) (*decoder, error) {
	p := d.lastPlan.Load()
	if p == nil || p.schema != schema {
		p = &plan{schema: schema, selection: table.IsSelection(schema)}
		for _, field := range schema.Fields() {
			column := shapeOf(field)
			if !arrow.TypeEqual(column.column().Type, field.Type) {
				return nil, fmt.Errorf("column %q cannot be read from JSON as %s", field.Name, field.Type)
			}
			if _, given := d.types[field.Name]; given && column.element != nil {
				column.element.nested = false // the user has asked for integers to be floats
			}
			p.root.add(column)
		}
		d.lastPlan.Store(p)
	}
	return &decoder{scanner: scanner{replaceSurrogates: d.replaceSurrogates}, plan: p, dialect: d}, nil
}

func (d *decoder) row(sample []byte, out *table.Rows) (err error) {
	d.startRow(sample)
	switch {
	case d.dialect.column != "":
		name := []byte(d.dialect.column)
		err = d.cell(d.root.find(name), name, out, 0)
	case d.peek() == '{':
		err = d.cells(out)
	default:
		err = fmt.Errorf("the row %s is not a JSON object: remove it, or %s", text.Excerpt(sample[:text.LineEnd(sample)]), wholeValues)
	}
	if err != nil {
		return err
	}
	return d.endRow()
}

func (d *decoder) cells(out *table.Rows) error {
	guess := 0
	more, err := d.enter('}', 0)
	for ; more; more, err = d.more('}') {
		i, name, err := d.member(&d.root, guess)
		if err == nil {
			err = d.cell(i, name, out, 1)
		}
		if err != nil {
			return err
		}
		if i >= 0 {
			guess = i + 1
		}
	}
	return err
}

func (d *decoder) cell(i int, name []byte, out *table.Rows, depth int) error {
	if i < 0 && d.selection {
		return d.skip(depth)
	} else if i < 0 {
		return d.unlessBroken(fmt.Errorf("there is a new column %q: %w, or set types=%[1]s:json to take it", string(name), table.ErrUnseen))
	}
	column := d.root.fields[i]
	if out.Has(i) {
		return fmt.Errorf("the row has the key %q twice, and either value may be meant", column.name)
	}
	err := d.value(column, out.Builder(i), depth)
	if err == nil {
		return nil
	}
	if !errors.As(err, new(misfit)) {
		return err
	}
	if _, given := d.dialect.types[column.name]; given {
		return d.unlessBroken(fmt.Errorf("column %q %w: change the setting types", column.name, err))
	}
	return d.unlessBroken(fmt.Errorf("column %q %w: %w, or set types=%[1]s:json to take any value", column.name, err, table.ErrUnseen))
}

// unlessBroken prefers the fault of a broken row, whose columns a scan does not note.
func (d *decoder) unlessBroken(unseen error) error {
	d.at = 0
	err := d.check(0)
	if err == nil {
		err = d.endRow()
	}
	return cmp.Or(err, unseen)
}

func (d *decoder) value(place *shape, builder array.Builder, depth int) error {
	c := d.peek()
	start := d.at
	switch {
	case c == 'n':
		builder.AppendNull()
		return d.word("null")
	case place.kind == kindString && c == '"':
		value, err := d.rawString()
		if err == nil {
			value, err = d.unescape(value, d.replaceSurrogates)
		}
		d.strings.Append(builder.(*array.LargeStringBuilder), value)
		return err
	case place.kind == kindInt:
		if k, n, err := d.number(); err == nil && k == kindInt {
			builder.(*array.Int64Builder).Append(n)
			return nil
		}
	case place.kind == kindFloat:
		if k, n, err := d.number(); err == nil && place.covers(k, text.IsWide(n)) {
			value, _ := strconv.ParseFloat(string(d.data[start:d.at]), 64) // past the range it is infinite, as in Python
			builder.(*array.Float64Builder).Append(value)
			return nil
		}
	case place.kind == kindBool && (c == 't' || c == 'f'):
		value, err := d.boolean()
		builder.(*array.BooleanBuilder).Append(value)
		return err
	case place.kind == kindList && c == '[':
		return d.list(place, builder.(*array.ListBuilder), depth)
	case place.kind == kindStruct && c == '{':
		return d.object(place, builder.(*array.StructBuilder), depth)
	case place.kind == kindJSON:
		err := d.check(depth)
		value := d.data[start:d.at]
		if d.replaceSurrogates {
			value = withoutLoneSurrogates(value)
		}
		d.strings.Append(builder.(*array.LargeStringBuilder), value)
		return err
	}
	d.at = start
	if err := d.skip(depth); err != nil {
		return err
	}
	return misfit(fmt.Sprintf("has %s where %s is expected", text.Excerpt(d.data[start:d.at]), builder.Type()))
}

func (d *decoder) list(place *shape, builder *array.ListBuilder, depth int) error {
	builder.Append(true)
	elements := builder.ValueBuilder()
	more, err := d.enter(']', depth)
	for ; more; more, err = d.more(']') {
		if err := d.value(place.element, elements, depth+1); err != nil {
			return err
		}
	}
	return err
}

func (d *decoder) object(place *shape, builder *array.StructBuilder, depth int) error {
	const otherKeys = misfit("has an object with other keys than the rest")
	builder.Append(true)
	count := 0
	more, err := d.enter('}', depth)
	for ; more; more, err = d.more('}') {
		i, _, err := d.member(place, count)
		if err != nil {
			return err
		} else if i != count {
			return otherKeys
		}
		if err := d.value(place.fields[i], builder.FieldBuilder(i), depth+1); err != nil {
			return err
		}
		count++
	}
	if err == nil && count < len(place.fields) {
		return otherKeys
	}
	return err
}
