package expression

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

func (s *scope) condition(n node) *Vector {
	v := n(s)
	if v.Kind != Bool && v.Kind != Null && v.Kind != JSON {
		refuse("it gives %s, not true or false: compare it to a value", v.Kind)
	}
	return s.as(v, Bool)
}

// logical is OR where a true operand decides, and AND where a false one does.
func logical(decider bool, left, right node) node {
	want, decides := int64(0), (*Vector).isFalse
	if decider {
		want, decides = 1, (*Vector).isTrue
	}
	return func(s *scope) *Vector {
		a := s.condition(left)
		b := s.narrowed(func(row int) bool { return !decides(a, row) }).condition(right)
		out := s.result(Bool)
		if a.isFull() && b.isFull() {
			x, y, both := a.ints, b.ints[:len(a.ints)], out.ints[:len(a.ints)]
			for i := range x {
				both[i] = (x[i] + y[i] + want) >> 1
			}
			return out
		}
		for i := range out.ints {
			if decides(a, i) || decides(b, i) {
				out.ints[i] = want
			} else if out.ints[i] = 1 - want; a.IsNull(i) || b.IsNull(i) {
				out.setNull(i)
			}
		}
		return out
	}
}

func not(operand node) node {
	return func(s *scope) *Vector {
		v := s.condition(operand)
		out := s.result(Bool, v)
		for i := range out.ints {
			out.ints[i] = 1 - v.int(i)
		}
		return out
	}
}

func isNull(operand node) node {
	return func(s *scope) *Vector {
		v, out := operand(s), s.result(Bool)
		for i := range out.ints {
			out.ints[i] = Bit(v.IsNull(i))
		}
		return out
	}
}

// same is IS NOT DISTINCT FROM.
func same(left, right node) node {
	return func(s *scope) *Vector {
		a, b := left(s), right(s)
		equal, out := s.compare("=", a, b), s.result(Bool)
		return each(out, func(i int) { out.setBool(i, equal.isTrue(i) || a.IsNull(i) && b.IsNull(i)) })
	}
}

// verdicts has each operator's result for less, equal and greater.
var verdicts = map[string][3]int64{
	"=": {0, 1, 0}, "==": {0, 1, 0}, "<>": {1, 0, 1}, "!=": {1, 0, 1}, "<": {1, 0, 0}, "<=": {1, 1, 0}, ">": {0, 0, 1}, ">=": {0, 1, 1},
}

func comparison(operator string, left, right node) node {
	return func(s *scope) *Vector { return s.compare(operator, left(s), right(s)) }
}

func (s *scope) compare(operator string, a, b *Vector) *Vector {
	verdict := verdicts[operator]
	if a.Kind == JSON || b.Kind == JSON {
		return s.compareJSON(verdict, a, b)
	}
	both := s.alike(a, b)
	a, b = both[0], both[1]
	out := s.result(Bool, a, b)
	switch a.Kind {
	case Null:
	case Bool, Exact, Time:
		compareAll(out.ints, verdict, a.ints, b.ints)
	case Float:
		compareAll(out.ints, verdict, a.floats, b.floats)
	case Text:
		for i := range out.ints {
			out.ints[i] = verdict[1+strings.Compare(a.text(i), b.text(i))]
		}
	default:
		refuse("%s cannot be compared", a.Kind)
	}
	return out
}

// compareAll takes no branch that depends on a value. Either side may be a constant. NaN is as in compareFloats.
func compareAll[T int64 | float64](out []int64, verdict [3]int64, a, b []T) {
	if len(a) == 1 && len(b) > 1 {
		a, b, verdict = b, a, [3]int64{verdict[2], verdict[1], verdict[0]}
	}
	byOrder, a := [4]int64{verdict[0], verdict[1], verdict[2]}, a[:len(out)]
	if len(b) == 1 && !math.IsNaN(float64(b[0])) {
		y := b[0]
		for i, x := range a {
			out[i] = byOrder[(2-Bit(x < y)-Bit(x <= y))&3]
		}
		return
	}
	for i, x := range a {
		y := b[min(i, len(b)-1)]
		order := 2 - Bit(x < y) - Bit(x <= y)
		if math.IsNaN(float64(y)) {
			order = Bit(math.IsNaN(float64(x)))
		}
		out[i] = byOrder[order&3]
	}
}

// compareFloats has NaN equal to itself, and above all else.
func compareFloats(a, b float64) int {
	if math.IsNaN(a) || math.IsNaN(b) {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}

// together gives all values one type, as IN and BETWEEN do. JSON is left to be compared value by value.
func (s *scope) together(values ...*Vector) []*Vector {
	if values[0].Kind == JSON {
		return values
	}
	return s.alike(values...)
}

func between(value, low, high node) node {
	return func(s *scope) *Vector {
		all := s.together(value(s), low(s), high(s))
		return logical(false, fixed(s.compare(">=", all[0], all[1])), fixed(s.compare("<=", all[0], all[2])))(s)
	}
}

// among is IN with a list in brackets.
func among(value node, choices []node) node {
	if len(choices) == 0 {
		refuse("IN has no values")
	}
	return func(s *scope) *Vector {
		all := []*Vector{value(s)}
		for _, choice := range choices {
			all = append(all, choice(s))
		}
		all = s.together(all...)
		if out := s.amongConstants(all[0], all[1:]); out != nil {
			return out
		}
		out := s.compare("=", all[0], all[1])
		for _, choice := range all[2:] {
			out = logical(true, fixed(out), fixed(s.compare("=", all[0], choice)))(s)
		}
		return out
	}
}

// amongConstants takes one pass, however many they are. It returns nil unless they are all fixed numbers or texts.
func (s *scope) amongConstants(v *Vector, choices []*Vector) *Vector {
	if v.Kind != Exact && v.Kind != Text || slices.ContainsFunc(choices, func(c *Vector) bool { return c.step != 0 || c.nulls != nil }) {
		return nil
	}
	out, all := s.result(Bool, v), newVector(v.Kind, len(choices), nil)
	for i, choice := range choices {
		all.copy(i, choice, 0)
	}
	if v.Kind == Text {
		return isAmong(out, all, v, (*Vector).text)
	}
	const widestTable = 1 << 14
	least := slices.Min(all.ints)
	last := uint64(slices.Max(all.ints) - least)
	if last >= widestTable {
		return isAmong(out, all, v, (*Vector).int)
	}
	isChoice, found := make([]uint8, last+2), out.ints[:len(v.ints)]
	for _, choice := range all.ints {
		isChoice[choice-least] = 1
	}
	for i, value := range v.ints {
		found[i] = int64(isChoice[min(uint64(value-least), last+1)])
	}
	return out
}

func choice(condition, yes, no node) node {
	return func(s *scope) *Vector {
		verdicts := s.condition(condition)
		both := s.alike(yes(s.narrowed(verdicts.isTrue)), no(s.narrowed(func(row int) bool { return !verdicts.isTrue(row) })))
		out := s.result(both[0].Kind)
		out.scale, out.single, out.dated = both[0].scale, both[0].single, both[0].dated && both[1].dated
		return each(out, func(i int) {
			if verdicts.isTrue(i) {
				out.copy(i, both[0], i)
			} else {
				out.copy(i, both[1], i)
			}
		})
	}
}

func coalesce(values []node) node {
	if len(values) == 1 {
		return values[0]
	}
	rest := coalesce(values[1:])
	return func(s *scope) *Vector {
		first := fixed(values[0](s))
		return choice(isNull(first), rest, first)(s)
	}
}
