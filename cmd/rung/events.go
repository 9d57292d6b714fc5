package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/rungdb/rung/client"
)

type eventsCommand struct {
	Member string `arg:"" optional:"" help:"Without one, everybody's events are written to standard output."`
	Entity string `help:"What the id stands for, such as guild. Default: member, or all for everybody's events."`
	Board  string `help:"Only this board's."`
	From   string `placeholder:"TIME" help:"The earliest, like 2026-03-01T00:00:00Z."`
	To     string `placeholder:"TIME" help:"The latest."`
	Format string `enum:",jsonl,parquet" default:"" placeholder:"jsonl|parquet" help:"Default: a table, or jsonl."`
}

func (cmd *eventsCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	q := client.EventQuery{Entity: cmd.Entity, Board: cmd.Board, From: cmd.From, To: cmd.To}
	if cmd.Member != "" && cmd.Format == "" {
		return cmd.show(ctx, c, node, q)
	}
	export, err := node.ExportEventsOf(ctx, cmd.Member, cmp.Or(cmd.Format, "jsonl"), q)
	if err != nil {
		return err
	}
	defer export.Close()
	warnIfIncomplete(export.Incomplete)
	return copyOut(export, cmd.Format)
}

func warnIfIncomplete(cause string) {
	if cause != "" {
		warn(cause)
	}
}

func (cmd *eventsCommand) show(ctx context.Context, c *cli, node *client.Client, q client.EventQuery) error {
	var all client.EventPage
	for q.Limit = listPageSize; ; {
		page, err := node.Events(ctx, cmd.Member, q)
		if err != nil {
			return err
		}
		all.Events = append(all.Events, page.Events...)
		all.Incomplete = cmp.Or(all.Incomplete, page.Incomplete)
		if q.Cursor = page.Next; q.Cursor == "" {
			break
		}
	}
	warnIfIncomplete(all.Incomplete)
	return report(c, all, func() error {
		table := newTable("AT", "BOARD", "EVENT", "OUTCOME", "BEFORE", "AFTER", "ID", "KEY", "REF")
		for _, e := range all.Events {
			if e.Voided {
				e.Outcome = "voided"
			}
			if e.BoardDeleted {
				e.Board += " (deleted)"
			}
			what := strings.TrimSpace(e.Op + " " + scoresText(e.Operand, e.Operands))
			table.add(timeText(e.At), e.Board, what, string(e.Outcome),
				scoresText(e.Before, e.BeforeScores), scoresText(e.After, e.AfterScores), e.ID, e.Key, e.Ref)
		}
		return table.flush()
	})
}
