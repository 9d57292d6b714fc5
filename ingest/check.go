package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// The indexes of notations.
const (
	pointNotation = iota
	commaNotation
)

// checker reads a file under both notations at once, as only the whole file can tell which it uses.
type checker struct {
	opts   Options
	target target
	layout layout

	rows int
	// members has a hash of each row's member, to count them.
	members []uint64
	// hasValue says for each of otherColumns that some row has one.
	hasValue []bool
	// hasTimes and hasDurations are about the tie times, and scores like 1:23.456.
	hasTimes, hasDurations bool
	readings               [len(notations)]reading
	// doubtful is the first score that the notations read differently.
	doubtful scoreCell
}

// reading is what the file is under one notation.
type reading struct {
	notation
	faults faults
	// bad has the numbers of the rows with a fault, from 0.
	bad roaring64.Bitmap
	// unreadable counts the scores that only the other notation reads.
	unreadable int
	// rounded counts the scores that lose digits.
	rounded  int
	decimals decimalsSurvey
	order    orderSurvey
	// These sums tell a row of totals from a member who is called Total.
	sumOfAll, sumSinceTotal int64

	// scores and fault are those of the row that is being checked.
	scores []int64
	fault  error
}

// scoreCell is one score of a row.
type scoreCell struct {
	line, column int
	name, text   string
}

var memberSeed = maphash.MakeSeed()

func newChecker(t target, opts Options) *checker {
	c := &checker{opts: opts, target: t, hasValue: make([]bool, len(opts.otherColumns))}
	for i := range c.readings {
		c.readings[i] = reading{notation: notations[i], decimals: newDecimalsSurvey()}
	}
	return c
}

// read goes through all rows. It fails only if the file cannot be read to its end.
func (c *checker) read(ctx context.Context, file rows) error {
	for c.layout = file.layout(); ctx.Err() == nil; c.rows++ {
		r, err := file.next()
		if errors.Is(err, io.EOF) {
			c.layout = file.layout() // The fields of JSON objects are known only now.
			return nil
		}
		if err == nil {
			err = c.checkTexts(r)
		} else if bad, isOfRow := errors.AsType[*RowError](err); isOfRow {
			r.line = bad.Line
			err = bad.Err
		} else {
			return err
		}
		c.checkRow(r, err)
	}
	return ctx.Err()
}

func (c *checker) checkTexts(r row) error {
	// A decoder puts the replacement character for bytes that its encoding does not have.
	if !utf8.ValidString(r.member) || c.opts.Encoding != nil && strings.ContainsRune(r.member, utf8.RuneError) {
		return fmt.Errorf("member %.60q is not text in the file's encoding", r.member)
	}
	if r.member == "" || r.score == "" {
		return fmt.Errorf("%s and %s must both be filled in", c.opts.MemberColumn, c.opts.ScoreColumn)
	}
	if err := board.CheckMember(r.member); err != nil {
		return err
	}
	for i, other := range c.opts.otherColumns {
		c.hasValue[i] = c.hasValue[i] || r.others[i] != ""
		if other.segment == "" || r.others[i] == "" {
			continue
		}
		if err := board.CheckSegmentValue(r.others[i]); err != nil {
			return fmt.Errorf("%s: %w", other.segment, err)
		}
	}
	if meta, err := c.opts.meta(r); err != nil {
		return err
	} else if len(meta) > board.MaxMetaBytes {
		return fmt.Errorf("meta has %d bytes, and the limit is %d", len(meta), board.MaxMetaBytes)
	}
	c.hasTimes = c.hasTimes || r.at != ""
	at, err := readTime(r.at, c.opts.Zone)
	if err == nil && !at.IsZero() && at.Sub(c.opts.Now) > board.MaxAhead {
		return fmt.Errorf("time %s is in the future", r.at)
	}
	return err
}

// checkRow takes the fault that the row has under any notation, or nil.
func (c *checker) checkRow(r row, fault error) {
	c.members = append(c.members, maphash.String(memberSeed, r.member))
	for i := range c.readings {
		c.readings[i].scores = c.readings[i].scores[:0]
		c.readings[i].fault = fault
	}
	if fault == nil {
		c.checkScore(scoreCell{line: r.line, name: c.opts.ScoreColumn, text: r.score})
		for i, other := range c.opts.otherColumns[:c.opts.width-1] {
			c.checkScore(scoreCell{line: r.line, column: other.score, name: other.name, text: r.others[i]})
		}
	}
	for i := range c.readings {
		reading := &c.readings[i]
		if reading.fault == nil {
			reading.fault = c.checkRules(r, reading)
		}
		if reading.fault != nil {
			reading.faults.add(r.line, reading.fault)
			reading.bad.Add(uint64(c.rows))
			continue
		}
		reading.order.take(c.target.rules, reading.scores)
	}
}

