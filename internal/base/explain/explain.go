// Package explain puts the errors of Go's own parsers, which speak of Go's types, into a user's words.
package explain

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

var rules = []struct {
	pattern *regexp.Regexp
	words   func(parts []string) string
}{
	{regexp.MustCompile(`json: cannot unmarshal (\w+)( \S+)? into Go (?:struct field (?:\S*\.)?(\S+)|value) of type (struct \{.*\}|[\w.*\[\]]+(?: \{\})?)`), func(p []string) string {
		name := "a value"
		if p[3] != "" {
			name = p[3]
		}
		return fmt.Sprintf("%s must be %s, not %s", name, wanted(p[4]), found(p[1], p[2]))
	}},
	{regexp.MustCompile("cannot unmarshal !!(\\w+)( `.*?`)? into ([\\w.*\\[\\]]+(?: \\{\\})?)"), func(p []string) string {
		return fmt.Sprintf("%s belongs here, not %s", wanted(p[3]), found(p[1], p[2]))
	}},
	{regexp.MustCompile(`json: unknown field "(.*?)"|field (\S+) not found in type [\w.]+`), func(p []string) string {
		return fmt.Sprintf("there is no setting %q", p[1]+p[2])
	}},
	{regexp.MustCompile(`yaml: (unmarshal errors:\s+)?`), func([]string) string { return "" }},
	{regexp.MustCompile(`strconv\.(\w+): parsing (".*?"): (invalid syntax|value out of range)`), func(p []string) string {
		if p[3] != "invalid syntax" {
			return p[2] + " is out of range"
		}
		return fmt.Sprintf("%s is not %s", p[2], wanted(strings.ToLower(strings.TrimPrefix(p[1], "Parse"))))
	}},
	{regexp.MustCompile(`time: (?:invalid|missing unit in|unknown unit ".*?" in) duration (".*?")`), func(p []string) string {
		return p[1] + ` is not a time such as "90s" or "10m"`
	}},
}

// Text is an error's message as a user should read it. It goes by the text, as a cause is not always wrapped.
func Text(err error) string {
	text := err.Error()
	for _, rule := range rules {
		text = rule.pattern.ReplaceAllStringFunc(text, func(match string) string { return rule.words(rule.pattern.FindStringSubmatch(match)) })
	}
	return text
}

// Error is err with the message of Text.
func Error(err error) error {
	if err == nil || Text(err) == err.Error() {
		return err
	}
	return explained{err}
}

type explained struct{ cause error }

func (e explained) Error() string { return Text(e.cause) }
func (e explained) Unwrap() error { return e.cause }

func wanted(goType string) string {
	switch is := func(prefix string) bool { return strings.HasPrefix(strings.TrimLeft(goType, "*"), prefix) }; {
	case is("uint"):
		return "a whole number from 0"
	case is("int"), is("atoi"):
		return "a whole number"
	case is("float"):
		return "a number"
	case is("bool"):
		return "true or false"
	case is("string"):
		return "text"
	case is("["):
		return "a list"
	}
	return "a mapping"
}

func found(kind, value string) string {
	if value != "" {
		return strings.TrimSpace(value)
	}
	words := map[string]string{
		"string": "text", "str": "text", "number": "a number", "bool": "true or false",
		"array": "a list", "seq": "a list", "object": "a mapping", "map": "a mapping",
	}
	if word, ok := words[kind]; ok {
		return word
	}
	return kind
}

// mostRemembered bounds what Once holds in a program that runs for weeks.
const mostRemembered = 4096

// Once returns a function that passes each message on only the first time.
func Once(notify func(message string)) func(message string) {
	var mutex sync.Mutex
	said := map[string]bool{}
	return func(message string) {
		mutex.Lock()
		defer mutex.Unlock()
		if len(said) >= mostRemembered {
			clear(said)
		}
		if !said[message] {
			said[message] = true
			notify(message)
		}
	}
}

// Coded is an error whose code a front end acts on: Python raises "argument" as a ValueError, and "column" as a KeyError.
func Coded(code, format string, arguments ...any) error {
	return coded{fmt.Errorf(format, arguments...), code}
}

type coded struct {
	error
	code string
}

func (c coded) Code() string  { return c.code }
func (c coded) Unwrap() error { return c.error }
