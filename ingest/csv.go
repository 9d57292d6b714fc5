package ingest

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rungdb/rung/internal/sheet"
)

// maxTitleLines may stand above the header.
const maxTitleLines = 100

type csvRows struct {
	reader            *csv.Reader
	raw               *recorder
	header            []string
	linesAbove        int // that the reader does not see
	member, score, at int // columns; at is -1 if there is none
	// others has the same for each of otherColumns.
	others       []int
	otherColumns []otherColumn
}

// newCSVRows finds the header: the first row that, by some separator, has both columns.
func newCSVRows(text *bufio.Reader, head []byte, opts Options) (*csvRows, error) {
	var widest []string
	for line, offset := 0, 0; line <= maxTitleLines && offset < len(head); line++ {
		for _, separator := range ",;\t|" {
			reader := newCSVReader(bytes.NewReader(head[offset:]), separator)
			names, err := reader.Read()
			if err != nil {
				continue
			}
			if len(names) > len(widest) {
				widest = names
			}
			if column(names, opts.MemberColumn) < 0 || column(names, opts.ScoreColumn) < 0 {
				continue
			}
			if _, err := text.Discard(offset); err != nil {
				return nil, err
			}
			r := &csvRows{raw: &recorder{from: text, line: 1}, header: names, linesAbove: line}
			r.reader = newCSVReader(r.raw, separator)
			r.reader.ReuseRecord = true
			if _, err := r.reader.Read(); err != nil {
				return nil, err
			}
			return r, r.findColumns(opts)
		}
		end := bytes.IndexByte(head[offset:], '\n')
		if end < 0 {
			break
		}
		offset += end + 1
	}
	return nil, noHeader(head, widest, opts)
}

func noHeader(head []byte, widest []string, opts Options) error {
	if bytes.IndexByte(head, 0) >= 0 {
		return errors.New("this is not a text file; in a spreadsheet, save it as CSV UTF-8")
	}
	return fmt.Errorf("no header with the columns %q and %q; found %.40q. Name the columns with --member and --score",
		opts.MemberColumn, opts.ScoreColumn, widest[:min(len(widest), 20)])
}

func newCSVReader(text io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t' // With tabs, trimming would swallow empty fields.
	return r
}

func column(names []string, want string) int {
	return slices.IndexFunc(names, func(name string) bool { return want != "" && sameName(name, want) })
}

func (r *csvRows) findColumns(opts Options) error {
	names := []string{opts.MemberColumn, opts.ScoreColumn, opts.AtColumn}
	r.otherColumns = opts.otherColumns
	for _, other := range opts.otherColumns {
		names = append(names, other.name)
		r.others = append(r.others, column(r.header, other.name))
		if column(r.header, other.name) < 0 && !other.isOptional {
			return fmt.Errorf("the header has no column %q", other.name)
		}
	}
	for _, name := range names {
		if i := column(r.header, name); i >= 0 && column(r.header[i+1:], name) >= 0 {
			return fmt.Errorf("the header has two columns named %q", name)
		}
	}
	r.member = column(r.header, opts.MemberColumn)
	r.score = column(r.header, opts.ScoreColumn)
	r.at = column(r.header, opts.AtColumn)
	if r.at < 0 && opts.AtColumn != "" && opts.AtColumn != DefaultAtColumn {
		return fmt.Errorf("the header has no column %q", opts.AtColumn)
	}
	return nil
}

func (r *csvRows) separator() rune { return r.reader.Comma }

func filled(field string) bool { return strings.TrimSpace(field) != "" }

func (r *csvRows) next() (row, error) {
	for {
		r.raw.forget(r.reader.InputOffset())
		fields, err := r.reader.Read()
		// Where a row with a stray quote ends is anyone's guess, so nothing after it is read.
		if errors.Is(err, errLongRow) {
			return row{}, fmt.Errorf("line %d: %w", r.linesAbove+r.raw.line, errLongRow)
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fmt.Errorf("line %d: %w; quote the whole field, and double each quote in it",
				r.linesAbove+bad.StartLine, bad.Err)
		}
		if err != nil {
			return row{}, err
		}
		if slices.ContainsFunc(fields, filled) {
			return r.row(fields)
		}
	}
}

func (r *csvRows) row(fields []string) (row, error) {
	line, _ := r.reader.FieldPos(0)
	out := row{line: r.linesAbove + line}
	if len(fields) <= max(r.member, r.score) || slices.ContainsFunc(fields[min(len(fields), len(r.header)):], filled) {
		return out, &RowError{
			out.line,
			fmt.Errorf("it has %d fields, and the header has %d", len(fields), len(r.header)),
		}
	}
	out.member = fields[r.member]
	out.score = strings.TrimSpace(fields[r.score])
	if r.at >= 0 && r.at < len(fields) {
		out.at = strings.TrimSpace(fields[r.at])
	}
	for i, at := range r.others {
		out.others = append(out.others, "")
		if at < 0 || at >= len(fields) {
			continue
		}
		text := fields[at]
		isSegment := r.otherColumns[i].segment != ""
		if !isSegment || sheet.AmbiguousUnquoted(text) && !r.raw.quoted(r.reader.FieldPos(at)) {
			text = strings.TrimSpace(text)
			if isSegment && (sheet.LooksRounded(text) || sheet.LooksLikeFloat(text)) {
				cause := fmt.Errorf(
					"%s %.60s looks like an id that was written as a number; format the column as text, "+
						"or put it in quotes if it is meant so",
					r.otherColumns[i].name,
					text,
				)
				return out, &RowError{out.line, cause}
			}
		}
		out.others[i] = sheet.Unescape(text)
	}
	// Quotes say that a member is meant exactly as it stands.
	if sheet.AmbiguousUnquoted(out.member) && !r.raw.quoted(r.reader.FieldPos(r.member)) {
		out.member = strings.TrimSpace(out.member)
		if err := checkUnquoted(out.member); err != nil {
			return out, &RowError{out.line, err}
		}
		out.mayBeTotal = sheet.IsTotalLabel(out.member)
	}
	out.member = sheet.Unescape(out.member)
	return out, nil
}

// checkUnquoted refuses a member that was probably altered when the file was written, and would become a new one.
func checkUnquoted(member string) error {
	const orQuote = "or put it in quotes if it is meant so"
	switch {
	case sheet.LooksRounded(member):
		return fmt.Errorf("member %s looks like a long id that a spreadsheet rounded; format the column as text",
			member)
	case sheet.LooksLikeFloat(member):
		return fmt.Errorf("member %.60s looks like an id written as a decimal number; format the column as text, %s",
			member, orQuote)
	case sheet.HasControlCharacter(member):
		return fmt.Errorf("member %.60q has a control character; remove that, %s", member, orQuote)
	}
	return nil
}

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
