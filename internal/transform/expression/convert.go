package expression

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"headrace/internal/base/jsontree"
)

const (
	microsPerDay = 86_400_000_000
	// mostDigits is how many digits after the point a float64 divides by exactly.
	mostDigits = 15
)

// alike gives values their common type.
func (s *scope) alike(values ...*Vector) []*Vector {
	kind, scale, single, dated := Null, 0, true, true
	for _, v := range values {
		scale, single = max(scale, v.scale), single && (v.Kind != Float || v.single)
		dated = dated && (v.Kind != Time || v.dated)
		switch {
		case v.Kind == Null || v.Kind == JSON || v.literal || v.Kind == kind || v.Kind == Exact && kind == Float:
		case kind == Null || kind == Exact && v.Kind == Float:
			kind = v.Kind
		default:
			refuse("%s and %s do not go together: cast one of them", kind, v.Kind)
		}
	}
	out := make([]*Vector, len(values))
	for i, v := range values {
		if v.Kind == JSON && (kind == Exact || kind == Float) {
			copy(out, values)
			out[i] = s.number(v)
			return s.alike(out...)
		} else if v.literal && kind == Null || v.literal && kind == JSON {
			kind = Text
		} else if v.Kind == JSON && kind == Null {
			kind = JSON
		}
	}
	for i, v := range values {
		if v.literal && kind == Time && dated { // beside a date, text loses its time of day
			out[i] = cast(fixed(v), "date", false)(s)
		} else if out[i] = s.as(v, kind); kind == Exact {
			out[i] = s.rescaled(out[i], scale)
		} else if kind == Float && single {
			out[i] = s.narrow(out[i])
		}
	}
	return out
}

// as makes the conversions that need no CAST.
func (s *scope) as(v *Vector, kind Kind) *Vector {
	if v.Kind == kind {
		return v
	}
	out := s.result(kind, v)
	switch {
	case v.Kind == Null:
		out.elements = newVector(Null, 0, nil)
		return out
	case v.Kind == Exact && kind == Float:
		unit := math.Pow10(v.scale)
		return each(out, func(i int) {
			if out.floats[i] = float64(v.int(i)) / unit; v.scale > 0 && math.Abs(float64(v.int(i))) > 1<<53 {
				s.fail(i, "a decimal has too many digits")
			}
		})
	case v.literal:
		return s.parsed(v, kind, false)
	case v.Kind == JSON && kind == List:
		return s.listOfJSON(v)
	case v.Kind == JSON && kind == Time:
		refuse("JSON holds no times: cast it")
	case v.Kind == JSON && (kind == Text || kind == Bool):
		return each(out, func(i int) {
			if tree := v.tree(i); kind == Text {
				out.texts[i] = tree.Text
			} else if out.setBool(i, tree.Text == "true"); tree.Kind != jsontree.Bool {
				s.fail(i, "the JSON value %.50q is neither true nor false", tree.Text)
			}
		})
	}
	refuse("it has %s where %s is needed", v.Kind, kind)
	return nil
}

func (s *scope) rescaled(v *Vector, scale int) *Vector {
	if v.scale == scale {
		return v
	}
	out, factor := s.result(Exact, v), int64(math.Pow10(scale-v.scale))
	out.scale = scale
	return each(out, func(i int) { out.ints[i] = s.product(i, v.int(i), factor) })
}

// narrow rounds to 32 bits: beside such a float, 0.1 means the nearest one.
func (s *scope) narrow(v *Vector) *Vector {
	if v.single {
		return v
	}
	out := s.result(Float, v)
	out.single = true
	return each(out, func(i int) { out.floats[i] = float64(float32(v.float(i))) })
}

