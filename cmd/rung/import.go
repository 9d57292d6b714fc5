package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"
	"time"
	_ "time/tzdata" // for --timezone in a container without zone files

	"golang.org/x/text/encoding/htmlindex"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/ingest"
)

type importCommand struct {
	Board string `arg:"" predictor:"board" help:"The board. A missing one is created."`
	File  string `arg:"" help:"A file, a directory of Parquet files, - for standard input, or redis://HOST:PORT."`

	Op          ingest.Op `enum:"set,add,best" default:"set" help:"What each row does: set, add or best."`
	Round       bool      `help:"Round scores that have more decimals than the board."`
	SkipBadRows bool      `help:"Import the good rows, and list the others."`
	DryRun      bool      `help:"Check every row, and import nothing."`
	Replace     bool      `help:"Swap the file in for all of the board's scores, at once, when it has been sent."`
	confirmFlag

	Reading fileFlags `embed:"" group:"Files"`

	From     string `group:"Redis" env:"-" placeholder:"KEY" help:"The sorted set."`
	Profiles string `group:"Redis" placeholder:"HASH" help:"A hash with each member's name, or profile as JSON."`
}

// fileFlags say how a file is read.
type fileFlags struct {
	Member   string   `default:"member" placeholder:"COLUMN" help:"The members' column (default: member)."`
	Score    string   `default:"score" placeholder:"COLUMN" help:"The scores' column, or one for each: A,B."`
	Segment  []string `sep:"none" placeholder:"NAME[=COLUMN]" help:"A segment's column. Repeatable."`
	Meta     []string `sep:"none" placeholder:"[FIELD=]COLUMN" help:"A column to keep in meta. Repeatable."`
	At       string   `default:"at" placeholder:"COLUMN" help:"The tie times' column, if any. Empty ignores it."`
	NoHeader bool     `help:"The first row has scores too. Name columns by number, from 1."`
	Encoding string   `placeholder:"NAME" help:"Such as windows-1252, gbk or shift_jis. Default: UTF-8."`
	Sheet    string   `placeholder:"NAME" help:"The sheet of a workbook."`
	Rows     string   `placeholder:"FIELD" help:"The array of rows in a JSON object, like data.standings."`
	Decimal  string   `enum:",point,comma" default:"" placeholder:"point|comma" help:"The decimal mark, if in doubt."`
	Timezone string   `placeholder:"ZONE" help:"The zone of times without one, such as UTC or Europe/Paris."`
	Label    string   `help:"Counts a file again that was imported under another label, or none."`
}

func (f fileFlags) areDefault() bool {
	usual := fileFlags{Member: ingest.DefaultMemberColumn, Score: ingest.DefaultScoreColumn, At: ingest.DefaultAtColumn}
	return reflect.DeepEqual(f, usual)
}

// byName reads flags like NAME=COLUMN, whose second half may be left out.
func byName(flags []string) map[string]string {
	columns := map[string]string{}
	for _, flag := range flags {
		name, column, _ := strings.Cut(flag, "=")
		columns[name] = column
	}
	return columns
}

func (cmd *importCommand) options() (opts ingest.Options, err error) {
	f := cmd.Reading
	opts = ingest.Options{
		Board: cmd.Board, Op: cmd.Op, Now: time.Now(),
		Round: cmd.Round, SkipBadRows: cmd.SkipBadRows, DryRun: cmd.DryRun, Replace: cmd.Replace,
		MemberColumn: f.Member, ScoreColumn: f.Score, AtColumn: f.At, Segments: byName(f.Segment), Meta: byName(f.Meta),
		NoHeader: f.NoHeader, Sheet: f.Sheet, Rows: f.Rows, Decimal: f.Decimal, Label: f.Label,
	}
	if f.Timezone != "" {
		if opts.Zone, err = time.LoadLocation(f.Timezone); err != nil {
			return opts, fmt.Errorf("--timezone: %w", err)
		}
	}
	if f.Encoding != "" {
		if opts.Encoding, err = htmlindex.Get(f.Encoding); err != nil {
			return opts, fmt.Errorf("--encoding: %q is not known; try one like windows-1252, gbk or shift_jis",
				f.Encoding)
		}
	}
	switch isRedis := ingest.IsRedis(cmd.File); {
	case isRedis && cmd.From == "":
		return opts, errors.New("give the sorted set's key with --from")
	case isRedis && !f.areDefault():
		return opts, errors.New("the flags that say how to read a file have no effect on Redis; remove them")
	case !isRedis && cmd.From+cmd.Profiles != "":
		return opts, errors.New("--from and --profiles go with a URL like redis://HOST:6379")
	}
	return opts, nil
}

