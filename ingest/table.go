package ingest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/rungdb/rung/internal/sheet"
)

// maxTitleLines may stand above the header.
const maxTitleLines = 100

// role is what a column is read for.
type role int

const (
	asText role = iota
	asScore
	asTime
)

// grid is a format whose rows are lists of cells: CSV, a sheet of a workbook, or JSON arrays.
type grid interface {
	// next returns io.EOF at the end. The cells last until the following call.
	next() (line int, cells []string, err error)
	// value is a cell of that row, as it would be written in a CSV file for some purpose.
	value(column int, purpose role) string
	// isExact says that a cell is meant as it stands, as one in quotes is.
	isExact(column int) bool
	layout() layout
}

// tableRows reads the rows of a grid by its header.
type tableRows struct {
	grid   grid
	header []string
	// firstLine and firstCells are a row that was read in the search for a header, and has yet to be returned.
	firstLine  int
	firstCells []string

	member, score, at int // columns; at is -1 if there is none
	// others has the same for each of otherColumns.
	others       []int
	otherColumns []otherColumn
}

// noHeaderError says that no row has the names of the columns.
type noHeaderError struct {
	widest []string
	opts   Options
}

func (e noHeaderError) Error() string {
	return fmt.Sprintf("no header with the columns %q and %q; found %.40q. "+
		"Name the columns with --member and --score, or give --no-header and their numbers",
		e.opts.MemberColumn, e.opts.ScoreColumn, e.widest[:min(len(e.widest), 20)])
}

func isHeader(cells []string, opts Options) bool {
	return column(cells, opts.MemberColumn) >= 0 && column(cells, opts.ScoreColumn) >= 0
}

func newTableRows(g grid, opts Options) (*tableRows, error) {
	r := &tableRows{grid: g}
	var widest []string
	for range maxTitleLines + 1 {
		line, cells, err := r.nextFilled()
		switch {
		case errors.Is(err, io.EOF):
			return nil, noHeaderError{widest, opts}
		case err != nil:
			return nil, err
		case opts.NoHeader:
			r.firstLine = line
			r.firstCells = cells
			for i := range cells {
				r.header = append(r.header, strconv.Itoa(i+1))
			}
			return r, r.findColumns(opts)
		case isHeader(cells, opts):
			r.header = slices.Clone(cells)
			return r, r.findColumns(opts)
		case len(cells) > len(widest):
			widest = slices.Clone(cells)
		}
	}
	return nil, noHeaderError{widest, opts}
}

func column(names []string, want string) int {
	return slices.IndexFunc(names, func(name string) bool { return want != "" && sameName(name, want) })
}

func (r *tableRows) findColumns(opts Options) (err error) {
	find := func(name string, isOptional bool) int {
		at := column(r.header, name)
		switch {
		case err != nil:
		case at < 0 && !isOptional && opts.NoHeader:
			err = fmt.Errorf("with --no-header a column is a number from 1 to %d, found %q", len(r.header), name)
		case at < 0 && !isOptional:
			err = fmt.Errorf("the header has no column %q", name)
		case at >= 0 && column(r.header[at+1:], name) >= 0:
			err = fmt.Errorf("the header has two columns named %q", name)
		}
		return at
	}
	r.member = find(opts.MemberColumn, false)
	r.score = find(opts.ScoreColumn, false)
	r.at = find(opts.AtColumn, opts.AtColumn == "" || opts.AtColumn == DefaultAtColumn)
	r.otherColumns = opts.otherColumns
	for _, other := range opts.otherColumns {
		r.others = append(r.others, find(other.name, other.isOptional))
	}
	return err
}

func (r *tableRows) layout() layout {
	described := r.grid.layout()
	described.columns = r.header
	return described
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

func (r *tableRows) nextFilled() (line int, cells []string, err error) {
	if cells, r.firstCells = r.firstCells, nil; cells != nil {
		return r.firstLine, cells, nil
	}
	for err == nil && !slices.ContainsFunc(cells, filled) {
		line, cells, err = r.grid.next()
	}
	return line, cells, err
}

func (r *tableRows) next() (row, error) {
	line, cells, err := r.nextFilled()
	if err != nil {
		return row{}, err
	}
	out, err := r.row(cells)
	out.line = line
	if err != nil {
		return out, &RowError{line, err}
	}
	return out, nil
}

func (r *tableRows) row(cells []string) (out row, err error) {
	isShort := len(cells) <= max(r.member, r.score) && !r.grid.layout().dropsEmptyCells
	if isShort || slices.ContainsFunc(cells[min(len(cells), len(r.header)):], filled) {
		return out, fmt.Errorf("it has %d fields, and the header has %d", len(cells), len(r.header))
	}
	value := func(at int, purpose role) string {
		if at < 0 || at >= len(cells) {
			return ""
		}
		return r.grid.value(at, purpose)
	}
	out.score = strings.TrimSpace(value(r.score, asScore))
	out.at = strings.TrimSpace(value(r.at, asTime))
	for i, at := range r.others {
		var text string
		switch other := r.otherColumns[i]; {
		case other.score > 0:
			text = strings.TrimSpace(value(at, asScore))
		case other.metaField != "":
			text = r.unescape(strings.TrimSpace(value(at, asText)))
		default:
			if text, _, err = r.readID(other.name, value(at, asText), at); err != nil {
				return out, err
			}
		}
		out.others = append(out.others, text)
	}
	var isBare bool
	out.member, isBare, err = r.readID("member", value(r.member, asText), r.member)
	out.mayBeTotal = isBare && sheet.IsTotalLabel(out.member)
	return out, err
}

// readID trims and questions a member or a segment's value, unless it is meant as it stands.
func (r *tableRows) readID(what, text string, at int) (id string, wasQuestioned bool, err error) {
	if sheet.AmbiguousUnquoted(text) && !r.grid.isExact(at) {
		text = strings.TrimSpace(text)
		wasQuestioned = true
		err = checkUnquoted(what, text)
	}
	return r.unescape(text), wasQuestioned, err
}

func (r *tableRows) unescape(text string) string {
	if !r.grid.layout().isEscaped {
		return text
	}
	return sheet.Unescape(text)
}

// checkUnquoted refuses an id that was probably altered when the file was written, and would become a new one.
func checkUnquoted(what, id string) error {
	const orQuote = "or put it in quotes if it is meant so"
	switch {
	case sheet.LooksRounded(id):
		return fmt.Errorf("%s %s looks like a long id that a spreadsheet rounded; format the column as text", what, id)
	case sheet.LooksLikeFloat(id):
		return fmt.Errorf("%s %.60s looks like an id written as a decimal number; format the column as text, %s",
			what, id, orQuote)
	case sheet.HasControlCharacter(id):
		return fmt.Errorf("%s %.60q has a control character; remove that, %s", what, id, orQuote)
	}
	return nil
}
