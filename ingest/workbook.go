package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/rungdb/rung/internal/sheet"
)

const (
	// A spreadsheet keeps 15 digits of a number, so a longer id has been rounded.
	leastRoundedID = 1e15
	// A greater number in a column of times is no count of days.
	mostSerialDate = 1e6
)

// openWorkbook reads the sheet that is asked for, or else the only visible one that has the columns.
func openWorkbook(file io.Reader, opts Options) (_ rows, err error) {
	if err := opts.refuseExcept("a workbook", "--no-header", "--sheet"); err != nil {
		return nil, err
	}
	book, err := excelize.OpenReader(file)
	if err != nil || book.SheetCount == 0 {
		return nil, errors.Join(errors.New("this is no xlsx workbook; save it as one, or as CSV UTF-8"), err)
	}
	opened := &workbookRows{book: book}
	if err := opened.chooseSheet(opts); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

// workbookRows must be closed, as the library keeps large sheets in temporary files.
type workbookRows struct {
	*tableRows
	book  *excelize.File
	grids []*sheetGrid
}

func (w *workbookRows) chooseSheet(opts Options) error {
	names := w.book.GetSheetList()
	if opts.Sheet != "" && column(names, opts.Sheet) < 0 {
		return fmt.Errorf("it has no sheet %q, only %.300q", opts.Sheet, names)
	}
	var fitting []string
	var refusal error
	for _, name := range names {
		isVisible, _ := w.book.GetSheetVisible(name) // It fails only for a name that is not allowed.
		if opts.Sheet == "" && !isVisible || opts.Sheet != "" && !sameName(name, opts.Sheet) {
			continue
		}
		table, err := w.openSheet(name, opts)
		if _, lacksHeader := errors.AsType[noHeaderError](err); lacksHeader {
			refusal = cmp.Or(refusal, fmt.Errorf("sheet %q: %w", name, err))
			continue
		}
		if err != nil {
			return fmt.Errorf("sheet %q: %w", name, err)
		}
		w.tableRows = table
		fitting = append(fitting, name)
	}
	switch len(fitting) {
	case 0:
		return cmp.Or(refusal, errors.New("it has no visible sheet; name one with --sheet"))
	case 1:
		return nil
	}
	return fmt.Errorf("the sheets %.300q all have these columns; choose one with --sheet", fitting)
}

func (w *workbookRows) openSheet(name string, opts Options) (*tableRows, error) {
	properties, err := w.book.GetWorkbookProps()
	if err != nil {
		return nil, err
	}
	g := &sheetGrid{book: w.book, name: name, from1904: properties.Date1904 != nil && *properties.Date1904}
	if g.storedRows, err = w.book.Rows(name); err != nil {
		return nil, err
	}
	if g.shownRows, err = w.book.Rows(name); err != nil {
		return nil, errors.Join(err, g.storedRows.Close())
	}
	w.grids = append(w.grids, g)
	return newTableRows(g, opts)
}

func (w *workbookRows) Close() (err error) {
	for _, g := range w.grids {
		err = errors.Join(err, g.storedRows.Close(), g.shownRows.Close())
	}
	return errors.Join(err, w.book.Close())
}

// sheetGrid reads each row as it is stored, and as it is shown. The first has every digit of a number, and only the
// second tells a time from a number.
type sheetGrid struct {
	book                  *excelize.File
	name                  string
	storedRows, shownRows *excelize.Rows
	stored, shown         []string
	from1904              bool
	line                  int
}

func (*sheetGrid) layout() layout   { return layout{isEscaped: true, dropsEmptyCells: true} }
func (*sheetGrid) isExact(int) bool { return false }

func (g *sheetGrid) next() (line int, _ []string, err error) {
	if !g.storedRows.Next() || !g.shownRows.Next() {
		return 0, nil, cmp.Or(g.storedRows.Error(), io.EOF)
	}
	g.line++
	if g.stored, err = g.storedRows.Columns(excelize.Options{RawCellValue: true}); err != nil {
		return 0, nil, err
	}
	g.shown, err = g.shownRows.Columns()
	return g.line, g.stored, err
}

func (g *sheetGrid) value(column int, purpose role) string {
	stored := g.stored[column]
	if column >= len(g.shown) {
		return stored
	}
	shown := g.shown[column]
	if shown == stored && (purpose != asText || !g.isRoundedNumber(column)) {
		return stored
	}
	number, err := strconv.ParseFloat(stored, 64)
	switch {
	case err != nil:
		return stored
	case slices.Contains([]string{"TRUE", "FALSE"}, shown):
		return shown
	case purpose == asScore && strings.Contains(shown, ":"):
		return stopwatchText(number)
	case purpose == asTime && number < mostSerialDate:
		return g.dateText(number, stored)
	case purpose == asText && math.Abs(number) >= leastRoundedID:
		return strconv.FormatFloat(number, 'E', -1, 64)
	case purpose == asText && !sheet.LooksRounded(shown):
		return shown
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}

// zeroFilled is how a spreadsheet stores a long number. The library shows that as it does the same digits as text.
var zeroFilled = regexp.MustCompile(`^[1-9]\d{14}0+$`)

// isRoundedNumber asks for a cell's type only in that doubt, as the library then loads the whole sheet.
func (g *sheetGrid) isRoundedNumber(column int) bool {
	if !zeroFilled.MatchString(g.stored[column]) {
		return false
	}
	cell, _ := excelize.CoordinatesToCellName(column+1, g.line) // The cell has just been read.
	kind, _ := g.book.GetCellType(g.name, cell)
	return kind == excelize.CellTypeUnset || kind == excelize.CellTypeNumber
}

// stopwatchText writes a duration, which a spreadsheet holds as days, to the microsecond.
func stopwatchText(days float64) string {
	sign := ""
	if days < 0 {
		sign = "-"
	}
	const perSecond, perMinute = 1_000_000, 60_000_000
	microseconds := int64(math.Round(math.Abs(days) * 24 * 60 * perMinute))
	return fmt.Sprintf("%s%d:%02d.%06d",
		sign, microseconds/perMinute, microseconds%perMinute/perSecond, microseconds%perSecond)
}

// dateText gives a time without a zone, as a workbook has none.
func (g *sheetGrid) dateText(days float64, stored string) string {
	midnight, err := excelize.ExcelDateToTime(math.Floor(days), g.from1904)
	if err != nil {
		return stored
	}
	// The library would round to the second.
	sinceMidnight := time.Duration((days - math.Floor(days)) * float64(24*time.Hour)).Round(time.Millisecond)
	return midnight.Add(sinceMidnight).Format("2006-01-02 15:04:05.999")
}
