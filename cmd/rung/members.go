package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/when"
)

// memberArgs name an id on all boards of an entity.
type memberArgs struct {
	Member string `arg:""`
	Entity string `help:"What the id stands for, such as guild. Default: member."`
}

type memberCommand struct{ memberArgs }

func (cmd *memberCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	var overview client.Overview
	places, err := allPages(client.Query{}, func(q client.Query) (_ []client.Place, next string, err error) {
		overview, err = node.Entity(cmd.Entity).Overview(ctx, cmd.Member, q)
		warnIfStale(overview.Stale)
		return overview.Boards, overview.Next, err
	})
	if err != nil {
		return err
	}
	overview.Boards = places
	return report(c, overview, func() error {
		if len(overview.Profile) > 0 {
			fmt.Println("profile:", printable(string(overview.Profile)))
		}
		if overview.Hide != nil {
			fmt.Println(describeHide(overview.Hide))
		}
		if len(places) == 0 {
			fmt.Println("no board ranks", printable(cmd.Member), "now")
			return nil
		}
		table := newTable("BOARD", "PERIOD", "RANK", "OF", "SCORE", "BAND")
		for _, p := range places {
			score := scoresText(p.Score, p.Scores)
			table.add(p.Board, p.Period, strconv.Itoa(p.Rank), strconv.Itoa(p.Total), score, p.Band)
		}
		return table.flush()
	})
}

func describeHide(hide *client.Hide) string {
	text := "hidden for good"
	if !hide.Until.IsZero() {
		text = "hidden until " + timeText(hide.Until)
	}
	if hide.Reason != "" {
		text += ": " + printable(hide.Reason)
	}
	return text
}

// unknownFlag keeps a mistyped id from being hidden or erased in the place of the one that was meant.
type unknownFlag struct {
	Unknown bool `env:"-" help:"Go on even if this region has no score, profile or event of the id."`
}

func (f unknownFlag) check(status client.Status) error {
	if status.Known || f.Unknown {
		return nil
	}
	return fmt.Errorf("this region has no score, profile or event of %q; if the id is right, give --unknown",
		status.Member)
}

type hideCommand struct {
	memberArgs
	Reason  string        `help:"Why, for the list of hidden members."`
	For     when.Duration `placeholder:"DURATION" help:"How long, like 12h or 7d. Default: until unhide."`
	Replace bool          `env:"-" help:"Replace a hide that is in force, with its reason and its end."`
	unknownFlag
}

func (cmd *hideCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	entity := node.Entity(cmd.Entity)
	status, err := entity.Status(ctx, cmd.Member)
	if err != nil {
		return err
	}
	if status.Hide != nil && !cmd.Replace {
		return fmt.Errorf("%q is already %s\nGive --replace to change that", cmd.Member, describeHide(status.Hide))
	}
	if err := cmd.check(status); err != nil && status.Hide == nil {
		return err
	}
	var until time.Time
	if cmd.For != 0 {
		until = time.Now().Add(time.Duration(cmd.For))
	}
	if err := entity.Hide(ctx, cmd.Member, cmd.Reason, until); err != nil {
		return err
	}
	status.Hide = &client.Hide{Reason: cmd.Reason, Until: until.UTC()}
	return reportLine(c, status, printable(cmd.Member)+" is "+describeHide(status.Hide))
}

type unhideCommand struct{ memberArgs }

func (cmd *unhideCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	entity := node.Entity(cmd.Entity)
	status, err := entity.Status(ctx, cmd.Member)
	if err != nil {
		return err
	}
	if status.Hide == nil {
		return fmt.Errorf("%q is not hidden", cmd.Member)
	}
	if err := entity.Unhide(ctx, cmd.Member); err != nil {
		return err
	}
	status.Hide = nil
	return reportLine(c, status, printable(cmd.Member)+" is shown again")
}

type eraseCommand struct {
	memberArgs
	unknownFlag
	confirmFlag
}

func (cmd *eraseCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	entity := node.Entity(cmd.Entity)
	status, err := entity.Status(ctx, cmd.Member)
	if err == nil {
		err = cmd.check(status)
	}
	if err != nil {
		return err
	}
	name := printable(cmd.Member)
	if err := cmd.confirm(ctx, "Erase "+name+" from every board, in every region? That cannot be undone."); err != nil {
		return err
	}
	receipt, err := entity.Erase(ctx, cmd.Member)
	if err != nil {
		return err
	}
	return reportLine(c, receipt, "erased "+name+"; the receipt is "+receipt.ID)
}

type voidCommand struct {
	Board  string `arg:"" predictor:"board"`
	Member string `arg:"" optional:"" help:"With --id or --ref."`
	ID     string `name:"id" env:"-" xor:"what" help:"The event's id."`
	Ref    string `env:"-" xor:"what" help:"The event's ref, as rung events shows it."`
	User   string `env:"-" xor:"what" help:"Void all events that name this user, for any member."`
	confirmFlag
}

func (cmd *voidCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	if (cmd.Member != "") != (cmd.ID+cmd.Ref != "") || cmd.Member+cmd.User == "" {
		return errors.New("give a member with --id or --ref, or only --user")
	}
	what := fmt.Sprintf("event %s of %s", printable(cmd.ID+cmd.Ref), printable(cmd.Member))
	if cmd.User != "" {
		what = "all events of user " + printable(cmd.User)
	}
	if err := cmd.confirm(ctx, "Void "+what+" on "+printable(cmd.Board)+"? That cannot be undone."); err != nil {
		return err
	}
	if cmd.User != "" {
		done, err := node.User(cmd.User).Void(ctx, cmd.Board)
		if err != nil {
			return err
		}
		warnIfIncomplete(done.Incomplete)
		return reportLine(c, done, fmt.Sprintf("voided %d events; %d could not be voided", done.Voided, done.Left))
	}
	result, err := node.Void(ctx, cmd.Board, cmd.Member, cmd.ID, cmd.Ref)
	if err != nil {
		return err
	}
	score := cmp.Or(scoresText(result.Score, result.Scores), "no score")
	return reportLine(c, result, fmt.Sprintf("voided; %s now has %s", printable(cmd.Member), score))
}
