package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rungdb/rung/board"
)

// maxReported bounds the bad rows named in one message.
const maxReported = 10

// faults collects bad rows.
type faults struct {
	count int
	first []error
}

func (f *faults) add(line int, err error) {
	f.count++
	if len(f.first) < maxReported {
		f.first = append(f.first, &RowError{line, err})
	}
}

func (f *faults) err() error {
	if more := f.count - len(f.first); more > 0 {
		return errors.Join(append(f.first, fmt.Errorf("and %d more", more))...)
	}
	return errors.Join(f.first...)
}

// The indexes of notations.
const (
	pointNotation = iota
	commaNotation
)

// checker reads a file under both notations at once, as only the whole file can tell which it uses.
type checker struct {
	opts      Options
	def       *board.Definition
	now       time.Time
	separator rune

	rows int
	// hasSegment has the names of those in which some row has a value.
	hasSegment map[string]bool
	timed      bool                   // some row has a time
	faults     [len(notations)]faults // by notation
	unreadable [len(notations)]int    // scores that are no number in that notation
	sums       [len(notations)]sums
	doubtful   scoreCell // the first that the notations read differently
}

// scoreCell is one score of a row.
type scoreCell struct {
	line, column int
	name, text   string
}

// sums tell a row of totals from a member who is called Total.
type sums struct{ all, sinceTotal int64 }

// check returns the file's notation, or its bad rows.
func (c *checker) check(ctx context.Context, file rows) (notation, error) {
	for c.separator = file.separator(); ctx.Err() == nil; c.rows++ {
		r, err := file.next()
		if errors.Is(err, io.EOF) {
			return c.verdict()
		}
		if bad, ok := errors.AsType[*RowError](err); ok {
			r.line = bad.Line
			err = bad.Err
		} else if err != nil {
			return notation{}, errors.Join(c.faults[c.likeliest()].err(), err)
		} else if err = c.checkTexts(r); err == nil {
			c.checkScore(r, scoreCell{line: r.line, name: c.opts.ScoreColumn, text: r.score})
			for i, other := range c.opts.otherColumns[:c.opts.width-1] {
				c.checkScore(r, scoreCell{line: r.line, column: other.score, name: other.name, text: r.others[i]})
			}
			continue
		}
		c.faults[pointNotation].add(r.line, err)
		c.faults[commaNotation].add(r.line, err)
	}
	return notation{}, ctx.Err()
}

func (c *checker) checkTexts(r row) error {
	if !utf8.ValidString(r.member) {
		return fmt.Errorf("member %.60q is not UTF-8; save the file as CSV UTF-8", r.member)
	}
	if r.member == "" || r.score == "" {
		return fmt.Errorf("%s and %s must both be filled in", c.opts.MemberColumn, c.opts.ScoreColumn)
	}
	if err := board.CheckMember(r.member); err != nil {
		return err
	}
	for name, value := range c.opts.segments(r) {
		if err := board.CheckSegmentValue(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		c.hasSegment[name] = true
	}
	if len(r.meta) > board.MaxMetaBytes {
		return fmt.Errorf("meta has %d bytes, and the limit is %d", len(r.meta), board.MaxMetaBytes)
	}
	c.timed = c.timed || r.at != ""
	at, err := readTime(r.at, c.opts.Zone)
	if err == nil && !at.IsZero() && at.Sub(c.now) > board.MaxAhead {
		return fmt.Errorf("time %s is in the future", r.at)
	}
	return err
}

func (c *checker) checkScore(r row, score scoreCell) {
	var texts [len(notations)]string
	for i, n := range notations {
		text, ok := n.read(score.text)
		// Where decimals are commas, fields are separated by semicolons. Elsewhere 83.456 is no
		// 83,456, whatever a stray 1,5 suggests.
		if i == commaNotation && c.opts.Decimal == "" && c.separator != ';' && strings.Count(score.text, ".") == 1 &&
			!strings.Contains(score.text, ",") {
			ok = false
		}
		if !ok {
			c.unreadable[i]++
			c.faults[i].add(
				r.line, fmt.Errorf("%s %.40q is not a number like 1234%s5", score.name, score.text, n.decimal))
		} else if err := c.checkRules(r, score.column, text, &c.sums[i]); err != nil {
			c.faults[i].add(r.line, err)
		}
		texts[i] = text
	}
	if texts[pointNotation] != texts[commaNotation] && c.doubtful.line == 0 {
		c.doubtful = score
	}
}

// checkRules covers what the board would refuse whatever the member's score is now.
func (c *checker) checkRules(r row, column int, text string, above *sums) error {
	score, err := c.def.ParseScore(column, text)
	if err != nil || column > 0 {
		return err
	}
	if r.mayBeTotal && c.rows > 1 && (score == above.all || score == above.sinceTotal) {
		above.sinceTotal = 0
		return fmt.Errorf(
			"%q holds the sum of the rows above; delete the row, or put the name in quotes if it is a member", r.member)
	}
	above.all += score
	above.sinceTotal += score
	refusal := board.CheckBounds(c.def, score)
	if c.opts.Op == Add {
		refusal = board.CheckDelta(c.def, 0, score)
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

func (c *checker) likeliest() int {
	saysComma := c.opts.Decimal == notations[commaNotation].name
	seemsComma := c.opts.Decimal == "" && c.unreadable[commaNotation] < c.unreadable[pointNotation]
	if c.separator != 0 && (saysComma || seemsComma) {
		return commaNotation
	}
	return pointNotation
}

func (c *checker) verdict() (notation, error) {
	if c.opts.Decimal == "" && c.unreadable == [len(notations)]int{} && c.doubtful.line != 0 {
		point, _ := notations[pointNotation].read(c.doubtful.text)
		comma, _ := notations[commaNotation].read(c.doubtful.text)
		return notation{}, &RowError{
			c.doubtful.line,
			fmt.Errorf("%s %q is %s with --decimal point and %s with --decimal comma; say which",
				c.doubtful.name, c.doubtful.text, point, comma),
		}
	}
	i := c.likeliest()
	if err := c.faults[i].err(); err != nil {
		return notation{}, err
	}
	return notations[i], c.checkOptions()
}

// checkOptions refuses an option that had no effect on any row, as the file is then not what its user takes it for.
func (c *checker) checkOptions() error {
	for _, other := range c.opts.otherColumns[c.opts.width-1:] {
		if c.rows > 0 && !other.isOptional && !c.hasSegment[other.segment] {
			return fmt.Errorf("no row has a value in %q; correct --segment, or remove it", other.name)
		}
	}
	switch {
	case c.rows == 0:
		return nil
	case c.opts.Decimal == notations[commaNotation].name && c.separator == 0:
		return errors.New("--decimal comma is for CSV; numbers in JSON Lines and Parquet have a point")
	case !c.timed && c.opts.AtColumn != "" && c.opts.AtColumn != DefaultAtColumn:
		return fmt.Errorf("no row has a time in %q; correct --at, or remove it", c.opts.AtColumn)
	case !c.timed && c.opts.Zone != nil:
		return errors.New("--timezone has no effect, as no row has a time; name their column with --at, or remove it")
	}
	return nil
}
