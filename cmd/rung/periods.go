package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/rungdb/rung/client"
)

type periodsCommand struct {
	Board string `arg:"" predictor:"board"`
	Limit int    `short:"n" default:"20" help:"Periods to show, newest first, up to 1000."`
	Scope string `enum:"region,global" default:"region" help:"region, or global for all regions combined."`
}

type periodList struct {
	Periods []client.Period `json:"periods"`
	More    bool            `json:"more"`
}

func (cmd *periodsCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	if cmd.Limit < 1 {
		return fmt.Errorf("--limit must be at least 1, found %d", cmd.Limit)
	}
	q := client.Query{Limit: cmd.Limit, Global: cmd.Scope == "global", NewestFirst: true}
	periods, next, err := node.Periods(ctx, cmd.Board, q)
	if err != nil {
		return err
	}
	return report(c, periodList{periods, next != ""}, func() error {
		table := newTable("PERIOD", "STATE", "START", "END", "MEMBERS", "REVISION")
		for _, p := range periods {
			var members string
			if p.State == "final" {
				members = strconv.Itoa(p.Total)
			}
			table.add(p.ID, p.State, timeText(p.Start), timeText(p.End), members, countText(p.Revision))
		}
		err := table.flush()
		if next != "" {
			warn("there are older periods; a greater -n shows more")
		}
		return err
	})
}

// periodArgs has no default for the period, as a command that is run twice would then mean two.
type periodArgs struct {
	Board  string `arg:"" predictor:"board"`
	Period string `arg:"" help:"Its id, as rung periods shows it."`
}

func (a periodArgs) describe() string {
	return "period " + printable(a.Period) + " of " + printable(a.Board)
}

type closeCommand struct {
	periodArgs
	Without []string `env:"-" placeholder:"REGION" help:"Make global standings final without waiting for these."`
	confirmFlag
}

func (cmd *closeCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	latest, _, err := node.Periods(ctx, cmd.Board, client.Query{Limit: 1, NewestFirst: true})
	if err != nil {
		return err
	}
	question := "End " + cmd.describe() + " now?"
	if len(latest) > 0 && latest[0].ID == cmd.Period && latest[0].NextPeriod != nil {
		question += " Period " + latest[0].NextPeriod.ID + " opens at once."
	}
	if err := cmd.confirm(ctx, question+" That cannot be undone."); err != nil {
		return err
	}
	period, err := node.ClosePeriod(ctx, cmd.Board, cmd.Period, cmd.Without...)
	if err != nil {
		return err
	}
	return reportLine(c, period, cmd.describe()+" has ended, and is "+period.State)
}

type finalizeCommand struct {
	periodArgs
	confirmFlag
}

func (cmd *finalizeCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	if err := cmd.confirm(ctx, "End the review of "+cmd.describe()+"? That cannot be undone."); err != nil {
		return err
	}
	period, err := node.Review(cmd.Board, cmd.Period).Finalize(ctx)
	if err != nil {
		return err
	}
	return reportLine(c, period, "the review of "+cmd.describe()+" has ended")
}

type rulingArgs struct {
	periodArgs
	Member string `arg:""`
	Reason string `help:"Why, for the member's events."`
}

func (a rulingArgs) report(c *cli, verb string, period client.Period, isApplied bool) error {
	line := fmt.Sprintf("%s %s; %s has revision %d, with %d members",
		verb, printable(a.Member), a.describe(), period.Revision, period.Total)
	if !isApplied {
		line = fmt.Sprintf("%s %s; %s is still being amended", verb, printable(a.Member), a.describe())
	}
	return reportLine(c, period, line)
}

type disqualifyCommand struct {
	rulingArgs
	confirmFlag
}

func (cmd *disqualifyCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	question := "Take " + printable(cmd.Member) + " out of the final standings of " + cmd.describe() + "?"
	if err := cmd.confirm(ctx, question); err != nil {
		return err
	}
	period, isApplied, err := node.Review(cmd.Board, cmd.Period).Disqualify(ctx, cmd.Member, cmd.Reason)
	if err != nil {
		return err
	}
	return cmd.report(c, "disqualified", period, isApplied)
}

type reinstateCommand struct{ rulingArgs }

func (cmd *reinstateCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	period, isApplied, err := node.Review(cmd.Board, cmd.Period).Reinstate(ctx, cmd.Member, cmd.Reason)
	if err != nil {
		return err
	}
	return cmd.report(c, "reinstated", period, isApplied)
}
