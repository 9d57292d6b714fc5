package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rungdb/rung/client"
)

type topCommand struct {
	Board  string `arg:"" predictor:"board"`
	Limit  int    `short:"n" default:"20" help:"Entries to show, up to 1000."`
	Offset int    `help:"Entries to skip."`
	readFlags
}

func (cmd *topCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	if cmd.Limit < 1 {
		return fmt.Errorf("--limit must be at least 1, found %d", cmd.Limit)
	}
	q := cmd.query()
	q.Limit = cmd.Limit
	q.Offset = cmd.Offset
	page, err := node.Top(ctx, cmd.Board, q)
	if err != nil {
		return err
	}
	warnIfStale(page.Stale)
	return report(c, page, func() error { return showEntries(page.Entries) })
}

// showEntries has a column of names only if there are any. It comes last, as names may have spaces.
func showEntries(entries []client.Entry) error {
	headings := []string{"RANK", "MEMBER", "SCORE"}
	if slices.ContainsFunc(entries, func(e client.Entry) bool { return displayName(e) != "" }) {
		headings = append(headings, "NAME")
	}
	table := newTable(headings...)
	for _, e := range entries {
		member := cmp.Or(e.Member, "(erased)")
		cells := []string{strconv.Itoa(e.Rank), member, scoresText(e.Score, e.Scores), displayName(e)}
		table.add(cells[:len(headings)]...)
	}
	return table.flush()
}

// displayName is the name in an entry's profile, or else in its meta.
func displayName(e client.Entry) string {
	for _, object := range []json.RawMessage{e.Profile, e.Meta} {
		var fields struct{ Name string }
		if json.Unmarshal(object, &fields) == nil && fields.Name != "" {
			return fields.Name
		}
	}
	return ""
}

type rankCommand struct {
	Board  string `arg:"" predictor:"board"`
	Member string `arg:""`
	readFlags
}

func (cmd *rankCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	s, err := node.Member(ctx, cmd.Board, cmd.Member, cmd.query())
	if err != nil {
		return err
	}
	warnIfStale(s.Stale)
	return reportLine(c, s, fmt.Sprintf("%s: rank %d of %d, score %s, percentile %.2f",
		printable(s.Member), s.Rank, s.Total, scoresText(s.Score, s.Scores), s.Percentile))
}

// scoresText has the score of each column, if there are several.
func scoresText(first client.Score, row []client.Score) string {
	texts := []string{string(first)}
	for _, score := range row[min(len(row), 1):] {
		texts = append(texts, string(score))
	}
	return strings.Join(texts, ", ")
}
