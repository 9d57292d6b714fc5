package ingest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/fixed"
)

// target is the board that rows go to.
type target struct {
	// definition is as the API has it, and rules are what rows are checked against.
	definition client.Board
	rules      *board.Definition
	// isUndefined says that there is neither the board nor a template for it, so the file may choose its decimals.
	isUndefined bool
}

// findTarget gives a missing board the rules that a first write would.
func findTarget(ctx context.Context, c *client.Client, opts Options) (t target, err error) {
	t.definition, err = c.Board(ctx, opts.Board)
	if client.IsNotFound(err) && !opts.Replace {
		t.definition, err = templateFor(ctx, c, opts.Board)
		t.isUndefined = t.definition.Name == ""
	}
	if err != nil {
		return t, err
	}
	t.rules, err = rulesOf(t.definition)
	return t, err
}

func templateFor(ctx context.Context, c *client.Client, name string) (client.Board, error) {
	longest := client.Board{Decimals: new(board.DefaultDecimals)}
	for q := (client.Query{Limit: 1000}); ; {
		templates, next, err := c.Templates().List(ctx, q)
		for _, template := range templates {
			if strings.HasPrefix(name, template.Name) { // They are in order, so the longest comes last.
				longest = template
			}
		}
		if err != nil || next == "" {
			return longest, err
		}
		q.Cursor = next
	}
}

func rulesOf(b client.Board) (*board.Definition, error) {
	def := &board.Definition{
		Name: b.Name, Rounds: b.Rounding != "", Segments: b.Segments, EarliestFirst: b.Ties == "earliest",
	}
	columns := b.Columns
	if len(columns) == 0 {
		columns = []client.Column{{Order: b.Order, Decimals: b.Decimals, Unit: b.Unit}}
	}
	for _, column := range columns {
		if column.Decimals == nil || *column.Decimals < 0 || *column.Decimals > fixed.MaxDecimals {
			return nil, errors.New("the server's answer is not a board's definition")
		}
		def.Columns = append(def.Columns, board.Column{
			Name: column.Name, Ascending: column.Order == "asc", Decimals: *column.Decimals,
			Duration: column.Unit != "",
		})
	}
	def.SetFirstColumn(def.Columns[0])
	if len(b.Columns) == 0 {
		def.Columns = nil
	}
	bound := func(text client.Score) *int64 {
		if score, err := fixed.Parse(string(text), def.Decimals); err == nil {
			return &score
		}
		return nil
	}
	def.Min = bound(b.Guard.Min)
	def.Max = bound(b.Guard.Max)
	def.MaxDelta = bound(b.Guard.MaxDelta)
	return def, nil
}

// create defines an undefined board with the decimals of its rules. Like a first write, it leaves the name of a deleted
// board alone.
func (t *target) create(ctx context.Context, c *client.Client, name string) error {
	deleted, _, err := c.Trash().List(ctx, client.Query{Prefix: name})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(deleted, func(b client.DeletedBoard) bool { return b.Name == name }) {
		return fmt.Errorf("board %q was deleted; bring it back with rung undelete, or define it again", name)
	}
	_, err = c.Create(ctx, client.Board{Name: name, Decimals: &t.rules.Decimals})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusForbidden {
		return fmt.Errorf("the scores need a new board with %d decimals, which rung define can make: %w",
			t.rules.Decimals, err)
	}
	return err
}

// decimalsSurvey finds the decimals that a new board needs for some scores.
type decimalsSurvey struct {
	// least are needed for every digit, and more than most would overflow.
	least, most int
	// largest is the greatest magnitude among the scores that the default decimals hold.
	largest int64
}

func newDecimalsSurvey() decimalsSurvey { return decimalsSurvey{most: fixed.MaxDecimals} }

func (s *decimalsSurvey) take(text string) {
	if score, err := fixed.Parse(text, board.DefaultDecimals); err == nil {
		s.largest = max(s.largest, score, -score)
		return
	}
	overflows := func(decimals int) bool {
		_, err := fixed.Round(text, decimals)
		return err != nil
	}
	if overflows(0) {
		return // No board holds it, so it is a bad row.
	}
	for overflows(s.most) {
		s.most--
	}
	for s.least < s.most {
		if _, err := fixed.Parse(text, s.least); err == nil {
			break
		}
		s.least++
	}
}

// decimals is the number nearest to the default that holds the scores, or most of their digits.
func (s *decimalsSurvey) decimals() int {
	decimals := min(max(s.least, board.DefaultDecimals), s.most)
	for ; decimals > board.DefaultDecimals; decimals-- {
		if _, fits := fixed.AddDecimals(s.largest, decimals-board.DefaultDecimals); fits {
			break
		}
	}
	return decimals
}