// importOutcome is what --json prints.
type importOutcome struct {
	Board          string `json:"board"`
	ingest.Summary `json:",inline"`
	DryRun         bool               `json:"dryRun,omitzero"`
	Comparison     *ingest.Comparison `json:"comparison,omitzero"`
}

func (cmd *importCommand) Run(ctx context.Context, c *cli, node *client.Client) error {
	// The heap is small and turns over fast, so by default a third of the time would go to collecting it.
	debug.SetGCPercent(400)
	opts, err := cmd.options()
	if err != nil {
		return err
	}
	if cmd.Replace && !cmd.DryRun {
		question := "Replace all scores of " + printable(cmd.Board) + "? That cannot be undone."
		if err := cmd.confirm(ctx, question); err != nil {
			return err
		}
	}
	var bar progress
	opts.Progress = bar.reading
	outcome := importOutcome{Board: cmd.Board, DryRun: cmd.DryRun}
	source := cmd.File
	if ingest.IsRedis(source) {
		from := ingest.Redis{URL: source, Key: cmd.From, Profiles: cmd.Profiles}
		source = cmd.From // The URL may have a password.
		outcome.Summary, outcome.Comparison, err = ingest.CopyRedis(ctx, node, from, opts)
	} else {
		outcome.Summary, err = ingest.Import(ctx, node, source, opts)
	}
	bar.end()
	if err == nil || !cmd.Replace && outcome.Taken+outcome.Repeated > 0 {
		err = errors.Join(err, report(c, outcome, func() error { return cmd.describe(outcome) }))
	}
	if compared := outcome.Comparison; compared != nil && compared.Different > 0 {
		err = fmt.Errorf("%d members differ. If the set is still being written to, run the command again",
			compared.Different)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	return nil
}

func (cmd *importCommand) describe(done importOutcome) error {
	var lines []string
	add := func(line string) { lines = append(lines, line) }
	note := func(applies bool, line string) {
		if applies {
			add(line)
		}
	}
	name := printable(cmd.Board)
	good := done.Rows - done.Skipped
	if done.Decimals != nil {
		add(fmt.Sprintf("%s is a new board, with the %d decimals that the scores need", name, *done.Decimals))
	}
	switch {
	case cmd.DryRun:
		add(fmt.Sprintf("would import %d of %d rows into %s; nothing was changed", good, done.Rows, name))
	case cmd.Replace:
		add(fmt.Sprintf("replaced the scores of %s with %d rows", name, good-done.Erased))
	default:
		add(fmt.Sprintf("imported %d of %d rows into %s", done.Taken, done.Rows, name))
	}
	note(done.Members < good, fmt.Sprintf("the rows make %d members, as some name the same one; %s",
		done.Members, sameMemberEffects[cmd.Op]))
	note(done.Repeated > 0 && !cmd.Replace,
		fmt.Sprintf("%d rows had been sent before and did not count again; a new --label would count them",
			done.Repeated))
	note(done.Erased > 0, fmt.Sprintf("%d rows are of erased members, and were left out", done.Erased))
	note(done.Rounded > 0, fmt.Sprintf("%d scores were rounded", done.Rounded))
	note(done.IgnoredName != "", fmt.Sprintf("the column %s was ignored; --meta name shows it with each entry",
		printable(done.IgnoredName)))
	note(done.Skipped > 0, fmt.Sprintf("%d bad rows were skipped:", done.Skipped))
	for _, fault := range done.SkippedRows {
		add("  " + printable(fault))
	}
	if compared := done.Comparison; compared != nil {
		note(cmd.Profiles != "", fmt.Sprintf("wrote %d profiles", compared.Profiles))
		add(fmt.Sprintf("compared %d members with Redis: %d differ", compared.Compared, compared.Different))
		for _, difference := range compared.Differences {
			add("  " + printable(difference))
		}
		note(compared.Extra > 0, fmt.Sprintf("the board also has %d members that the set has not; --replace drops them",
			compared.Extra))
	}
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}

var sameMemberEffects = map[ingest.Op]string{
	ingest.Set:  "the last row of each stands. If they are different people, give --member a column of ids",
	ingest.Add:  "the rows of each are added up",
	ingest.Best: "the best row of each stands",
}
