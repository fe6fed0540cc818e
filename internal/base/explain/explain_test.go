package explain

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

type settings struct {
	Inner struct {
		Seed  int64             `json:"seed"`
		Names map[string]string `json:"names"`
	} `json:"inner"`
	Columns []string `json:"columns"`
}

func TestParsersErrorsNameNoGoType(t *testing.T) {
	fromJSON := func(text string) error {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		return decoder.Decode(&settings{})
	}
	fromYAML := func(text string) error {
		decoder := yaml.NewDecoder(strings.NewReader(text))
		decoder.KnownFields(true)
		return decoder.Decode(&settings{})
	}
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"seed must be a whole number, not text":     fromJSON(`{"inner": {"seed": "1"}}`),
		"seed must be a whole number, not 1.5":      fromJSON(`{"inner": {"seed": 1.5}}`),
		"names must be a mapping, not a list":       fromJSON(`{"inner": {"names": []}}`),
		"inner must be a mapping, not a number":     fromJSON(`{"inner": 1}`),
		"columns must be a list, not text":          fromJSON(`{"columns": "a"}`),
		"a value must be a mapping, not a list":     fromJSON(`[]`),
		`there is no setting "colums"`:              fromJSON(`{"colums": []}`),
		`line 1: there is no setting "colums"`:      fromYAML(`colums: []`),
		"line 1: a list belongs here, not `a`":      fromYAML(`columns: a`),
		`"x" is not a whole number`:                 second(strconv.Atoi("x")),
		`"x" is not true or false`:                  second(strconv.ParseBool("x")),
		`"300" is out of range`:                     second(strconv.ParseInt("300", 10, 8)),
		`"10" is not a time such as "90s" or "10m"`: second(time.ParseDuration("10")),
	} {
		wrapped := Error(fmt.Errorf("a.json: %w: mend it", err))
		require.EqualError(t, wrapped, "a.json: "+want+": mend it")
		require.ErrorIs(t, wrapped, err)
	}
}

func TestAMessageIsPassedOnOnce(t *testing.T) {
	var heard []string
	notify := Once(func(message string) { heard = append(heard, message) })
	for _, message := range []string{"a", "b", "a", "b", "c"} {
		notify(message)
	}
	require.Equal(t, []string{"a", "b", "c"}, heard)
}
