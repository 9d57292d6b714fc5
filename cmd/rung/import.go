package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"
	_ "time/tzdata" // for --timezone in a container without zone files

	"github.com/rungdb/rung/ingest"
)

type importCommand struct {
	Board string `arg:"" help:"The board. A missing one is created as by a first write."`
	File  string `arg:"" help:"The file, or - for standard input."`

	Op       ingest.Op `enum:"set,add,best" default:"set" help:"What each row does: set, add or best."`
	Member   string    `default:"member" placeholder:"COLUMN" help:"The members' column (default: member)."`
	Score    string    `default:"score" placeholder:"COLUMN" help:"The scores' column, or one for each: A,B."`
	Segment  []string  `sep:"none" placeholder:"NAME[=COLUMN]" help:"A segment's column. Repeatable."`
	At       string    `default:"at" placeholder:"COLUMN" help:"The tie times' column, if any. Empty ignores it."`
	Decimal  string    `enum:",point,comma" default:"" placeholder:"point|comma" help:"The decimal mark, if in doubt."`
	Timezone string    `placeholder:"ZONE" help:"The zone of times without one, such as UTC or Europe/Paris."`
	Label    string    `help:"Counts a file again that was imported under another label, or none."`
	Replace  bool      `help:"Swap the file in for all of the board's scores, at once, when it has been sent."`
}

func (cmd *importCommand) Run(ctx context.Context, c *cli) (err error) {
	// The heap is small and turns over fast, so by default a third of the time would go to collecting it.
	debug.SetGCPercent(800)
	var bar progress
	defer bar.end()
	opts := ingest.Options{
		Now:   time.Now(),
		Board: cmd.Board, Op: cmd.Op, MemberColumn: cmd.Member, ScoreColumn: cmd.Score, AtColumn: cmd.At,
		Decimal: cmd.Decimal, Label: cmd.Label, Replace: cmd.Replace, Progress: bar.reading,
	}
	opts.Segments = map[string]string{}
	for _, segment := range cmd.Segment {
		name, column, _ := strings.Cut(segment, "=")
		opts.Segments[name] = column
	}
	if cmd.Timezone != "" {
		if opts.Zone, err = time.LoadLocation(cmd.Timezone); err != nil {
			return fmt.Errorf("--timezone: %w", err)
		}
	}
	node, err := c.connect(ctx)
	if err != nil {
		return err
	}
	file, err := openTwice(ctx, cmd.File)
	if err != nil {
		return err
	}
	defer file.Close()

	done, err := ingest.Import(ctx, node, file, opts)
	bar.end()
	if done.Erased > 0 {
		fmt.Printf("%d rows are of erased members, and were left out\n", done.Erased)
	}
	if cmd.Replace {
		if err != nil {
			return fmt.Errorf("%s: %w", cmd.File, err)
		}
		fmt.Printf("replaced the scores of %s with %d rows\n", printable(cmd.Board), done.Rows-done.Erased)
		return nil
	}
	if err == nil || done.Taken+done.Repeated > 0 {
		fmt.Printf("imported %d of %d rows into %s\n", done.Taken, done.Rows, printable(cmd.Board))
	}
	if done.Repeated > 0 {
		fmt.Printf("%d rows had been sent before and did not count again; a new --label would count them\n",
			done.Repeated)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", cmd.File, err)
	}
	return nil
}

// openTwice returns a file that can be read more than once. A pipe is copied to a temporary one.
func openTwice(ctx context.Context, path string) (*os.File, error) {
	in := os.Stdin
	if path != "-" {
		var err error
		if in, err = os.Open(path); err != nil {
			return nil, err
		}
		info, err := in.Stat()
		if err == nil && info.Mode().IsRegular() {
			return in, nil
		}
		defer in.Close()
		if err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s is a directory", path)
		}
	}
	spool, err := os.CreateTemp("", "rung-import-")
	if err != nil {
		return nil, err
	}
	copied := make(chan error, 1)
	go func() {
		err := os.Remove(spool.Name()) // it lives until it is closed
		if err == nil {
			_, err = io.Copy(spool, in)
		}
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
	}
	// An interrupt also ends the program that feeds the pipe, which looks like the end of the input.
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return spool, nil
}
