package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"headrace/internal/format"
	"headrace/internal/format/member"
	"headrace/internal/table"
)

// Content is a file's bytes, or what is wrong with them.
type Content struct {
	Data  []byte
	Fault error
}

// CheckContent refuses a file that only stands in for its data.
func CheckContent(data []byte) error {
	if len(data) < 1024 && format.IsPointer(data) {
		return format.ErrPointer
	}
	return nil
}

// Build makes n samples from first. Contents matches their FilesOf, and is empty for files that the schema has no Need of.
func (p *Plan) Build(schema *arrow.Schema, first int64, n int, contents []Content) *table.Chunk {
	positions := table.Positions(schema)
	column := func(name string, exists bool) int {
		if i, ok := positions[name]; ok && exists {
			return i
		}
		return -1
	}
	key, content := column(table.Key, true), column(p.content, p.columns == nil)
	names, label := column(namesColumn, p.rule.byFolder), column(labelColumn, p.rule.names != nil)
	var classes []string
	if label >= 0 {
		classes = p.classes(schema.Field(label))
	}
	return table.Build(schema, n, func(row int, out *table.Rows) error {
		sample := first + int64(row)
		files := p.FilesOf(sample, sample+1)
		if key >= 0 {
			appendText(out.Builder(key), p.Key(sample))
		}
		if class, ok := p.rule.classOf(p.Key(sample)); ok && label >= 0 {
			if i, found := slices.BinarySearch(classes, class); found {
				out.Builder(label).(*array.Int64Builder).Append(int64(i))
			}
		}
		if names >= 0 {
			list := out.Builder(names).(*array.ListBuilder)
			list.Append(true)
			for _, file := range files {
				appendText(list.ValueBuilder(), path.Base(p.names[file]))
			}
		}
		if p.columns != nil && contents != nil {
			return p.setFiles(out, schema, positions, files, contents[len(p.FilesOf(first, sample)):])
		} else if content < 0 {
			return nil
		}
		return p.appendContents(out, content, contents[len(p.FilesOf(first, sample)):][:len(files)])
	})
}

func (p *Plan) appendContents(out *table.Rows, column int, contents []Content) error {
	size := 0
	for _, content := range contents {
		if content.Fault != nil {
			return content.Fault
		}
		size += len(content.Data)
	}
	if p.starts == nil {
		out.Blob(column, contents[0].Data)
		return nil
	}
	list := out.Builder(column).(*array.ListBuilder)
	list.Append(true)
	values := list.ValueBuilder().(*array.BinaryBuilder)
	values.ReserveData(size)
	for _, content := range contents {
		values.Append(content.Data)
	}
	return nil
}

func appendText(builder array.Builder, text string) {
	builder.(*array.LargeStringBuilder).Append(strings.ToValidUTF8(text, "\ufffd"))
}

// fieldOf gives a file the type that it has in a WebDataset.
func fieldOf(column, extension string) arrow.Field {
	switch extension {
	case member.Text:
		return table.Field(column, arrow.BinaryTypes.LargeString)
	case member.Integer:
		return table.Field(column, arrow.PrimitiveTypes.Int64)
	case member.JSON:
		return table.EncodedField(column, table.EncodingJSON)
	}
	return table.Field(column, arrow.BinaryTypes.LargeBinary)
}

func (p *Plan) setFiles(out *table.Rows, schema *arrow.Schema, positions map[string]int, files []int, contents []Content) error {
	for i, file := range files {
		at, wanted := positions[p.columns[file]]
		if !wanted {
			continue
		} else if contents[i].Fault != nil {
			return contents[i].Fault
		}
		if err := setFile(out, at, schema.Field(at), contents[i].Data); err != nil {
			return fmt.Errorf(`%s: %w, or pass format_options={"sample": "file"} to take each file's bytes as a sample`, p.names[file], err)
		}
	}
	return nil
}

func setFile(out *table.Rows, at int, field arrow.Field, content []byte) error {
	if out.Has(at) {
		return fmt.Errorf("another file has the same stem and the column %q: rename one", field.Name)
	}
	switch builder := out.Builder(at).(type) {
	case *array.Int64Builder:
		number, err := strconv.ParseInt(string(bytes.TrimSpace(content)), 10, 64)
		if builder.Append(number); err != nil {
			return errors.New("it holds no integer: repair it")
		}
	case *array.LargeStringBuilder:
		isJSON := table.Encoding(field) == table.EncodingJSON
		if isJSON {
			content = bytes.TrimPrefix(content, []byte("\ufeff"))
		}
		if !utf8.Valid(content) {
			return errors.New("it is not UTF-8: repair it")
		} else if isJSON && !json.Valid(content) && !json.Valid([]byte(finite.Replace(string(content)))) {
			return errors.New("it is not JSON: repair it")
		}
		builder.BinaryBuilder.Append(content)
	default:
		out.Blob(at, content)
	}
	return nil
}

// finite lets pass the numbers that Python's json module writes, and JSON lacks.
var finite = strings.NewReplacer("NaN", "0 ", "Infinity", "0 ")
