package ingest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
)

// Summary tells what an import has found and done.
type Summary struct {
	// Rows has the bad ones too. Members counts the different ones among the others.
	Rows    int `json:"rows"`
	Members int `json:"members"`
	// Taken counted now; Repeated were dealt with by an earlier run.
	Taken    int `json:"taken"`
	Repeated int `json:"repeated"`
	Refused  int `json:"refused"`
	Erased   int `json:"erased"`
	// Skipped counts the bad rows, and SkippedRows says what is wrong with the first 10,000.
	Skipped     int      `json:"skipped"`
	SkippedRows []string `json:"skippedRows,omitempty"`
	// Rounded counts the scores that have lost digits.
	Rounded int `json:"rounded"`
	// Decimals are those of a new board, if the file needs others than the default.
	Decimals *int `json:"decimals,omitempty"`
	// IgnoredName is the file's column of names, if it was not read.
	IgnoredName string `json:"ignoredColumn,omitempty"`
}

// Import sends the rows of a file, or of a directory of Parquet files, to a board. Run again with the same bytes and
// options, it counts nothing twice. The summary holds what was done, also after an error.
func Import(ctx context.Context, c *client.Client, path string, opts Options) (Summary, error) {
	im, err := newImporter(ctx, c, opts)
	if err != nil {
		return Summary{}, err
	}
	if im.input, err = openInput(ctx, path); err != nil {
		return Summary{}, err
	}
	defer im.input.Close()
	err = im.run(ctx)
	return im.summary, err
}

// importer is one run of an import.
type importer struct {
	client *client.Client
	opts   Options
	target target
	input  input
	// direction is found by the check, unless the input knows it.
	direction direction

	// The check sets these.
	reading *reading
	source  string
	summary Summary
}

func nothingImported(cause error) error { return fmt.Errorf("nothing was imported: %w", cause) }

func newImporter(ctx context.Context, c *client.Client, opts Options) (*importer, error) {
	t, err := findTarget(ctx, c, opts)
	if err == nil {
		err = opts.fitTo(t.rules)
	}
	if err != nil {
		return nil, nothingImported(err)
	}
	return &importer{client: c, opts: opts, target: t}, nil
}

func (im *importer) run(ctx context.Context) error {
	if err := im.check(ctx); err != nil {
		return nothingImported(err)
	}
	switch {
	case im.opts.DryRun:
		return nil
	case im.opts.Replace:
		return im.replace(ctx)
	case im.summary.Decimals != nil:
		if err := im.target.create(ctx, im.client, im.opts.Board); err != nil {
			return nothingImported(err)
		}
	}
	_, err := im.send(ctx, im.opts.Board)
	return err
}

// pass calls read with the input's rows.
func (im *importer) pass(doing string, hash io.Writer, read func(rows) error) error {
	file, err := im.input.open(doing, hash, im.opts)
	if err != nil {
		return err
	}
	if closer, needsClosing := file.(io.Closer); needsClosing {
		defer closer.Close()
	}
	return read(file)
}

// check reads every row, and does so again if a new board needs other decimals than the default.
func (im *importer) check(ctx context.Context) error {
	hash := sha256.New()
	c := newChecker(im.target, im.opts)
	read := func(file rows) error { return c.read(ctx, file) }
	if err := im.pass("checking", hash, read); err != nil {
		return err
	}
	if err := c.checkWhole(im.input); err != nil {
		return err
	}
	if decimals := c.likeliest().decimals.decimals(); decimals != board.DefaultDecimals {
		im.summary.Decimals = &decimals
		im.target.rules.Decimals = decimals
		c = newChecker(target{rules: im.target.rules}, im.opts)
		if err := im.pass("checking", io.Discard, read); err != nil {
			return err
		}
	}
	im.reading = c.likeliest()
	_, _ = io.WriteString(hash, im.opts.identity(im.reading.notation)) // A hash never fails.
	im.source = fmt.Sprintf("import:%x", hash.Sum(nil)[:16])
	return im.accept(c)
}

// accept refuses a checked input, or sums it up.
func (im *importer) accept(c *checker) error {
	bad := &im.reading.faults
	switch {
	case bad.count > 0 && bad.count == c.rows:
		return bad.err(im.input)
	case bad.count > 0 && !im.opts.SkipBadRows:
		return fmt.Errorf("%w\nMend those rows, or leave them out with --skip-bad-rows", bad.err(im.input))
	case c.rows == 0 && im.opts.Replace:
		return errors.New("the file has no rows, and --replace would empty the board")
	}
	if err := c.checkOptions(); err != nil {
		return err
	}
	s := &im.summary
	s.Rows = c.rows
	s.Members = c.countMembers(im.reading)
	s.Skipped = bad.count
	s.SkippedRows = bad.describe(im.input, maxListed)
	s.Rounded = im.reading.rounded
	s.IgnoredName = c.ignoredName()
	// Rows with times, or several rows of one member, are events and no ranking.
	if im.direction == unranked && !c.hasTimes && s.Members == s.Rows-s.Skipped {
		im.direction = im.reading.order.direction()
	}
	return nil
}

func (im *importer) replace(ctx context.Context) error {
	def := im.target.definition
	// The same file is staged under the same name, so that an interrupted run goes on.
	staged := client.Board{
		Name:  fmt.Sprintf("staged-%.12x", sha256.Sum256([]byte(im.opts.Board+"/"+im.source))),
		Order: def.Order, Ties: def.Ties, Decimals: def.Decimals, Entity: def.Entity, Guard: def.Guard,
		Unit: def.Unit, Columns: def.Columns, Rounding: def.Rounding, Segments: def.Segments,
	}
	if _, _, err := im.client.Define(ctx, staged); err != nil {
		return err
	}
	refused, err := im.send(ctx, staged.Name)
	if refused.count > 0 {
		err = errors.Join(refused.err(im.input), im.client.Trash().Purge(ctx, staged.Name))
	}
	if err != nil {
		return fmt.Errorf("the board is as it was: %w", err)
	}
	return im.client.Replace(ctx, im.opts.Board, staged.Name)
}
