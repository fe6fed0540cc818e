package expression

import (
	"math"
	"math/bits"
	"strconv"

	"headrace/internal/base/jsontree"
)

// number returns Exact or Float values.
func (s *scope) number(v *Vector) *Vector {
	if v.Kind == Float {
		return v
	} else if v.Kind != JSON {
		if v.literal {
			refuse("it has text where a number is needed")
		}
		return s.as(v, Exact)
	}
	exact, floats, whole := s.result(Exact, v), s.result(Float, v), true
	each(exact, func(i int) {
		switch tree := v.tree(i); tree.Kind {
		case jsontree.Integer, jsontree.Long:
			exact.ints[i], _ = strconv.ParseInt(tree.Text, 10, 64) // its kind says that it is one
			floats.floats[i] = float64(exact.ints[i])
		case jsontree.Float:
			floats.floats[i], _ = strconv.ParseFloat(tree.Text, 64) // what is out of range is infinite
			whole = false
		default:
			s.fail(i, "the JSON value %.50q is no number: use try_cast(... as double)", tree.Text)
		}
	})
	if whole {
		return exact
	}
	return floats
}

func arithmetic(operator string, left, right node) node {
	return func(s *scope) *Vector {
		a, b := left(s), right(s)
		if a.Kind == Null || b.Kind == Null {
			refuse("it computes with NULL")
		}
		a, b = s.number(a), s.number(b)
		if operator == "//" && (a.Kind == Float || b.Kind == Float || a.scale+b.scale > 0) {
			refuse("// is for integers")
		}
		if a.Kind == Exact && b.Kind == Exact && operator != "/" {
			return s.exactly(operator, a, b)
		}
		if a.Kind == Exact && b.Kind == Exact {
			a = s.as(a, Float)
		}
		both := s.alike(a, b)
		a, b = both[0], both[1]
		out := s.result(Float, a, b)
		for i := range out.floats {
			switch x, y := a.float(i), b.float(i); operator[0] {
			case '+':
				out.floats[i] = x + y
			case '-':
				out.floats[i] = x - y
			case '*':
				out.floats[i] = x * y
			case '/':
				out.floats[i] = x / y
			default:
				out.floats[i] = math.Mod(x, y)
			}
		}
		if a.single && b.single {
			return s.narrow(out)
		}
		return out
	}
}

func (s *scope) exactly(operator string, a, b *Vector) *Vector {
	scale := a.scale + b.scale
	if operator != "*" {
		scale = max(a.scale, b.scale)
		a, b = s.rescaled(a, scale), s.rescaled(b, scale)
	} else if scale > mostDigits {
		refuse("a product has too many digits")
	}
	out := s.result(Exact, a, b)
	out.scale = scale
	if operator == "%" && a.step != 0 && b.step == 0 && b.ints[0] > 1 && b.ints[0] <= math.MaxUint32 {
		remainders(out.ints, a.ints, b.ints[0])
		return out
	}
	for i := range out.ints {
		switch x, y, sign := a.int(i), b.int(i), operator[0]; {
		case out.IsNull(i):
		case sign == '*':
			out.ints[i] = s.product(i, x, y)
		case sign == '+' || sign == '-':
			if sign == '-' {
				y = s.product(i, y, -1)
			}
			if out.ints[i] = x + y; (out.ints[i] > x) != (y > 0) {
				s.fail(i, "a sum is too large")
			}
		case y == 0:
			s.fail(i, "it divides by zero")
		case x == math.MinInt64 && y == -1:
			s.fail(i, "a quotient is too large")
		case sign == '%':
			out.ints[i] = x % y
		default:
			out.ints[i] = x / y
		}
	}
	return out
}

// remainders multiplies, which is faster than dividing, where a value has 32 bits (Lemire, Kaser and Kurz's fastmod).
func remainders(out, values []int64, divisor int64) {
	inverse := math.MaxUint64/uint64(divisor) + 1
	for i, value := range values {
		rest, _ := bits.Mul64(inverse*uint64(value), uint64(divisor))
		if out[i] = int64(rest); uint64(value) > math.MaxUint32 {
			out[i] = value % divisor
		}
	}
}

func (s *scope) product(row int, x, y int64) int64 {
	if high, low := bits.Mul64(uint64(max(x, -x)), uint64(max(y, -y))); high != 0 || low > math.MaxInt64 {
		s.fail(row, "a product is too large")
	}
	return x * y
}

// rounding is a function that leaves integers exact.
func rounding(ofFloat func(float64) float64, ofInteger func(s *scope, row int, value int64) int64) function {
	return function{1, 1, func(s *scope, arguments []*Vector) *Vector {
		v := s.number(arguments[0])
		if v.scale > 0 {
			refuse("it rounds a decimal")
		}
		out := s.result(v.Kind, v)
		out.single = v.single
		return each(out, func(i int) {
			if v.Kind == Float {
				out.floats[i] = ofFloat(v.float(i))
			} else {
				out.ints[i] = ofInteger(s, i, v.int(i))
			}
		})
	}}
}

func unchanged(_ *scope, _ int, value int64) int64 { return value }

func absolute(s *scope, row int, value int64) int64 {
	if value == math.MinInt64 {
		s.fail(row, "an absolute value is too large")
	}
	return max(value, -value)
}

func floatTest(test func(float64) bool) function {
	return function{1, 1, func(s *scope, arguments []*Vector) *Vector {
		v := s.as(s.number(arguments[0]), Float)
		out := s.result(Bool, v)
		return each(out, func(i int) { out.setBool(i, test(v.float(i))) })
	}}
}
