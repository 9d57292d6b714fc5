package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/rungdb/rung/client"
)

const listPageSize = 1000

// allPages joins the pages of a list.
func allPages[T any](q client.Query, list func(client.Query) ([]T, string, error)) (all []T, _ error) {
	for q.Limit = listPageSize; ; {
		page, next, err := list(q)
		all = append(all, page...)
		if err != nil || next == "" {
			return all, err
		}
		q.Cursor = next
	}
}

type boardsCommand struct {
	Prefix  string `help:"Only those whose names begin with this."`
	Deleted bool   `help:"List the deleted boards that can be brought back."`
}

// boardList has the form that rung apply reads.
type boardList[T any] struct {
	Boards []T `json:"boards"`
}

func (cmd *boardsCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	q := client.Query{Prefix: cmd.Prefix}
	if cmd.Deleted {
		return listDeleted(ctx, c, node, q)
	}
	boards, err := allPages(q, func(q client.Query) ([]client.Board, string, error) { return node.Boards(ctx, q) })
	if err != nil {
		return err
	}
	return report(c, boardList[client.Board]{boards}, func() error {
		table := newTable("BOARD", "RULES")
		for _, b := range boards {
			table.add(b.Name, summarizeRules(b))
		}
		return table.flush()
	})
}

func listDeleted(ctx context.Context, c *cli, node *client.Client, q client.Query) error {
	list := func(q client.Query) ([]client.DeletedBoard, string, error) { return node.Trash().List(ctx, q) }
	boards, err := allPages(q, list)
	if err != nil {
		return err
	}
	return report(c, boardList[client.DeletedBoard]{boards}, func() error {
		table := newTable("BOARD", "DELETED", "KEPT UNTIL")
		for _, b := range boards {
			table.add(b.Name, timeText(b.DeletedAt), timeText(b.KeptUntil))
		}
		return table.flush()
	})
}

// summarizeRules names what sets a board apart.
func summarizeRules(b client.Board) string {
	var traits []string
	note := func(applies bool, trait string) {
		if applies {
			traits = append(traits, trait)
		}
	}
	note(len(b.Columns) > 0, fmt.Sprint(len(b.Columns), " columns"))
	note(b.Order == "desc", "highest first")
	note(b.Order == "asc", "lowest first")
	note(b.Unit != "", "times")
	note(b.Entity != "", "entity "+b.Entity)
	note(b.Global != "", "global "+b.Global)
	note(b.Reset.Every != "", "reset "+b.Reset.Every)
	note(b.League != nil, "league")
	note(b.Scoring != nil && b.Window != nil, "trending")
	note(len(b.Segments) > 0, "by "+strings.Join(b.Segments, " and "))
	note(b.Public, "public")
	note(b.Protected, "protected")
	return strings.Join(traits, ", ")
}

type deleteCommand struct {
	Board string `arg:"" predictor:"board"`
	Purge bool   `env:"-" help:"Free it at once, so that it cannot be brought back."`
	confirmFlag
}

type deletion struct {
	Board  string `json:"board"`
	Purged bool   `json:"purged"`
}

func (cmd *deleteCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	name := printable(cmd.Board)
	if cmd.Purge {
		if err := cmd.confirm(ctx, "Purge board "+name+"? It cannot be brought back."); err != nil {
			return err
		}
		if err := node.Trash().Purge(ctx, cmd.Board); err != nil {
			return err
		}
		return reportLine(c, deletion{cmd.Board, true}, "purged "+name)
	}
	top, err := node.Top(ctx, cmd.Board, client.Query{Limit: 1})
	if err != nil {
		return err
	}
	if err := cmd.confirm(ctx, fmt.Sprintf("Delete board %s, with its %d members?", name, top.Total)); err != nil {
		return err
	}
	if err := node.DeleteBoard(ctx, cmd.Board); err != nil {
		return err
	}
	return reportLine(c, deletion{Board: cmd.Board}, "deleted "+name+"; rung undelete brings it back while it is kept")
}

type undeleteCommand struct {
	Board string `arg:""`
	As    string `placeholder:"NAME" help:"Another name, as the old one may be in use again."`
}

func (cmd *undeleteCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	b, err := node.Trash().Undelete(ctx, cmd.Board, cmd.As)
	if err != nil {
		return err
	}
	return reportLine(c, b, printable(b.Name)+" is back")
}