var (
	plainFloat = regexp.MustCompile(`(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$`)
	// nearlyNumber is what DuckDB may read as a number in a way of its own, such as 1_000 or 0x1f.
	nearlyNumber = regexp.MustCompile(`(?i)^\s*([-+.\d_e]*\d[-+.\d_e]*|[-+.]+|0[xb]\w*|[-+]?(nan.*|inf|infinity))\s*$`)
	timeLayouts  = []string{time.DateOnly, time.DateTime, "2006-01-02T15:04:05"}
)

// parsed reads text as another type. If lenient, what is surely no such value becomes null.
func (s *scope) parsed(v *Vector, kind Kind, lenient bool) *Vector {
	out := s.result(kind, v)
	return each(out, func(i int) {
		text, err := v.text(i), strconv.ErrSyntax
		switch {
		case kind == Exact:
			out.ints[i], err = strconv.ParseInt(text, 10, 64)
		case kind == Float && plainFloat.MatchString(text):
			out.floats[i], err = strconv.ParseFloat(text, 64)
		case kind == Bool && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")):
			out.setBool(i, strings.EqualFold(text, "true"))
			return
		case kind == Time:
			for _, layout := range timeLayouts {
				if moment, err := time.Parse(layout, text); err == nil && moment.Nanosecond()%1000 == 0 {
					out.ints[i] = moment.UnixMicro()
					return
				}
			}
		}
		if err == nil {
			return
		}
		if out.setNull(i); !lenient || kind != Exact && kind != Float || nearlyNumber.MatchString(text) {
			s.fail(i, "%.50q cannot be read as %s", text, kind)
		}
	})
}

// integerBits are the sizes of SQL's integer types.
var integerBits = map[string]uint{"tinyint": 8, "smallint": 16, "int": 32, "integer": 32, "bigint": 64}

var otherTypes = map[string]Kind{
	"double": Float, "float": Float, "real": Float, "varchar": Text, "text": Text, "string": Text,
	"boolean": Bool, "bool": Bool, "date": Time, "timestamp": Time,
}

func cast(operand node, name string, lenient bool) node {
	kind, bits := otherTypes[name], integerBits[name]
	if bits > 0 {
		kind = Exact
	} else if kind == "" {
		refuse("it casts to %s", name)
	}
	return func(s *scope) *Vector {
		v := s.converted(operand(s), kind, lenient)
		switch name {
		case "float", "real":
			return s.narrow(v)
		case "date":
			out := s.result(Time, v)
			out.dated = true
			return each(out, func(i int) { out.ints[i] = v.int(i) - (v.int(i)%microsPerDay+microsPerDay)%microsPerDay })
		}
		for i := 0; bits > 0 && i < v.rows; i++ {
			if top := v.ints[i] >> (bits - 1); top != 0 && top != -1 && !v.IsNull(i) {
				s.fail(i, "%d is too large for %s", v.ints[i], name)
			}
		}
		typed := *v
		typed.single, typed.literal, typed.dated = false, false, false
		return &typed
	}
}

func (s *scope) converted(v *Vector, kind Kind, lenient bool) *Vector {
	out := s.result(kind, v)
	switch {
	case v.Kind == JSON && kind != Text:
		return s.parsed(s.as(v, Text), kind, lenient)
	case v.Kind == Text && kind != Text:
		return s.parsed(v, kind, lenient)
	case v.Kind == Bool && kind == Exact:
		return each(out, func(i int) { out.ints[i] = v.int(i) })
	case v.Kind == Exact && kind == Text && v.scale == 0:
		return each(out, func(i int) { out.texts[i] = strconv.FormatInt(v.int(i), 10) })
	case v.Kind == Exact && kind == Exact && v.scale > 0:
		refuse("it casts a decimal to an integer")
	case v.Kind == Float && kind == Exact:
		return each(out, func(i int) {
			if out.ints[i] = int64(math.RoundToEven(v.float(i))); !(math.Abs(v.float(i)) < 1<<62) {
				s.fail(i, "%v is no integer", v.float(i))
			}
		})
	}
	return s.as(v, kind)
}
