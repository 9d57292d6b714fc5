package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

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

func (cmd *eventsCommand) Run(ctx context.Context, c *cli) error {
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	q := client.EventQuery{Entity: cmd.Entity, Board: cmd.Board, From: cmd.From, To: cmd.To}
	if cmd.Member != "" && cmd.Format == "" {
		return cmd.showTable(ctx, node, q)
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
		fmt.Fprintln(os.Stderr, "rung:", printable(cause))
	}
}

func (cmd *eventsCommand) showTable(ctx context.Context, node *client.Client, q client.EventQuery) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "AT\tBOARD\tEVENT\tOUTCOME\tBEFORE\tAFTER\tID\tKEY\tREF")
	for {
		page, err := node.Events(ctx, cmd.Member, q)
		if err != nil {
			return err
		}
		for _, e := range page.Events {
			fmt.Fprintf(table, "%s\t%s\t%s %s\t%s\t%s\t%s\t%s\t%s\t%s\n", e.At.Format(time.RFC3339), cell(e.Board),
				e.Op, e.Operand, e.Outcome, cell(string(e.Before)), cell(string(e.After)), cell(e.ID), cell(e.Key),
				e.Ref)
		}
		warnIfIncomplete(page.Incomplete)
		q.Cursor = page.Next
		if q.Cursor == "" {
			return table.Flush()
		}
	}
}

func cell(text string) string { return printable(cmp.Or(text, "-")) }
