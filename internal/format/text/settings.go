package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/table"
)

// Count reads a setting that is a number of lines.
func Count(settings map[string]string, key string) (int, error) {
	if settings[key] == "" {
		return 0, nil
	}
	n, err := strconv.Atoi(settings[key])
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%s=%s: it must be a number of lines", key, settings[key])
	}
	return n, nil
}

// Choice reads a setting that is one of some words, or absent.
func Choice(settings map[string]string, key string, words ...string) (string, error) {
	word := strings.ToLower(settings[key])
	if word != "" && !slices.Contains(words, word) {
		return "", fmt.Errorf("%s=%s: it must be one of %q", key, settings[key], words)
	}
	return word, nil
}

var namedTypes = map[string]arrow.DataType{
	"string": arrow.BinaryTypes.LargeString, "int64": arrow.PrimitiveTypes.Int64,
	"float64": arrow.PrimitiveTypes.Float64, "bool": arrow.FixedWidthTypes.Boolean,
	"list<float64>": arrow.ListOf(arrow.PrimitiveTypes.Float64),
}

// ParseTypes reads the setting types, such as "zip:string,score:float64", into fields by name.
func ParseTypes(settings map[string]string) (map[string]arrow.Field, error) {
	fields := map[string]arrow.Field{}
	if settings["types"] == "" {
		return fields, nil
	}
	for pair := range strings.SplitSeq(settings["types"], ",") {
		colon := strings.LastIndexByte(pair, ':')
		name, word := strings.TrimSpace(pair[:max(colon, 0)]), strings.TrimSpace(pair[colon+1:])
		switch {
		case colon >= 0 && word == "json":
			fields[name] = table.EncodedField(name, table.EncodingJSON)
		case colon >= 0 && namedTypes[word] != nil:
			fields[name] = table.Field(name, namedTypes[word])
		default:
			return nil, fmt.Errorf("types: %q must be COLUMN:TYPE, with string, int64, float64, bool, list<float64> or json as the type", pair)
		}
	}
	return fields, nil
}
