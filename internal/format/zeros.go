package format

import (
	"bytes"
	"errors"
)

// What an interrupted download leaves: no bytes, or a file of the right size that is not filled.
var (
	ErrEmpty = errors.New("it is empty, as an interrupted download leaves a file: copy it again, or remove it if it has no samples")
	ErrZeros = errors.New("it has zeros where data should be, as an interrupted download leaves a file: copy it again")
)

// LeadingZeros counts the zero bytes that data starts with.
func LeadingZeros(data []byte) int { return len(data) - len(bytes.TrimLeft(data, "\x00")) }
