package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/rungdb/rung/client"
)

type topCommand struct {
	Board  string `arg:""`
	Limit  int    `short:"n" default:"20" help:"Entries to show, up to 1000."`
	Offset int    `help:"Entries to skip."`
	readFlags
}

func (cmd *topCommand) Run(ctx context.Context, c *cli) error {
	if cmd.Limit < 1 {
		return fmt.Errorf("--limit must be at least 1, found %d", cmd.Limit)
	}
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	q := cmd.query()
	q.Limit = cmd.Limit
	q.Offset = cmd.Offset
	page, err := node.Top(ctx, cmd.Board, q)
	if err != nil {
		return err
	}
	warnIfStale(page.Stale)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RANK\tMEMBER\tSCORE")
	for _, e := range page.Entries {
		fmt.Fprintf(table, "%d\t%s\t%s\n", e.Rank, printable(cmp.Or(e.Member, "(erased)")), scoresOf(e))
	}
	return table.Flush()
}

type rankCommand struct {
	Board  string `arg:""`
	Member string `arg:""`
	readFlags
}

func (cmd *rankCommand) Run(ctx context.Context, c *cli) error {
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	s, err := node.Member(ctx, cmd.Board, cmd.Member, cmd.query())
	if err != nil {
		return err
	}
	warnIfStale(s.Stale)
	_, err = fmt.Printf("%s: rank %d of %d, score %s, percentile %.2f\n", printable(s.Member), s.Rank, s.Total,
		scoresOf(s.Entry), s.Percentile)
	return err
}

// scoresOf has the score of each column.
func scoresOf(e client.Entry) string {
	text := string(e.Score)
	for _, score := range e.Scores[min(len(e.Scores), 1):] {
		text += ", " + string(score)
	}
	return text
}

// printable keeps a player's name from moving the cursor or forging a row.
func printable(text string) string {
	if strings.ContainsFunc(
		text, func(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) },
	) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
