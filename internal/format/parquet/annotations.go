package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// Fields of a schema's element.
const childrenField, convertedTypeField, logicalTypeField = 5, 6, 10

// parseElements has arrow-go read the schema from a footer with no rows.
func parseElements(elements []byte) (root *schema.GroupNode, err error) {
	err = guarded(func() error {
		parsed, err := metadata.NewFileMetaData(slices.Concat([]byte("\x15\x02\x19"), elements, []byte("\x16\x00\x19\x0c\x00")), nil)
		if err == nil {
			root = parsed.Schema.Root()
		}
		return err
	})
	return root, err
}

// withKnownAnnotations drops the logical types that are unknown, or do not suit their physical type.
// The format has readers give such a column as it is stored, and arrow-go refuses the file.
func withKnownAnnotations(elements []byte) []byte {
	var kept [][]byte
	t := &thrift{data: elements, kind: kindList}
	t.each(func() {
		start := t.pos
		t.skip()
		element := elements[start:t.pos]
		for _, field := range []int64{logicalTypeField, convertedTypeField} {
			if !isUnderstood(element) {
				element = withoutField(element, field)
			}
		}
		kept = append(kept, element)
	})
	return listOf(kept...)
}

// isUnderstood tries an element as a schema's only column. A group gets a leaf as its only child.
func isUnderstood(element []byte) bool {
	const root, leaf, oneChild = "\x48\x01r\x15\x02\x00", "\x15\x02\x25\x00\x18\x01a\x00", "\x05\x0a\x02"
	children, t := int64(0), &thrift{data: element, kind: kindStruct}
	t.fields(func(id int64) {
		if id == childrenField {
			children = t.int()
		}
	})
	elements := [][]byte{[]byte(root), element}
	if children > 0 {
		elements = [][]byte{[]byte(root), append([]byte(oneChild), withoutField(element, childrenField)...), []byte(leaf)}
	}
	_, err := parseElements(listOf(elements...))
	return err == nil
}

// withoutField writes a struct again, with each field's id in full.
func withoutField(encoded []byte, dropped int64) (rest []byte) {
	t := &thrift{data: encoded, kind: kindStruct}
	t.fields(func(id int64) {
		start, kind := t.pos, t.kind
		if t.skip(); id != dropped {
			rest = append(binary.AppendVarint(append(rest, kind), id), encoded[start:t.pos]...)
		}
	})
	return append(rest, 0)
}

func listOf(structs ...[]byte) []byte {
	return append(binary.AppendUvarint([]byte{0xf0 | kindStruct}, uint64(len(structs))), slices.Concat(structs...)...)
}
