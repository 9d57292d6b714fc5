// Package ingest brings scores from files into a board.
//
// A file is read twice: first to check every row and to hash it, then to send it. So a bad row
// stops the import before anything counts, and mending the file cannot make the rows before it
// count twice. The hash names the import's source, and a row's number is its seq.
package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rungdb/rung/internal/textfile"
)

const (
	// maxRowBytes stops an unclosed quote from pulling a whole file into memory.
	maxRowBytes = 1 << 20
	// headBytes is how far into a file the header is looked for.
	headBytes = 64 << 10
)

// row is one line's texts, not yet interpreted.
type row struct {
	line              int
	member, score, at string
	// others has a text for each of the Options' otherColumns.
	others []string
	meta   []byte
	// mayBeTotal says that the member is an unquoted word such as Total.
	mayBeTotal bool
}

// RowError is a fault in one row; the rows after it can still be read.
type RowError struct {
	Line int
	Err  error
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *RowError) Unwrap() error { return e.Err }

// rows reads a file in one format.
type rows interface {
	// next returns io.EOF at the end, and skips blank rows.
	next() (row, error)
	// separator is 0 for JSON Lines.
	separator() rune
}

func openRows(file io.Reader, opts Options) (rows, error) {
	text := bufio.NewReaderSize(textfile.Decode(file), headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.IndexByte(head, '\n') < 0 { // lines end in CR alone, as in Excel's "CSV (Macintosh)"
		text = bufio.NewReaderSize(crToLF{text}, headBytes)
		head, _ = text.Peek(len(head))
	}
	start := bytes.TrimSpace(head)
	switch opening := string(bytes.Join(bytes.Fields(start[:min(len(start), 40)]), nil)); {
	case len(head) < headBytes && len(start) == 0, // no rows, as the export of an empty board has
		strings.HasPrefix(opening, `{"`):
		return newJSONRows(text, opts), nil
	case strings.HasPrefix(opening, `[{`):
		return nil, errors.New(
			"this is a JSON array; import takes JSON Lines, one object a line, which jq -c '.[]' makes of it")
	}
	return newCSVRows(text, head, opts)
}

type crToLF struct{ io.Reader }

func (r crToLF) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// sameName compares column names as people type them.
func sameName(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }
