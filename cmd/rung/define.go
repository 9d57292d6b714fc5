package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/rungdb/rung/client"
)

// defineCommand has no variables for its flags, as one that was set for another command would change a board's rules.
type defineCommand struct {
	Board string `arg:"" predictor:"board"`
	Rules string `arg:"" optional:"" help:"Any fields of a definition, as JSON or YAML, like '{guard: {min: 0}}'."`

	Order     *string  `env:"-" enum:"desc,asc" placeholder:"desc|asc" help:"asc ranks the lowest score first."`
	Ties      *string  `env:"-" enum:"latest,earliest" placeholder:"latest|earliest" help:"Who leads among equals."`
	Decimals  *int     `env:"-" placeholder:"N" help:"0 to 9. Default: 3."`
	Unit      *string  `env:"-" placeholder:"duration" help:"Scores are times, like 1:23.456."`
	Entity    *string  `env:"-" placeholder:"NAME" help:"What the ids stand for, such as guild."`
	Global    *string  `env:"-" placeholder:"sum|best|latest" help:"Share the board with the other regions."`
	Reset     *string  `env:"-" placeholder:"EVERY" help:"hour, day, week, month, year, manual, or a duration."`
	Timezone  *string  `env:"-" placeholder:"ZONE" help:"The zone of those periods, such as Europe/Paris."`
	Segments  []string `env:"-" placeholder:"NAME" help:"Such as country,guild."`
	Public    *bool    `env:"-" negatable:"" help:"Let anybody read it."`
	Protected *bool    `env:"-" negatable:"" help:"Refuse to delete or replace it."`
}

func setIfGiven[T any](field, flag *T) {
	if flag != nil {
		*field = *flag
	}
}

// edit changes only the rules that were given.
func (cmd *defineCommand) edit(b *client.Board) error {
	decoder := yaml.NewDecoder(strings.NewReader(cmd.Rules))
	decoder.KnownFields(true)
	if err := decoder.Decode(b); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf(`%w; the rules must read like '{"guard":{"min":0}}'`, err)
	}
	if b.Name != cmd.Board {
		return fmt.Errorf("the rules are those of board %q", b.Name)
	}
	setIfGiven(&b.Order, cmd.Order)
	setIfGiven(&b.Ties, cmd.Ties)
	setIfGiven(&b.Unit, cmd.Unit)
	setIfGiven(&b.Entity, cmd.Entity)
	setIfGiven(&b.Global, cmd.Global)
	setIfGiven(&b.Reset.Every, cmd.Reset)
	setIfGiven(&b.Reset.Timezone, cmd.Timezone)
	setIfGiven(&b.Public, cmd.Public)
	setIfGiven(&b.Protected, cmd.Protected)
	if cmd.Decimals != nil {
		b.Decimals = cmd.Decimals
	}
	if cmd.Segments != nil {
		b.Segments = cmd.Segments
	}
	return nil
}

func (cmd *defineCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	fresh := client.Board{Name: cmd.Board}
	if err := cmd.edit(&fresh); err != nil {
		return err
	}
	outcome := updated
	before, err := node.Board(ctx, cmd.Board)
	var after client.Board
	if client.IsNotFound(err) {
		outcome = created
		after, err = node.Create(ctx, fresh)
	} else if err == nil {
		after, err = node.Edit(ctx, cmd.Board, func(b *client.Board) { _ = cmd.edit(b) }) // It has passed above.
	}
	if err != nil {
		return err
	}
	if reflect.DeepEqual(before, after) {
		outcome = unchanged
	}
	return report(c, after, func() error {
		rules, err := json.Marshal(after, json.Deterministic(true), jsontext.WithIndent("  "))
		fmt.Printf("%s: %s\n%s\n", printable(cmd.Board), outcome, rules)
		return err
	})
}
