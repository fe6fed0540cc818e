package csv

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format/text"
	"headrace/internal/table"
)

// kinds is a set of the kinds of value that a column has. A null adds nothing.
type kinds uint8

const (
	kindBool kinds = 1 << iota
	kindInt
	// kindWide is an int64 that a float64 would round.
	kindWide
	kindFloat
	kindText
	// kindError is a spreadsheet's error, such as #DIV/0!.
	kindError
	// kindDebitInt and kindDebitFloat are negative numbers as accounts have them: (2) and 2.25-.
	kindDebitInt
	kindDebitFloat

	// undecided kinds are text, unless the column has plain numbers and no other text.
	undecided = kindError | kindDebitInt | kindDebitFloat
)

// undecidedKey keeps the kinds of a column that has only undecided ones, as another shard may have its numbers.
const undecidedKey = "headrace.undecided_cells"

func (k kinds) isNumber() bool { return k&^undecided != 0 && k&(kindBool|kindText) == 0 }

// field has the narrowest type that loses none of the values.
func (k kinds) field(name string) arrow.Field {
	field := table.Field(name, arrow.BinaryTypes.LargeString)
	fractions := k&(kindFloat|kindDebitFloat) != 0
	switch {
	case k == 0:
		field.Type = arrow.Null
	case k&^undecided == 0:
		field.Metadata = arrow.NewMetadata([]string{undecidedKey}, []string{strconv.Itoa(int(k))})
	case k&^kindError == kindBool:
		field.Type = arrow.FixedWidthTypes.Boolean
	case !k.isNumber(), fractions && k&kindWide != 0:
	case fractions:
		field.Type = arrow.PrimitiveTypes.Float64
	case k&kindWide != 0:
		return text.MarkWide(table.Field(name, arrow.PrimitiveTypes.Int64))
	default:
		field.Type = arrow.PrimitiveTypes.Int64
	}
	return field
}

func kindsOf(field arrow.Field) kinds {
	switch field.Type.ID() {
	case arrow.NULL:
		return 0
	case arrow.BOOL:
		return kindBool
	case arrow.INT64:
		if text.HasWide(field) {
			return kindWide
		}
		return kindInt
	case arrow.FLOAT64:
		return kindFloat
	}
	if noted, ok := field.Metadata.GetValue(undecidedKey); ok {
		k, _ := strconv.Atoi(noted)
		return kinds(k)
	}
	return kindText
}
