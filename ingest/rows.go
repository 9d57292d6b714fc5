// Package ingest brings scores from files, and from Redis, into a board.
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

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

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

func (r *row) scoreText(column int) string {
	if column == 0 {
		return r.score
	}
	return r.others[column-1]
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
	layout() layout
}

// layout is what a file's format means for its rows.
type layout struct {
	// separator is 0 unless the file is CSV. Only there may a comma be the decimal mark.
	separator rune
	// hasLines says that a row's number is that of its line.
	hasLines bool
	// isEscaped says that the cells may be those of an export, which keeps a spreadsheet from running them.
	isEscaped bool
	// dropsEmptyCells says that a row ends with its last cell that has a value.
	dropsEmptyCells bool
	// columns are the names in the header, or in the first object.
	columns []string
}

// openRows reads a file of text.
func openRows(file io.Reader, opts Options) (rows, error) {
	text := bufio.NewReaderSize(textfile.DecodeAs(file, opts.Encoding), headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var lines io.Reader = text
	if bytes.IndexByte(head, '\n') < 0 { // lines end in CR alone, as in Excel's "CSV (Macintosh)"
		lines = crToLF{text}
	}
	isBinary := bytes.IndexByte(head, 0) >= 0
	opened, err := openText(&utf8Reader{from: transform.NewReader(lines, encoding.UTF8Validator)}, opts)
	if err != nil && isBinary {
		return nil, errors.New("this is not a text file; in a spreadsheet, save it as CSV UTF-8 or as xlsx. " +
			"For UTF-16 without a byte order mark, give --encoding utf-16le")
	}
	return opened, err
}

func openText(file io.Reader, opts Options) (rows, error) {
	text := bufio.NewReaderSize(file, headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	start := bytes.TrimSpace(head)
	opening := string(bytes.Join(bytes.Fields(start[:min(len(start), 200)]), nil))
	isObject := strings.HasPrefix(opening, `{"`)
	isArray := opening == "[]" || strings.HasPrefix(opening, "[{") || strings.HasPrefix(opening, "[[")
	switch {
	case len(head) < headBytes && len(start) == 0: // no rows, as the export of an empty board has
		return newJSONLines(text, opts), nil
	case isArray, isObject && opts.Rows != "":
		return newJSONArrayRows(text, opts)
	case !isObject:
		return newCSVRows(text, head, opts)
	}
	firstLine, _, _ := bytes.Cut(start, []byte("\n"))
	if path := wrappedRows(head); path != "" && !hasField(firstLine, opts.MemberColumn) {
		return nil, fmt.Errorf("this is a JSON object with its rows under %.100q; give --rows %.100s", path, path)
	}
	return newJSONLines(text, opts), opts.refuseExcept("JSON Lines", "--encoding")
}

// utf8Reader explains the error of a reader that validates UTF-8.
type utf8Reader struct {
	from        io.Reader
	linesBefore int
}

func (r *utf8Reader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.linesBefore += bytes.Count(p[:n], []byte("\n"))
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = fmt.Errorf("line %d: the file is not UTF-8; name its encoding, like --encoding windows-1252 or "+
			"--encoding gbk, or save it as CSV UTF-8", r.linesBefore+1)
	}
	return n, err
}

type crToLF struct{ io.Reader }

func (r crToLF) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// sameName compares column names as people type them.
func sameName(a, b string) bool { return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b)) }
