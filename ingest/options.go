package ingest

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"
)

// Op is what each row does to its member's score.
type Op string

// The operations.
const (
	Set  Op = "set"
	Add  Op = "add"
	Best Op = "best"
)

// The columns that are read unless others are named.
const (
	DefaultMemberColumn = "member"
	// DefaultScoreColumn stands for the names of a board's columns, if it has several.
	DefaultScoreColumn = "score"
	// DefaultAtColumn is used if the file has it. Any other must be there.
	DefaultAtColumn = "at"
)

// Options say how a file is read.
type Options struct {
	Board string
	Op    Op
	// For a board with columns, ScoreColumn names one of the file for each, with commas between them.
	MemberColumn, ScoreColumn string
	// Segments and Meta have the column of some segments, and of some fields of meta. An empty one is that of the same
	// name.
	Segments, Meta map[string]string
	// AtColumn is empty to take the rows' order as their order in time.
	AtColumn string
	// NoHeader says that the first row has scores too. Columns are then named by their numbers, from 1.
	NoHeader bool
	// Encoding is nil for UTF-8. A byte order mark overrides it.
	Encoding encoding.Encoding
	// Sheet picks one of a workbook. Rows is the path of the array in a JSON object, with dots between its steps.
	Sheet, Rows string
	// Decimal is "point", "comma", or empty to tell from the file.
	Decimal string
	// Zone is that of times without one; nil refuses them.
	Zone *time.Location
	// Now is the time after which rows may not be dated.
	Now time.Time
	// Round rounds excess digits, and SkipBadRows leaves out the rows that would otherwise stop the import.
	Round, SkipBadRows bool
	// Label tells apart imports of one file that should each count.
	Label string
	// Replace sends the rows to a board of their own, and then swaps that in.
	Replace bool
	// DryRun stops after the check.
	DryRun bool
	// Progress, if set, is given each pass over the file to wrap.
	Progress func(doing string, bytes int64, file io.Reader) io.Reader

	// These are set by fitTo. The scores come first in otherColumns.
	otherColumns []otherColumn
	width        int
}

// identity is what makes an import of the same bytes another one. Its text must stay as it is for the options that it
// covers, or an import that is run again after an upgrade would count twice.
func (o *Options) identity(numbers notation) string {
	text := strings.ToLower(
		fmt.Sprintf("%q %q %q %q %q %q", o.Op, o.MemberColumn, o.ScoreColumn, o.AtColumn, numbers.name, o.Zone))
	text += fmt.Sprintf(" %q", o.Label)
	for _, other := range o.otherColumns {
		if !other.isOptional {
			text += fmt.Sprintf(" %q %q", other.segment+other.metaField, strings.ToLower(other.name))
		}
	}
	if o.NoHeader || o.Encoding != nil || o.Sheet != "" || o.Rows != "" {
		text += fmt.Sprintf(" %t %v %q %q", o.NoHeader, o.Encoding, strings.ToLower(o.Sheet), o.Rows)
	}
	return text
}

// refuseExcept fails if an option about the file's format is given, other than those that a format takes.
func (o *Options) refuseExcept(format string, taken ...string) error {
	for flag, isGiven := range map[string]bool{
		"--no-header": o.NoHeader, "--encoding": o.Encoding != nil, "--sheet": o.Sheet != "", "--rows": o.Rows != "",
	} {
		if isGiven && !slices.Contains(taken, flag) {
			return fmt.Errorf("%s has no effect on %s; remove it", flag, format)
		}
	}
	return nil
}

func (o *Options) follow(doing string, bytes int64, file io.Reader) io.Reader {
	if o.Progress == nil {
		return file
	}
	return o.Progress(doing, bytes, file)
}
