package csv

import (
	"bytes"
	"regexp"
	"unicode"

	"golang.org/x/text/width"
)

// spreadsheetError matches what Excel, Sheets and Calc leave for a failed formula, in any language, the hashes of a
// column that was too narrow, and the C library of Windows' 1.#INF.
var spreadsheetError = regexp.MustCompile(`^(?:#[¡¿]?\p{Lu}[\p{Lu}/0_. ]+[!?]|#(?:N/[ABD]|NV|Н/Д|GETTING_DATA)|#{3,}|Err:\d{3}|-?1\.#[A-Z]{3,4}0*)$`)

// longestNumber spares long text the search for a number in it.
const longestNumber = 96

// fromSpreadsheet reads a cell that is no plain number.
func (n notation) fromSpreadsheet(value []byte) scalar {
	if len(value) > longestNumber {
		return scalar{kind: kindText}
	} else if spreadsheetError.Match(value) {
		return scalar{kind: kindError}
	}
	value, isDebit := withMinusFirst(value)
	if !bytes.ContainsAny(value, "0123456789") {
		return scalar{kind: kindText}
	}
	number := n.number(value)
	switch {
	case !isDebit:
	case number.kind == kindInt:
		number.kind = kindDebitInt
	case number.kind == kindFloat:
		number.kind = kindDebitFloat
	default:
		number.kind = kindText
	}
	return number
}

// withMinusFirst respells (2.25) and 2.25- as -2.25, and full-width digits as ASCII.
func withMinusFirst(value []byte) (_ []byte, isDebit bool) {
	value = width.Fold.Bytes(value)
	magnitude, isDebit := bytes.CutSuffix(value, []byte("-"))
	if !isDebit && len(value) > 2 && value[0] == '(' && value[len(value)-1] == ')' {
		magnitude, isDebit = value[1:len(value)-1], true
	}
	if !isDebit {
		return value, false
	}
	return append([]byte("-"), bytes.TrimSpace(magnitude)...), true
}

func withoutCurrency(value []byte) []byte {
	return bytes.TrimSpace(bytes.Map(func(r rune) rune {
		if unicode.Is(unicode.Sc, r) {
			return -1
		}
		return r
	}, value))
}
