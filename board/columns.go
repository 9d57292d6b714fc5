package board

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// MaxColumns is the most scores that a member can have on one board.
const MaxColumns = 16

// Column is one of the scores by which a board ranks.
type Column struct {
	Name      string
	Ascending bool
	Decimals  int
	// Duration says that the scores are seconds, and may be sent like 1:23.456.
	Duration bool
}

// Further holds the scores of the columns after the first. It is empty on a board with one column. It is a string so
// that standings and entries can be compared, and its form is part of the stored format: 8 bytes each, big-endian.
type Further string

const scoreBytes = 8

// FurtherOf packs some scores.
func FurtherOf(scores ...int64) Further {
	packed := make([]byte, 0, (MaxColumns-1)*scoreBytes)
	for _, score := range scores {
		packed = binary.BigEndian.AppendUint64(packed, uint64(score))
	}
	return Further(packed)
}

// Len is the number of scores.
func (f Further) Len() int { return len(f) / scoreBytes }

// At returns one score, or 0 if there are not so many.
func (f Further) At(i int) int64 {
	if i >= f.Len() {
		return 0
	}
	return int64(binary.BigEndian.Uint64([]byte(f[i*scoreBytes : (i+1)*scoreBytes])))
}

// Column returns the score in one column.
func (s Standing) Column(column int) int64 {
	if column == 0 {
		return s.Score
	}
	return s.Further.At(column - 1)
}

// SameScores reports that two standings differ at most in their tie times.
func (s Standing) SameScores(other Standing) bool {
	return s.Score == other.Score && s.Further == other.Further
}

// Width is the board's number of columns.
func (d *Definition) Width() int { return max(len(d.Columns), 1) }

// Column describes one column. The only one of a plain board has no name.
func (d *Definition) Column(column int) Column {
	if len(d.Columns) == 0 {
		return Column{Ascending: d.Ascending, Decimals: d.Decimals, Duration: d.Duration}
	}
	return d.Columns[column]
}

// SetFirstColumn undoes Column for the first.
func (d *Definition) SetFirstColumn(first Column) {
	d.Ascending = first.Ascending
	d.Decimals = first.Decimals
	d.Duration = first.Duration
}

// ToDecimal rewrites a duration as its seconds, if the column takes durations.
func (c Column) ToDecimal(text string) string {
	if c.Duration {
		return fixed.ClockToSeconds(text)
	}
	return text
}

// ParseScore reads a score of one column.
func (d *Definition) ParseScore(column int, text string) (int64, error) {
	rules := d.Column(column)
	parse := fixed.Parse
	if d.Rounds {
		parse = fixed.Round
	}
	score, err := parse(rules.ToDecimal(text), rules.Decimals)
	switch {
	case err != nil && fixed.IsClock(text) && !rules.Duration:
		err = problem.New(problem.WrongOperation, "%s is a duration, which only a board or a column "+
			"with the unit duration takes", text)
	case err != nil && rules.Name != "":
		err = fmt.Errorf("%s: %w", rules.Name, err)
	}
	return score, err
}

// ParseRow reads a score for each column. The standing has no tie time.
func (d *Definition) ParseRow(texts []string) (Standing, error) {
	if len(texts) != d.Width() {
		return Standing{}, d.WrongWidth(len(texts))
	}
	var scores [MaxColumns]int64
	for column, text := range texts {
		score, err := d.ParseScore(column, text)
		if err != nil {
			return Standing{}, err
		}
		scores[column] = score
	}
	return Standing{Score: scores[0], Further: FurtherOf(scores[1:len(texts)]...)}, nil
}

// WrongWidth refuses some number of scores that is not the board's number of columns.
func (d *Definition) WrongWidth(found int) *problem.Error {
	if len(d.Columns) == 0 {
		return problem.New(
			problem.WrongOperation, "board %q has no columns, and takes one score; found %d", d.Name, found)
	}
	names := make([]string, len(d.Columns))
	for i, column := range d.Columns {
		names[i] = column.Name
	}
	return problem.New(problem.WrongOperation, "board %q takes %d scores, for %s; found %d",
		d.Name, len(names), strings.Join(names, ", "), found)
}

// AppendScores writes a standing's score in each column, separated by commas.
func (d *Definition) AppendScores(dst []byte, s Standing) []byte {
	dst = fixed.Append(dst, s.Score, d.Decimals)
	for column := 1; column < len(d.Columns); column++ {
		dst = fixed.Append(append(dst, ','), s.Column(column), d.Columns[column].Decimals)
	}
	return dst
}
