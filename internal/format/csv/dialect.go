package csv

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	lru "github.com/hashicorp/golang-lru/v2"

	"headrace/internal/format/records"
	"headrace/internal/format/text"
)

// maxCells is the most values of one row: that of a tensor, as tables have fewer.
const maxCells = 1 << 24

// habits is how one shard is written. Its Extra is the syntax in four bytes, for Next, and then this as JSON.
type habits struct {
	syntax `json:"-"`
	notation
	Names []string `json:",omitempty"`
	// Spare counts the last columns, which have no name. They are left out unless they have values.
	Spare int `json:",omitempty"`
	// Version is the scanVersion of the scan.
	Version int `json:",omitempty"`
}

const syntaxBytes, scanVersion = 4, 2

func (h habits) extra() ([]byte, error) {
	flags := map[bool]byte{true: 1}
	encoded, err := json.Marshal(h)
	return append([]byte{h.Delimiter, h.Quote, flags[h.Spaced], flags[h.KeepEmpty]}, encoded...), err
}

func syntaxOf(extra []byte) syntax {
	return syntax{Delimiter: extra[0], Quote: extra[1], Spaced: extra[2] != 0, KeepEmpty: extra[3] != 0}
}

func habitsOf(extra []byte) (h habits, err error) {
	if len(extra) < syntaxBytes || json.Unmarshal(extra[syntaxBytes:], &h) != nil {
		return h, errors.New("the index was not made for CSV: run `headrace index` again")
	}
	h.syntax = syntaxOf(extra)
	return h, nil
}

type dialect struct {
	settings
	plans *lru.Cache[planKey, *plan]
}

type planKey struct {
	extra  string
	schema *arrow.Schema
}

func newDialect(s settings) *dialect {
	plans, _ := lru.New[planKey, *plan](64) // only a size below one fails
	return &dialect{settings: s, plans: plans}
}

// readTop looks at a file's first rows, and consumes none of them.
func (s *settings) readTop(in *records.Input) (*top, error) {
	if err := text.Start(in, s.skipRows); err != nil {
		return nil, err
	}
	t := &top{settings: s, notation: notation{Decimal: '.'}}
	var err error
	if t.syntax, t.sample, t.rows, t.linesAbove, err = s.sniff(in); err != nil || len(t.rows) == 0 {
		return t, err
	}
	if s.header == "" {
		t.dropComments()
		t.dropTitle()
	}
	if first := t.rows[0]; first.fault != nil {
		return nil, fmt.Errorf("in the first row, %s, %w", t.excerpt(first), first.fault)
	}
	t.notation, err = s.findNotation(t.rows, t.Delimiter)
	return t, err
}

// enter consumes what precedes the first row of data.
func (t *top) enter(in *records.Input) error {
	if len(t.rows) > 0 && t.header != "false" {
		if err := in.Skip(int64(t.rows[0].end)); err != nil {
			return err
		}
		if err := text.SkipLines(in, 1+t.skipAfterHeader); err != nil {
			return err
		}
	}
	if err := t.skipBlanks(in); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

var webPage = regexp.MustCompile(`(?i)^\s*<(!doctype html|html[\s>]|\?xml )`)

// Begin implements records.Dialect.
func (d *dialect) Begin(in *records.Input) ([]byte, error) {
	if head, _ := in.Peek(64); d.header != "false" && d.skipRows == 0 && webPage.Match(head[:min(len(head), 64)]) {
		return nil, errors.New("this is a web page, such as a server's error, and no table: download the file again")
	}
	t, err := d.readTop(in)
	if err != nil {
		return nil, err
	}
	h := habits{syntax: t.syntax, notation: t.notation, Version: scanVersion}
	if len(t.rows) > 0 {
		if d.header != "false" && d.names == nil {
			t.padHeader()
		}
		if h.Names, h.Spare, err = t.columnNames(); err != nil {
			return nil, err
		}
		if d.header == "" {
			err = t.doubtHeader()
		}
		if err = cmp.Or(err, d.checkTypes(h.Names)); err != nil {
			return nil, err
		}
	}
	if err := t.enter(in); err != nil {
		return nil, err
	}
	return h.extra()
}

// checkTypes finds a misspelt name. Among several files, one may rightly lack a column.
func (d *dialect) checkTypes(names []string) error {
	for _, name := range slices.Sorted(maps.Keys(d.types)) {
		if d.oneFile && !slices.Contains(names, name) {
			return fmt.Errorf("the setting types names %q, and the columns are %q", name, names)
		}
	}
	return nil
}

// checkRow finds what makes a row a fault whatever its columns' types are.
func (d *dialect) checkRow(h *habits, r *row, raw []byte) error {
	switch width := len(h.Names); {
	case r.fault != nil:
		return r.fault
	case len(r.cells) > width || len(r.cells) < width-h.Spare:
		return fmt.Errorf("the row %s has %d cells, and the first row has %d: mend it, or check the settings delimiter and quote",
			text.Excerpt(raw), len(r.cells), width)
	case r.multiline && h.Delimiter == '\t' && d.quote == 0 && width > 1 && allLinesHave(raw, width-1):
		return errSwallowed
	case width > 1 && d.header != "false" && repeatsHeader(r.cells, h.Names):
		return errors.New("the header comes again, as where files were joined: remove the row, or read the files apart")
	}
	return nil
}

func allLinesHave(raw []byte, tabs int) bool {
	for line := range bytes.Lines(raw) {
		if bytes.Count(line, []byte{'\t'}) != tabs {
			return false
		}
	}
	return true
}

func repeatsHeader(cells []cell, names []string) bool {
	for i, c := range cells {
		if name := bytes.TrimPrefix(c.text, []byte(text.BOM)); string(name) != names[i] && (len(name) > 0 || !strings.HasPrefix(names[i], unnamed)) {
			return false
		}
	}
	return slices.ContainsFunc(cells, func(c cell) bool { return len(c.text) > 0 })
}
