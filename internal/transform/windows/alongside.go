package windows

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/read/fetch"
	"headrace/internal/table"
	"headrace/internal/transform/decode"
)

// companion is a stored column with a value for each token.
type companion struct {
	name string
	// number is its place among the columns that are read.
	number int
	// element is int64 for all integers.
	element arrow.DataType
	// ahead is 1 if a window's values start at its second token, as shifted labels do.
	ahead int64
	// shifted means that each value describes the token after its input.
	shifted bool
}

// The first rows tell which columns run alongside the tokens.
const probedRows, probedTokens = 64, 1 << 20

// Masks say which tokens are learnt, and so go with the labels, except those that describe the inputs.
var (
	ofLabels = regexp.MustCompile(`(?i)label|loss|target|mask|weight`)
	ofInputs = regexp.MustCompile(`(?i)attention|attn|pad|special|input`)
)

func holdsNumbers(field arrow.Field) bool {
	list, ok := field.Type.(arrow.ListLikeType)
	return ok && elementOf(list.Elem()) != nil || table.Encoding(field) == table.EncodingNPY
}

// elementOf is the type of a companion's values, or nil for a type that makes no tensor.
func elementOf(stored arrow.DataType) arrow.DataType {
	switch id := stored.ID(); {
	case arrow.IsInteger(id):
		return arrow.PrimitiveTypes.Int64
	case id == arrow.BOOL || arrow.IsFloating(id):
		return stored
	}
	return nil
}

// findCompanions sets the columns that are read with the tokens.
func (c *cutter) findCompanions(ctx context.Context) error {
	tokens, metadata := c.source.Field(0), c.source.Metadata()
	candidates := slices.DeleteFunc(c.parent.Schema.Fields(), func(field arrow.Field) bool {
		return field.Name == tokens.Name || field.Name == inputs || !holdsNumbers(field)
	})
	if c.read = c.source; len(candidates) == 0 {
		return nil
	}
	rows, err := c.firstRows(ctx, arrow.NewSchema(append([]arrow.Field{tokens}, candidates...), &metadata))
	if err != nil {
		return err
	}
	fields := []arrow.Field{tokens}
	for i, field := range candidates {
		seen := look(rows, i+1)
		if list, ok := field.Type.(arrow.ListLikeType); ok {
			seen.element = elementOf(list.Elem())
		}
		needed := slices.Contains([]string{labels, "loss_mask", attention}, field.Name)
		if alongside := seen.equal > seen.unequal || needed && seen.unequal == 0; !alongside && needed {
			return fmt.Errorf("column %q of %s does not have one value for each token of %q, so windows cannot cut it: leave it out with columns=",
				field.Name, c.parent.Source.Label, tokens.Name)
		} else if !alongside || seen.element == nil {
			continue
		}
		c.companions = append(c.companions, &companion{name: field.Name, number: len(fields), element: seen.element})
		fields = append(fields, field)
		c.preshifted = c.preshifted || field.Name == labels && seen.otherThanOwn && !seen.otherThanNext
	}
	for _, each := range c.companions {
		each.shifted = (c.Shift || c.preshifted) && ofLabels.MatchString(each.name) && !ofInputs.MatchString(each.name)
		if each.shifted && !c.preshifted {
			each.ahead = 1
		}
		c.flat = nil
	}
	c.read = arrow.NewSchema(fields, &metadata)
	return nil
}

// firstRows reads the first sound rows that have tokens.
func (c *cutter) firstRows(ctx context.Context, schema *arrow.Schema) (rows []table.Ref, err error) {
	var ids []int64
	for token, end := int64(0), min(probedTokens, c.starts.At(c.parent.Samples)); token < end && len(ids) < probedRows; {
		row := c.rowOf(token)
		ids, token = append(ids, c.parent.ID(row)), c.starts.At(row+1)
	}
	samples, err := fetch.TakeIDs(ctx, c.parent, schema, ids)
	for _, sample := range samples {
		if sample.Fault() == nil {
			rows = append(rows, sample.Ref)
		}
	}
	return rows, err
}

// sighting is how a column compares with the tokens.
type sighting struct {
	// equal and unequal count the rows with as many values as tokens, and with another number.
	equal, unequal int
	element        arrow.DataType
	// Whether any value that is not negative differs from its own token, and from the next.
	otherThanOwn, otherThanNext bool
}

func look(rows []table.Ref, column int) (seen sighting) {
	for _, row := range rows {
		tokens, _ := tokensOf(row.Chunk.Columns[0], row.Row) // cutting reports a bad row
		values, err := valuesOf(row.Chunk.Columns[column], row.Row)
		if err != nil || values.values == nil {
			continue
		} else if values.length != tokens.length {
			seen.unequal++
			continue
		}
		seen.equal, seen.element = seen.equal+1, elementOf(values.values.DataType())
		own, other := make([]int64, tokens.length), make([]int64, tokens.length)
		if !pack(tokens, 0, own) || !pack(values, 0, other) {
			continue
		}
		for i := 0; i+1 < len(own); i++ {
			if other[i] >= 0 {
				seen.otherThanOwn = seen.otherThanOwn || other[i] != own[i]
				seen.otherThanNext = seen.otherThanNext || other[i] != own[i+1]
			}
		}
	}
	return seen
}

// schema has the three columns of every window, and then the other companions.
func (c *cutter) schema() *arrow.Schema {
	fields := []arrow.Field{
		decode.Tokens{Length: c.Length}.Field(inputs),
		decode.Tokens{Length: c.Length, Shifted: c.Shift}.Field(labels),
		decode.Tokens{Length: c.Length, Positions: true}.Field(positions),
	}
	for _, each := range c.companions {
		field := decode.Tokens{Length: c.Length, Shifted: each.shifted}.Field(each.name)
		if each.element.ID() != arrow.INT64 {
			field = decode.WithShift(table.TensorField(each.name, each.element, []int64{c.Length}), each.shifted)
		}
		if each.name == labels {
			fields[1] = field
		} else if each.name != positions {
			fields = append(fields, field)
		}
	}
	return arrow.NewSchema(fields, nil)
}
