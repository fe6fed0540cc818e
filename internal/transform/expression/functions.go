package expression

import (
	"math"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/base/jsontree"
)

type function struct {
	least, most int
	apply       func(s *scope, arguments []*Vector) *Vector
}

var functions = map[string]function{
	"abs": rounding(math.Abs, absolute), "round": rounding(math.Round, unchanged),
	"floor": rounding(math.Floor, unchanged), "ceil": rounding(math.Ceil, unchanged),
	"isnan": floatTest(math.IsNaN), "isinf": floatTest(func(x float64) bool { return math.IsInf(x, 0) }),
	"isfinite": floatTest(func(x float64) bool { return !math.IsNaN(x - x) }),

	"year": ofTime(time.Time.Year), "day": ofTime(time.Time.Day), "hour": ofTime(time.Time.Hour),
	"month": ofTime(func(t time.Time) int { return int(t.Month()) }),

	"length": {1, 1, length}, "list_contains": {2, 2, listContains}, "[]": {2, 2, element}, "->>": {2, 2, extractText},

	"lower": ofText(1, 1, func(t []string) string { return strings.ToLower(t[0]) }),
	"upper": ofText(1, 1, func(t []string) string { return strings.ReplaceAll(strings.ToUpper(t[0]), "ß", "ẞ") }),
	"trim":  trimming(strings.Trim), "ltrim": trimming(strings.TrimLeft), "rtrim": trimming(strings.TrimRight),
	"||": ofText(2, 2, func(t []string) string { return t[0] + t[1] }),
	"replace": ofText(3, 3, func(t []string) string {
		if t[1] == "" {
			return t[0]
		}
		return strings.ReplaceAll(t[0], t[1], t[2])
	}),
	"substring": {2, 3, substring}, "split_part": {3, 3, splitPart},
	"contains": textTest(strings.Contains), "starts_with": textTest(strings.HasPrefix), "ends_with": textTest(strings.HasSuffix),

	"like": matching(likePattern, false), "ilike": matching(likePattern, true),
	"regexp_matches":    matching(func(pattern string) string { return pattern }, false),
	"regexp_full_match": matching(func(pattern string) string { return `\A(?:` + pattern + `)\z` }, false),
}

var aliases = map[string]string{
	"len": "length", "ceiling": "ceil", "lcase": "lower", "ucase": "upper", "substr": "substring", "prefix": "starts_with", "suffix": "ends_with",
	"array_contains": "list_contains", "list_has": "list_contains", "json_extract_string": "->>",
}

func call(name string, arguments []node) node {
	if alias, ok := aliases[name]; ok {
		name = alias
	}
	switch count := len(arguments); {
	case name == "coalesce" && count > 0, name == "ifnull" && count == 2:
		return coalesce(arguments)
	case name == "if" && count == 3:
		return choice(arguments[0], arguments[1], arguments[2])
	case name == "nullif" && count == 2:
		return choice(comparison("=", arguments[0], arguments[1]), fixed(constant(Null)), arguments[0])
	}
	f, known := functions[name]
	if !known || len(arguments) < f.least || len(arguments) > f.most {
		refuse("the engine has no function %s of %d arguments", name, len(arguments))
	}
	return func(s *scope) *Vector {
		values := make([]*Vector, len(arguments))
		for i, argument := range arguments {
			values[i] = argument(s)
		}
		return f.apply(s, values)
	}
}

func ofTime(part func(time.Time) int) function {
	return function{1, 1, func(s *scope, arguments []*Vector) *Vector {
		v := s.as(arguments[0], Time)
		out := s.result(Exact, v)
		return each(out, func(i int) { out.ints[i] = int64(part(time.UnixMicro(v.int(i)).UTC())) })
	}}
}

