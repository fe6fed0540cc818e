package metadata

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"headrace/internal/base/jsontree"
	"headrace/internal/format"
	"headrace/internal/table"
)

var placeType = arrow.StructOf(
	table.Field("object", arrow.BinaryTypes.String),
	table.Field("offset", arrow.PrimitiveTypes.Int64),
	table.Field("length", arrow.PrimitiveTypes.Int64),
)

// converter makes the table's rows from those of pieces.
type converter struct {
	*columns
	findings
	schema *arrow.Schema
	types  map[int]arrow.DataType
	// direct rows are not for Parquet's writer, and untyped ones keep JSON as text.
	direct, untyped bool
}

func newConverter(columns *columns, pieces []*piece) *converter {
	c := &converter{columns: columns, findings: newFindings(), types: map[int]arrow.DataType{}}
	for _, p := range pieces {
		c.Faults += p.Faults
		for position, shape := range p.Shapes {
			c.shape(position).merge(shape)
		}
		for position, nulls := range p.Nulls {
			c.Nulls[position] = c.Nulls[position] || nulls
		}
	}
	for _, column := range c.all {
		if column.role == typed {
			c.types[column.position] = c.shape(column.position).dataType()
		}
	}
	// No rows at all show the types.
	arrays := c.convert(array.NewRecordBuilder(table.Allocator, c.piece).NewRecordBatch(), nil, 0)
	fields := []arrow.Field{{Name: table.ID}}
	for _, column := range c.all {
		field := table.Field(column.Name, nil)
		if column.role == copied {
			field.Metadata = column.Metadata
		}
		for field.Name == table.ID || field.Name == errorColumn ||
			field.Name != column.Name && slices.ContainsFunc(c.all, func(other tableColumn) bool { return other.Name == field.Name }) {
			field.Name += "_1"
		}
		fields = append(fields, field)
	}
	fields = append(fields, table.Field(errorColumn, nil))[:len(arrays)]
	for i, values := range arrays {
		fields[i].Type = values.DataType()
	}
	version := arrow.MetadataFrom(map[string]string{versionKey: Version})
	c.schema = arrow.NewSchema(fields, &version)
	return c
}

func (c *converter) convert(record arrow.RecordBatch, shard *format.Shard, firstID int64) []arrow.Array {
	ids := make([]int64, record.NumRows())
	for row := range ids {
		ids[row] = firstID + int64(row)
	}
	arrays := append([]arrow.Array{table.Int64s(ids).Array}, c.values(record, shard)...)
	if c.Faults > 0 {
		arrays = append(arrays, record.Column(int(record.NumCols())-1))
	}
	return arrays
}

// values are the columns between the ids and the errors.
func (c *converter) values(record arrow.RecordBatch, shard *format.Shard) (arrays []arrow.Array) {
	faults := record.Column(int(record.NumCols()) - 1)
	for _, column := range c.all {
		values := record.Column(column.position)
		switch role := column.role; {
		case role == copied && c.direct, role == typed && c.untyped:
		case role == copied:
			// Readers fail on a null in a Parquet column of fixed-size lists.
			values = array.MakeFromData(storable(values.Data(), !c.Nulls[column.position]))
		case role == typed:
			values = typedValues(values.(*array.LargeString), c.Shapes[column.position], c.types[column.position])
		case role == placed:
			values = places(values, shard)
		case role == unread:
			values = objectsAlone(faults, shard)
		}
		arrays = append(arrays, values)
	}
	return arrays
}

func typedValues(texts *array.LargeString, shape *shape, dataType arrow.DataType) arrow.Array {
	builder := array.NewBuilder(table.Allocator, dataType)
	var parser jsontree.Parser
	for row := range texts.Len() {
		var parsed *jsontree.Value
		parser.Reset()
		if texts.IsValid(row) {
			parsed, _ = parser.Parse(texts.Value(row)) // a piece holds only what parses
		}
		shape.append(builder, parsed)
	}
	return builder.NewArray()
}

func places(encoded arrow.Array, shard *format.Shard) arrow.Array {
	if list, ok := encoded.(*array.List); ok {
		return withElements(list, places(list.ListValues(), shard))
	}
	builder := array.NewStructBuilder(table.Allocator, placeType)
	for row := range encoded.Len() {
		if encoded.IsNull(row) {
			builder.AppendNull()
		} else {
			appendPlace(builder, shard, format.ParsePlace(encoded.(*array.LargeBinary).Value(row)))
		}
	}
	return builder.NewArray()
}

func objectsAlone(faults arrow.Array, shard *format.Shard) arrow.Array {
	builder := array.NewStructBuilder(table.Allocator, placeType)
	for row := range faults.Len() {
		if faults.IsValid(row) {
			builder.AppendNull()
		} else {
			appendPlace(builder, shard, format.Place{Offset: format.Unknown, Length: format.Unknown})
		}
	}
	return builder.NewArray()
}

func appendPlace(builder *array.StructBuilder, shard *format.Shard, place format.Place) {
	builder.Append(true)
	builder.FieldBuilder(0).(*array.StringBuilder).Append(strings.ToValidUTF8(shard.Part(place.Part).Name, "\ufffd"))
	for i, number := range [...]int64{place.Offset, place.Length} {
		if numbers := builder.FieldBuilder(1 + i).(*array.Int64Builder); number == format.Unknown {
			numbers.AppendNull()
		} else {
			numbers.Append(number)
		}
	}
}

// storable gives values the types that Parquet's writer takes. They come from an Arrow stream, so have no offset.
func storable(data arrow.ArrayData, keepFixedSize bool) arrow.ArrayData {
	dataType, buffers, children := data.DataType(), data.Buffers(), slices.Clone(data.Children())
	for i, child := range children {
		children[i] = storable(child, false)
	}
	asList := func(offset func(row int) int64) {
		offsets := make([]int32, data.Len()+1)
		for row := 0; row < len(offsets) && data.Len() > 0; row++ {
			offsets[row] = int32(offset(row))
		}
		dataType, buffers = arrow.ListOf(children[0].DataType()), []*memory.Buffer{buffers[0], memory.NewBufferBytes(arrow.GetBytes(offsets))}
	}
	switch t := dataType.(type) {
	case *arrow.DurationType:
		dataType = arrow.PrimitiveTypes.Int64
	case *arrow.LargeListType:
		offsets := buffers[1]
		asList(func(row int) int64 { return arrow.GetData[int64](offsets.Bytes())[row] })
	case *arrow.FixedSizeListType:
		if dataType = arrow.FixedSizeListOf(t.Len(), children[0].DataType()); !keepFixedSize {
			asList(func(row int) int64 { return int64(row) * int64(t.Len()) })
		}
	case *arrow.ListType:
		dataType = arrow.ListOf(children[0].DataType())
	case *arrow.MapType:
		entry := children[0].DataType().(*arrow.StructType)
		dataType = arrow.MapOf(entry.Field(0).Type, entry.Field(1).Type)
	case *arrow.StructType:
		fields := t.Fields()
		for i := range fields {
			fields[i].Type = children[i].DataType()
		}
		dataType = arrow.StructOf(fields...)
	case *arrow.NullType:
		return array.MakeArrayOfNull(table.Allocator, arrow.BinaryTypes.String, data.Len()).Data()
	}
	return array.NewData(dataType, data.Len(), buffers, children, data.NullN(), 0)
}
