package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/textfile"
)

type applyCommand struct {
	File   string `arg:"" help:"A list under 'boards', each with a name and the fields of a definition."`
	DryRun bool   `help:"Check the file and say what would change, but change nothing."`
}

// effect is what a definition does to its board.
type effect string

const (
	created   effect = "created"
	updated   effect = "updated"
	unchanged effect = "unchanged"
)

// Run leaves alone the boards that the file does not name.
func (cmd *applyCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	boards, err := readBoards(cmd.File)
	if err != nil {
		return fmt.Errorf("%s: %w", cmd.File, err)
	}
	effects, err := checkAll(ctx, node, boards)
	if err != nil {
		return fmt.Errorf("no board was changed:\n%w", err)
	}
	outcome := applyOutcome{DryRun: cmd.DryRun}
	for i, b := range boards {
		if effects[i] != unchanged && !cmd.DryRun {
			if _, _, err = node.Define(ctx, b); err != nil {
				err = fmt.Errorf("%s: %w\nThe boards after it were not applied; run the command again", b.Name, err)
				break
			}
		}
		outcome.Boards = append(outcome.Boards, appliedBoard{b.Name, effects[i]})
	}
	return errors.Join(report(c, outcome, outcome.print), err)
}

type applyOutcome struct {
	Boards []appliedBoard `json:"boards"`
	DryRun bool           `json:"dryRun,omitzero"`
}

type appliedBoard struct {
	Name   string `json:"name"`
	Effect effect `json:"effect"`
}

func (o applyOutcome) print() error {
	for _, b := range o.Boards {
		if o.DryRun && b.Effect != unchanged {
			b.Effect = "would be " + b.Effect
		}
		if _, err := fmt.Printf("%s: %s\n", printable(b.Name), b.Effect); err != nil {
			return err
		}
	}
	return nil
}

// checkAll reports every board that would be refused, so that one run shows all that is wrong with a file.
func checkAll(ctx context.Context, node *client.Client, boards []client.Board) ([]effect, error) {
	var effects []effect
	var refusals []error
	for _, b := range boards {
		e, err := check(ctx, node, b)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", b.Name, err))
		}
		if err != nil && !refusesDefinition(err) {
			break
		}
		effects = append(effects, e)
	}
	return effects, errors.Join(refusals...)
}

// refusesDefinition tells a fault of one board from one that every other would meet too, such as a wrong key.
func refusesDefinition(err error) bool {
	refusal, ok := errors.AsType[*client.Error](err)
	return ok && refusal.Status < http.StatusInternalServerError &&
		refusal.Status != http.StatusUnauthorized && refusal.Status != http.StatusForbidden
}

func check(ctx context.Context, node *client.Client, b client.Board) (effect, error) {
	after, isNew, err := node.CheckDefinition(ctx, b)
	if err != nil || isNew {
		return created, err
	}
	before, err := node.Board(ctx, b.Name)
	if err != nil || !reflect.DeepEqual(before, after) {
		return updated, err
	}
	return unchanged, nil
}

type boardsFile struct {
	Boards []client.Board `yaml:"boards"`
}

func readBoards(path string) (boards []client.Board, _ error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var file boardsFile
		if err := decoder.Decode(&file); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%w\nwant a list under \"boards\", each with a name and the fields of a definition",
				err)
		}
		boards = append(boards, file.Boards...)
	}
	if len(boards) == 0 {
		return nil, errors.New(`it has no list under "boards"`)
	}
	named := map[string]bool{}
	for i, b := range boards {
		if err := board.CheckName(b.Name); err != nil {
			return nil, fmt.Errorf("board %d: %w", i+1, err)
		}
		if named[b.Name] {
			return nil, fmt.Errorf("board %q is defined twice", b.Name)
		}
		named[b.Name] = true
	}
	return boards, nil
}