func length(s *scope, arguments []*Vector) *Vector {
	v := arguments[0]
	if v.Kind != List && v.Kind != JSON {
		v = s.as(v, Text)
	}
	out := s.result(Exact, v)
	return each(out, func(i int) {
		switch {
		case v.Kind == List:
			from, to := v.span(i)
			out.ints[i] = to - from
		case v.Kind == Text:
			out.ints[i] = int64(utf8.RuneCountInString(v.text(i)))
		case v.tree(i).Kind == jsontree.List:
			for element := v.tree(i).First; element != nil; element = element.Next {
				out.ints[i]++
			}
		default:
			out.ints[i] = int64(utf8.RuneCountInString(v.tree(i).Text))
		}
	})
}

func ofText(least, most int, apply func([]string) string) function {
	return function{least, most, func(s *scope, arguments []*Vector) *Vector {
		for n, argument := range arguments {
			arguments[n] = s.as(argument, Text)
		}
		out, texts := s.result(Text, arguments...), make([]string, len(arguments))
		return each(out, func(i int) {
			for n, argument := range arguments {
				texts[n] = argument.text(i)
			}
			out.texts[i] = apply(texts)
		})
	}}
}

// spaces are Unicode's space separators, which leave out tabs and line ends.
const spaces = " \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"

func trimming(trim func(text, cut string) string) function {
	return ofText(1, 2, func(t []string) string {
		if len(t) == 1 {
			return trim(t[0], spaces)
		}
		return trim(t[0], t[1])
	})
}

func textTest(test func(text, part string) bool) function {
	return function{2, 2, func(s *scope, arguments []*Vector) *Vector {
		if arguments[0].Kind == JSON && holdsList(arguments[0]) || arguments[0].Kind == List {
			refuse("it has a list where text is needed: use list_contains")
		}
		a, b := s.as(arguments[0], Text), s.as(arguments[1], Text)
		out := s.result(Bool, a, b)
		return each(out, func(i int) { out.setBool(i, test(a.text(i), b.text(i))) })
	}}
}

func holdsList(v *Vector) (found bool) {
	each(v, func(i int) { found = found || v.tree(i).Kind == jsontree.List })
	return found
}

// count is a constant argument from least on.
func count(v *Vector, least int64) int {
	if v.Kind != Exact || v.step != 0 || v.scale > 0 || v.IsNull(0) || v.int(0) < least || v.int(0) > math.MaxInt32 {
		refuse("a position in text is a fixed integer from %d on", least)
	}
	return int(v.int(0))
}

func substring(s *scope, arguments []*Vector) *Vector {
	first, most := count(arguments[1], 1)-1, math.MaxInt32
	if len(arguments) == 3 {
		most = count(arguments[2], 0)
	}
	return ofText(1, 1, func(t []string) string {
		runes := []rune(t[0])
		return string(runes[min(first, len(runes)):min(first+most, len(runes))])
	}).apply(s, arguments[:1])
}

func splitPart(s *scope, arguments []*Vector) *Vector {
	number := count(arguments[2], 1)
	return ofText(2, 2, func(t []string) string {
		if parts := strings.Split(t[0], t[1]); number <= len(parts) {
			return parts[number-1]
		}
		return ""
	}).apply(s, arguments[:2])
}

func likePattern(pattern string) string {
	pattern = `\A` + strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(pattern)) + `\z`
	return "(?s)" + strings.TrimPrefix(strings.TrimSuffix(pattern, `.*\z`), `\A.*`)
}

var patterns, _ = lru.New[string, *regexp.Regexp](64) // fails only on a size below 1

func matching(translate func(pattern string) string, anyCase bool) function {
	return function{2, 2, func(s *scope, arguments []*Vector) *Vector {
		v, given := s.as(arguments[0], Text), arguments[1]
		if given.Kind != Text || given.step != 0 || given.IsNull(0) {
			refuse("a pattern is fixed text")
		}
		fold := func(text string) string { return text }
		if anyCase {
			fold = strings.ToLower
		}
		source := translate(fold(given.text(0)))
		pattern, known := patterns.Get(source)
		if !known {
			var err error
			if pattern, err = regexp.Compile(source); err != nil {
				refuse("%v", err)
			}
			patterns.Add(source, pattern)
		}
		out := s.result(Bool, v)
		return each(out, func(i int) { out.setBool(i, pattern.MatchString(fold(v.text(i)))) })
	}}
}
