package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/textfile"
)

type applyCommand struct {
	File string `arg:"" help:"A list under 'boards', each with a name and the fields of a definition."`
}

// Run leaves alone the boards that the file does not name.
func (cmd *applyCommand) Run(ctx context.Context, c *cli) error {
	boards, err := readBoards(cmd.File)
	if err != nil {
		return fmt.Errorf("%s: %w", cmd.File, err)
	}
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	var refusals []error
	for _, b := range boards {
		did, err := apply(ctx, node, b)
		if errors.As(err, new(*client.Error)) {
			refusals = append(refusals, fmt.Errorf("%s: %w", b.Name, err))
			continue
		} else if err != nil {
			return errors.Join(append(refusals, err)...)
		}
		fmt.Printf("%s: %s\n", printable(b.Name), did)
	}
	return errors.Join(refusals...)
}

func apply(ctx context.Context, node *client.Client, b client.Board) (did string, _ error) {
	before, err := node.Board(ctx, b.Name)
	if err != nil && !client.IsNotFound(err) {
		return "", err
	}
	switch after, created, err := node.Define(ctx, b); {
	case err != nil:
		return "", err
	case created:
		return "created", nil
	case reflect.DeepEqual(before, after):
		return "unchanged", nil
	}
	return "updated", nil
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
			return nil, fmt.Errorf("%w\nwant a list under \"boards\", each with a name and the fields of a definition", err)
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