func (c *checker) checkScore(score scoreCell) {
	point, isPoint := notations[pointNotation].read(score.text)
	comma, isComma := notations[commaNotation].read(score.text)
	isDuration := strings.Contains(score.text, ":")
	c.hasDurations = c.hasDurations || isDuration && isPoint
	// Where decimals are commas, fields are separated by semicolons. Elsewhere 83.456 is no 83,456, whatever a stray
	// 1,5 suggests.
	if c.opts.Decimal == "" && c.layout.separator != ';' && !isDuration && strings.Count(score.text, ".") == 1 &&
		!strings.Contains(score.text, ",") {
		isComma = false
	}
	if isPoint && isComma && point != comma && c.doubtful.line == 0 {
		c.doubtful = score
	}
	c.takeScore(&c.readings[pointNotation], score, point, isPoint, isComma)
	c.takeScore(&c.readings[commaNotation], score, comma, isComma, isPoint)
}

// takeScore is given the cell's text in the API's spelling, if the reading's notation can read it.
func (c *checker) takeScore(r *reading, cell scoreCell, text string, isReadable, isOtherwiseReadable bool) {
	if !isReadable {
		if isOtherwiseReadable {
			r.unreadable++
		}
		r.fault = cmp.Or(r.fault, fmt.Errorf("%s %.40q is not a number like 1234%s5", cell.name, cell.text, r.decimal))
		return
	}
	if c.target.isUndefined {
		r.decimals.take(text)
	}
	score, err := c.target.rules.ParseScore(cell.column, text)
	if err != nil && problem.From(err).Code == problem.ExcessDigits {
		if !c.opts.Round {
			err = fmt.Errorf("%w; --round rounds it", err)
		} else if score, err = fixed.Round(text, c.target.rules.Column(cell.column).Decimals); err == nil {
			r.rounded++
		}
	}
	r.scores = append(r.scores, score)
	r.fault = cmp.Or(r.fault, err)
}

// checkRules covers what the board would refuse whatever the member's score is now.
func (c *checker) checkRules(r row, under *reading) error {
	score := under.scores[0]
	if r.mayBeTotal && c.rows > 1 && (score == under.sumOfAll || score == under.sumSinceTotal) {
		under.sumSinceTotal = 0
		return fmt.Errorf(
			"%q holds the sum of the rows above; delete the row, or put the name in quotes if it is a member", r.member)
	}
	under.sumOfAll += score
	under.sumSinceTotal += score
	refusal := board.CheckBounds(c.target.rules, score)
	if c.opts.Op == Add {
		refusal = board.CheckDelta(c.target.rules, 0, score)
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

// likeliest is the reading that the file is meant to have.
func (c *checker) likeliest() *reading {
	point, comma := &c.readings[pointNotation], &c.readings[commaNotation]
	saysComma := c.opts.Decimal == comma.name
	seemsComma := c.opts.Decimal == "" && comma.unreadable < point.unreadable
	if c.layout.separator != 0 && (saysComma || seemsComma) {
		return comma
	}
	return point
}

// checkWhole refuses a file that is in doubt as a whole, whatever its bad rows are.
func (c *checker) checkWhole(from input) error {
	point, comma := &c.readings[pointNotation], &c.readings[commaNotation]
	if c.opts.Decimal == "" && point.unreadable+comma.unreadable == 0 && c.doubtful.line != 0 {
		asPoint, _ := point.read(c.doubtful.text)
		asComma, _ := comma.read(c.doubtful.text)
		return fmt.Errorf("%s: %s %q is %s with --decimal point and %s with --decimal comma; say which",
			from.place(c.doubtful.line), c.doubtful.name, c.doubtful.text, asPoint, asComma)
	}
	if c.hasDurations && c.target.isUndefined {
		return errors.New("the scores are durations, and a new board would rank the longest first; " +
			"define it first, as with rung define BOARD --unit duration --order asc")
	}
	return nil
}

// checkOptions refuses an option that had no effect on any row, as the file is then not what its user takes it for.
func (c *checker) checkOptions() error {
	if c.rows == 0 {
		return nil
	}
	for i, other := range c.opts.otherColumns {
		if !other.isOptional && !c.hasValue[i] {
			return fmt.Errorf("no row has a value in %q; correct %s, or remove it", other.name, other.flag())
		}
	}
	switch {
	case c.opts.Decimal == notations[commaNotation].name && c.layout.separator == 0:
		return errors.New("--decimal comma is for CSV; numbers in other formats have a point")
	case !c.hasTimes && c.opts.AtColumn != "" && c.opts.AtColumn != DefaultAtColumn:
		return fmt.Errorf("no row has a time in %q; correct --at, or remove it", c.opts.AtColumn)
	case !c.hasTimes && c.opts.Zone != nil:
		return errors.New("--timezone has no effect, as no row has a time; name their column with --at, or remove it")
	}
	return nil
}

// countMembers counts the different members of a reading's good rows. It can be called once.
func (c *checker) countMembers(under *reading) int {
	good := c.members[:0]
	for number, hash := range c.members {
		if under.faults.count == 0 || !under.bad.Contains(uint64(number)) {
			good = append(good, hash)
		}
	}
	c.members = nil
	slices.Sort(good)
	return len(slices.Compact(good))
}

// ignoredName returns the file's column of names, if it has one that nothing reads.
func (c *checker) ignoredName() string {
	const name = "name"
	isRead := sameName(c.opts.MemberColumn, name) ||
		slices.ContainsFunc(c.opts.otherColumns, func(other otherColumn) bool { return sameName(other.name, name) })
	if at := column(c.layout.columns, name); at >= 0 && !isRead {
		return strings.TrimSpace(c.layout.columns[at])
	}
	return ""
}
