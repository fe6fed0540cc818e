package csv

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format/text"
	"headrace/internal/table"
)

var settingKeys = []string{"decimal", "delimiter", "empty_rows", "encoding", "header", "names", "nulls", "quote",
	"skip_after_header", "skip_rows", "thousands", "totals", "types", "data_shape", "dtype", "label_csv", "label_shape"}

// none is a delimiter or a quote that no line holds.
const none = '\n'

var characterNames = map[string]byte{"tab": '\t', `\t`: '\t', "space": ' ', "comma": ',', "semicolon": ';',
	"pipe": '|', "point": '.', "none": none}

// settings are the user's choices. A zero leaves the choice to the data.
type settings struct {
	text.Encoding
	delimiter, quote, decimal, thousands byte
	// header is "true", "false" or empty, and totals is "skip", "keep" or empty.
	header, totals            string
	skipRows, skipAfterHeader int
	keepEmptyRows             bool
	names, nulls              []string
	types                     map[string]arrow.Field

	preferTabs, oneFile bool
}

func parseSettings(given map[string]string) (settings, error) {
	var s settings
	var emptyRows string
	var errs [11]error
	s.Encoding, errs[0] = text.ParseEncoding(given)
	s.delimiter, errs[1] = parseCharacter(given, "delimiter")
	s.quote, errs[2] = parseCharacter(given, "quote")
	s.decimal, errs[3] = parseCharacter(given, "decimal")
	s.thousands, errs[4] = parseCharacter(given, "thousands")
	s.header, errs[5] = text.Choice(given, "header", "true", "false")
	emptyRows, errs[6] = text.Choice(given, "empty_rows", "skip", "keep")
	s.skipRows, errs[7] = text.Count(given, "skip_rows")
	s.skipAfterHeader, errs[8] = text.Count(given, "skip_after_header")
	s.types, errs[9] = text.ParseTypes(given)
	s.totals, errs[10] = text.Choice(given, "totals", "skip", "keep")
	if err := errors.Join(errs[:]...); err != nil {
		return s, err
	}
	s.keepEmptyRows = emptyRows == "keep"
	if names := given["names"]; names != "" {
		if s.names = strings.Split(names, ","); s.header == "" {
			s.header = "false"
		}
	}
	if nulls, ok := given["nulls"]; ok {
		s.nulls = strings.Split(nulls, ",")
	}
	if s.decimal == 0 && s.thousands == '.' {
		s.decimal = ','
	} else if s.decimal == 0 && s.thousands == ',' {
		s.decimal = '.'
	}
	switch {
	case s.decimal != 0 && (s.decimal != '.' && s.decimal != ',' || s.decimal == s.thousands):
		return s, errors.New("the setting decimal must be point or comma, and differ from thousands")
	case s.thousands != 0 && !strings.ContainsRune("., '\n", rune(s.thousands)):
		return s, errors.New("the setting thousands must be comma, point, space, ' or none")
	case s.delimiter != none && s.delimiter == cmp.Or(s.quote, '"'):
		return s, errors.New("the settings delimiter and quote must differ")
	}
	for name, field := range s.types {
		if table.Encoding(field) != "" || field.Type.ID() == arrow.LIST {
			return s, fmt.Errorf("types: json and lists are for JSON Lines: read the column %q as string", name)
		}
	}
	return s, nil
}

func parseCharacter(given map[string]string, key string) (byte, error) {
	value := given[key]
	if c, ok := characterNames[strings.ToLower(value)]; ok || value == "" {
		return c, nil
	}
	if len(value) != 1 || value[0] >= utf8.RuneSelf || strings.ContainsAny(value, "\r\n\x00") {
		return 0, fmt.Errorf("%s=%s: it must be one ASCII character, or tab, space, comma, semicolon, pipe, point or none", key, value)
	}
	return value[0], nil
}
