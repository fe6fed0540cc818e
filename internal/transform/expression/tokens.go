package expression

import (
	"regexp"
	"strconv"
	"strings"

	"headrace/internal/base/jsontree"
)

type tokenKind int

const (
	end tokenKind = iota
	quotedText
	quotedName
	number
	parameter
	word
	symbol
)

type token struct {
	kind tokenKind
	text string
}

var (
	blank = regexp.MustCompile(`^(?:\s|--[^\n\r]*|/\*[^*/]*\*/)*`)
	// Its groups are in the order of the kinds. A run of operator signs is one symbol, so that none is misread as two.
	tokens = regexp.MustCompile(`^(?:'((?:[^']|'')*)'|"((?:[^"]|"")+)"|((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(\?|\$\w+)|([\pL_][\pL\d_]*)|` +
		`(::|->>|[<>=*/%]+|[-+(),.\[\]]|[!~|&^@#<>=*/%]+))`)
)

func init() { tokens.Longest() }

// advance returns the token at hand, and reads the next.
func (p *parser) advance() token {
	last := p.token
	if p.rest = p.rest[len(blank.FindString(p.rest)):]; p.rest == "" {
		p.token = token{}
		return last
	}
	groups := tokens.FindStringSubmatchIndex(p.rest)
	if groups == nil {
		refuse("it cannot be read from %.20q on", p.rest)
	}
	for kind := quotedText; kind <= symbol; kind++ {
		if from, to := groups[2*kind], groups[2*kind+1]; from >= 0 {
			p.token = token{kind, p.rest[from:to]}
		}
	}
	if quote := p.rest[:1]; p.token.kind <= quotedName {
		p.token.text = strings.ReplaceAll(p.token.text, quote+quote, quote)
	}
	p.rest = p.rest[groups[1]:]
	return last
}

// keyword is the token at hand in lower case, unless that is a value or a name in quotes.
func (p *parser) keyword() string {
	if p.token.kind < word {
		return ""
	}
	return strings.ToLower(p.token.text)
}

func (p *parser) take(keyword string) bool {
	found := p.keyword() == keyword
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(keyword string) {
	if !p.take(keyword) {
		p.unexpected()
	}
}

func (p *parser) unexpected() {
	if p.token.kind == end {
		refuse("it ends too early")
	}
	refuse("%q is not expected there", p.token.text)
}

// numeral types a number as SQL does: 0.1 is a decimal, and 1e-1 a float.
func numeral(text string) *Vector {
	if strings.ContainsAny(text, "eE") {
		return floatConstant(text)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	v := constant(Exact)
	var err error
	if v.ints[0], err = strconv.ParseInt(whole+fraction, 10, 64); err != nil || len(fraction) > mostDigits || strings.HasSuffix(text, ".") {
		refuse("the number %s is too long, or ends in its point", text)
	}
	v.scale = len(fraction)
	return v
}

func floatConstant(text string) *Vector {
	v := constant(Float)
	var err error
	if v.floats[0], err = strconv.ParseFloat(text, 64); err != nil {
		refuse("the number %s is too large", text)
	}
	return v
}

func textConstant(text string) *Vector {
	v := constant(Text)
	v.texts[0], v.literal = text, true
	return v
}

func boolConstant(value bool) *Vector {
	v := constant(Bool)
	v.setBool(0, value)
	return v
}

// parameterOf types a parameter as DuckDB does Python's values.
func parameterOf(value *jsontree.Value) node {
	switch value.Kind {
	case jsontree.Null:
		return fixed(constant(Null))
	case jsontree.Bool:
		return fixed(boolConstant(value.Text == "true"))
	case jsontree.Integer, jsontree.Long:
		return fixed(numeral(value.Text))
	case jsontree.Float:
		return fixed(floatConstant(value.Text))
	case jsontree.Text:
		return fixed(textConstant(value.Text))
	case jsontree.Object:
		refuse("a parameter is a number, text, true, false or a list of those")
	}
	var elements []node
	for element := value.First; element != nil; element = element.Next {
		elements = append(elements, parameterOf(element))
	}
	return listOf(elements)
}

func fixed(v *Vector) node { return func(*scope) *Vector { return v } }
