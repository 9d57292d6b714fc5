package ingest

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// csvGrid reads CSV, with any of the usual separators.
type csvGrid struct {
	reader *csv.Reader
	raw    *recorder
	// linesAbove are titles, which the reader does not see.
	linesAbove int
	cells      []string
}

// newCSVRows finds the separator, and the header. Titles above that need not be valid CSV.
func newCSVRows(text *bufio.Reader, head []byte, opts Options) (*tableRows, error) {
	if err := opts.refuseExcept("CSV", "--no-header", "--encoding"); err != nil {
		return nil, err
	}
	find := findHeader
	if opts.NoHeader {
		find = findFirstRow
	}
	offset, separator, err := find(head, opts)
	if err != nil {
		return nil, err
	}
	g := &csvGrid{raw: &recorder{from: text, line: 1}, linesAbove: bytes.Count(head[:offset], []byte("\n"))}
	if _, err := text.Discard(offset); err != nil {
		return nil, err
	}
	g.reader = newCSVReader(g.raw, separator)
	g.reader.ReuseRecord = true
	return newTableRows(g, opts)
}

// findHeader returns the offset of the first line that, by some separator, has the columns of members and scores.
func findHeader(head []byte, opts Options) (offset int, separator rune, _ error) {
	var widest []string
	for line := 0; line <= maxTitleLines && offset < len(head); line++ {
		for _, separator := range ",;\t|" {
			names, err := newCSVReader(bytes.NewReader(head[offset:]), separator).Read()
			if err == nil && isHeader(names, opts) {
				return offset, separator, nil
			}
			if err == nil && len(names) > len(widest) {
				widest = names
			}
		}
		end := bytes.IndexByte(head[offset:], '\n')
		if end < 0 {
			break
		}
		offset += end + 1
	}
	return 0, 0, noHeaderError{widest, opts}
}

// findFirstRow is findHeader for a file without one. It takes the separator that gives most of the first rows a score.
// Among equals the comma comes last, as it may be a decimal mark.
func findFirstRow(head []byte, opts Options) (offset int, separator rune, _ error) {
	number, _ := strconv.Atoi(strings.TrimSpace(opts.ScoreColumn))
	separator = ','
	mostScores := 0
	for _, candidate := range "\t;|," {
		reader := newCSVReader(bytes.NewReader(head), candidate)
		scores := 0
		for cells, err := reader.Read(); err == nil; cells, err = reader.Read() {
			if len(cells) > 1 && number >= 1 && number <= len(cells) && isNumber(strings.TrimSpace(cells[number-1])) {
				scores++
			}
		}
		if scores > mostScores {
			separator = candidate
			mostScores = scores
		}
	}
	return 0, separator, nil
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t' // With tabs, trimming would swallow empty fields.
	return r
}

func (g *csvGrid) layout() layout {
	return layout{separator: g.reader.Comma, hasLines: true, isEscaped: true}
}

func (g *csvGrid) next() (line int, _ []string, err error) {
	g.raw.forget(g.reader.InputOffset())
	if g.cells, err = g.reader.Read(); err == nil {
		line, _ = g.reader.FieldPos(0)
		return g.linesAbove + line, g.cells, nil
	}
	// Where a row with a stray quote ends is anyone's guess, so nothing after it is read.
	if errors.Is(err, errLongRow) {
		return 0, nil, fmt.Errorf("line %d: %w", g.linesAbove+g.raw.line, errLongRow)
	}
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return 0, nil, fmt.Errorf("line %d: %w; quote the whole field, and double each quote in it",
			g.linesAbove+bad.StartLine, bad.Err)
	}
	return 0, nil, err
}

func (g *csvGrid) value(column int, _ role) string { return g.cells[column] }

func (g *csvGrid) isExact(column int) bool { return g.raw.quoted(g.reader.FieldPos(column)) }

var errLongRow = fmt.Errorf("the row is longer than %d KiB; is a quote left open?", maxRowBytes>>10)

// recorder keeps the text of the row being read, as encoding/csv neither bounds a row nor says
// which fields were quoted.
type recorder struct {
	from   io.Reader
	text   []byte
	offset int64 // of text
	line   int   // that text begins on
}

func (r *recorder) Read(p []byte) (int, error) {
	if len(r.text) > maxRowBytes {
		return 0, errLongRow
	}
	n, err := r.from.Read(p)
	r.text = append(r.text, p[:n]...)
	return n, err
}

func (r *recorder) forget(before int64) {
	gone := r.text[:before-r.offset]
	r.text = r.text[len(gone):]
	r.offset = before
	r.line += bytes.Count(gone, []byte("\n"))
}

func (r *recorder) quoted(line, column int) bool {
	text := r.text
	for range line - r.line {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return column <= len(text) && text[column-1] == '"'
}
