package ingest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

// Op is what each row does to its member's score.
type Op string

// The operations.
const (
	Set  Op = "set"
	Add  Op = "add"
	Best Op = "best"
)

// DefaultAtColumn is used if the file has it. Any other must be there.
const DefaultAtColumn = "at"

// DefaultScoreColumn stands for the names of a board's columns, if it has several.
const DefaultScoreColumn = "score"

const batchRows = 10_000

// Options say how a file is read.
type Options struct {
	Board string
	Op    Op
	// For a board with columns, ScoreColumn names one of the file for each, with commas between them.
	MemberColumn, ScoreColumn string
	// Segments has the column of some segments. An empty one is that of the segment's name.
	Segments map[string]string
	// AtColumn is empty to take the rows' order as their order in time.
	AtColumn string
	// Decimal is "point", "comma", or empty to tell from the file.
	Decimal string
	// Zone is that of times without one; nil refuses them.
	Zone *time.Location
	// Now is the time after which rows may not be dated.
	Now time.Time
	// Label tells apart imports of one file that should each count.
	Label string
	// Replace sends the rows to a board of their own, and then swaps that in.
	Replace bool
	// Progress, if set, is given each pass over the file to wrap.
	Progress func(doing string, bytes int64, file io.Reader) io.Reader

	// These are set by fitTo. The scores come first in otherColumns.
	otherColumns []otherColumn
	width        int
}

// Summary counts an import's rows.
type Summary struct {
	Rows int
	// Taken counted now; Repeated were dealt with by an earlier run.
	Taken, Repeated, Refused, Erased int
}

// Import sends a file's rows to a board. Run again with the same bytes and options, it counts
// nothing twice. The summary holds what was done, also after an error.
func Import(ctx context.Context, c *client.Client, file *os.File, opts Options) (Summary, error) {
	im := importer{client: c, file: file, opts: opts}
	err := im.prepare(ctx)
	if err != nil {
		return Summary{}, fmt.Errorf("nothing was imported: %w", err)
	}
	if !opts.Replace {
		return im.run(ctx)
	}
	// The same file is staged under the same name, so that an interrupted run goes on.
	staged := client.Board{
		Name:  fmt.Sprintf("staged-%.12x", sha256.Sum256([]byte(opts.Board+"/"+im.source))),
		Order: im.target.Order, Ties: im.target.Ties, Decimals: im.target.Decimals,
		Entity: im.target.Entity, Guard: im.target.Guard,
		Unit: im.target.Unit, Columns: im.target.Columns, Rounding: im.target.Rounding, Segments: im.target.Segments,
	}
	if _, _, err := c.Define(ctx, staged); err != nil {
		return Summary{}, err
	}
	im.opts.Board = staged.Name
	_, err = im.run(ctx)
	if im.summary.Refused > 0 {
		err = errors.Join(im.refused.err(), c.Trash().Purge(ctx, staged.Name))
	}
	if err != nil {
		return im.summary, fmt.Errorf("the board is as it was: %w", err)
	}
	return im.summary, c.Replace(ctx, opts.Board, staged.Name)
}

func (im *importer) run(ctx context.Context) (Summary, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	encoded := make(chan batch)
	sent := make(chan batch, 1)
	group.Go(func() error {
		defer close(encoded)
		return im.readBatches(ctx, encoded)
	})
	group.Go(func() error {
		defer close(sent)
		// One request at a time: a later seq must not overtake an earlier one.
		for b := range encoded {
			err := b.events.Send(ctx)
			sent <- b
			if err != nil {
				return err
			}
		}
		return nil
	})
	var countErr error
	for b := range sent {
		if countErr = cmp.Or(countErr, im.count(b)); countErr != nil {
			stop()
		}
	}
	if err := cmp.Or(countErr, group.Wait()); err != nil {
		return im.summary, fmt.Errorf("%w\nThe same command goes on from here, and counts nothing twice",
			errors.Join(err, im.refused.err()))
	}
	if im.summary.Refused > 0 {
		return im.summary, fmt.Errorf("the board refused these rows, and took the others:\n%w", im.refused.err())
	}
	return im.summary, nil
}

type importer struct {
	client *client.Client
	file   *os.File
	opts   Options

	target   client.Board
	checked  os.FileInfo
	notation notation
	source   string
	summary  Summary
	refused  faults
}

type batch struct {
	events *client.Batch
	lines  []int
}

func (im *importer) pass(doing string) io.Reader {
	var r io.Reader = io.NewSectionReader(im.file, 0, im.checked.Size())
	if im.opts.Progress != nil {
		r = im.opts.Progress(doing, im.checked.Size(), r)
	}
	return r
}

// open begins a pass, by the end of which hash has had the whole file.
func (im *importer) open(doing string, hash io.Writer) (rows, error) {
	if !isParquet(im.file) {
		return openRows(io.TeeReader(im.pass(doing), hash), im.opts)
	}
	if hash != io.Discard {
		if _, err := io.Copy(hash, im.pass(doing)); err != nil {
			return nil, err
		}
	}
	return newParquetRows(im.file, im.checked.Size(), im.opts)
}

func (im *importer) prepare(ctx context.Context) error {
	def, err := im.definition(ctx)
	if err != nil {
		return err
	}
	if err := im.opts.fitTo(def); err != nil {
		return err
	}
	if im.checked, err = im.file.Stat(); err != nil {
		return err
	}
	hash := sha256.New()
	file, err := im.open("checking", hash)
	if err != nil {
		return err
	}
	c := checker{opts: im.opts, def: def, now: im.opts.Now, hasSegment: map[string]bool{}}
	if im.notation, err = c.check(ctx, file); err != nil {
		return err
	}
	o := im.opts
	options := fmt.Sprintf("%q %q %q %q %q %q", o.Op, o.MemberColumn, o.ScoreColumn, o.AtColumn, im.notation.name,
		o.Zone)
	_, _ = fmt.Fprintf(hash, "%s %q", strings.ToLower(options), o.Label) // a hash never fails
	for _, other := range o.otherColumns {
		if !other.isOptional {
			_, _ = fmt.Fprintf(hash, " %q %q", other.segment, strings.ToLower(other.name))
		}
	}
	if o.Replace && c.rows == 0 {
		return errors.New("the file has no rows, and --replace would empty the board")
	}
	im.source = fmt.Sprintf("import:%x", hash.Sum(nil)[:16])
	im.summary.Rows = c.rows
	return nil
}

// definition returns the rules that rows are checked against: a first write's, for a missing board.
func (im *importer) definition(ctx context.Context) (*board.Definition, error) {
	b, err := im.client.Board(ctx, im.opts.Board)
	if client.IsNotFound(err) && !im.opts.Replace {
		b, err = im.template(ctx)
	}
	if err != nil {
		return nil, err
	}
	im.target = b
	def := &board.Definition{Name: im.opts.Board, Rounds: b.Rounding != "", Segments: b.Segments}
	columns := b.Columns
	if len(columns) == 0 {
		columns = []client.Column{{Decimals: b.Decimals, Unit: b.Unit}}
	}
	for _, column := range columns {
		if column.Decimals == nil || *column.Decimals < 0 || *column.Decimals > fixed.MaxDecimals {
			return nil, errors.New("the server's answer is not a board's definition")
		}
		rules := board.Column{Name: column.Name, Decimals: *column.Decimals, Duration: column.Unit != ""}
		def.Columns = append(def.Columns, rules)
	}
	def.SetFirstColumn(def.Columns[0])
	if len(b.Columns) == 0 {
		def.Columns = nil
	}
	bound := func(text client.Score) *int64 {
		if score, err := fixed.Parse(string(text), def.Decimals); err == nil {
			return &score
		}
		return nil
	}
	def.Min = bound(b.Guard.Min)
	def.Max = bound(b.Guard.Max)
	def.MaxDelta = bound(b.Guard.MaxDelta)
	return def, nil
}

// template returns the definition that a first write would give the board.
func (im *importer) template(ctx context.Context) (client.Board, error) {
	longest := client.Board{Decimals: new(board.DefaultDecimals)}
	for q := (client.Query{Limit: 1000}); ; {
		templates, next, err := im.client.Templates().List(ctx, q)
		for _, template := range templates {
			if strings.HasPrefix(im.opts.Board, template.Name) { // They are in order, so the longest comes last.
				longest = template
			}
		}
		if err != nil || next == "" {
			return longest, err
		}
		q.Cursor = next
	}
}

func (im *importer) readBatches(ctx context.Context, batches chan<- batch) error {
	file, err := im.open("importing", io.Discard)
	if err != nil {
		return err
	}
	var event client.Event
	for seq, done := uint64(0), false; !done; {
		b := batch{events: im.client.NewBatch(), lines: make([]int, 0, batchRows)}
		for len(b.lines) < batchRows {
			r, err := file.next()
			done = errors.Is(err, io.EOF)
			if done {
				break
			}
			if err != nil {
				return err
			}
			seq++
			event = im.event(r, seq)
			if err := b.events.Add(&event); err != nil {
				return &RowError{r.line, err}
			}
			b.lines = append(b.lines, r.line)
		}
		if now, err := im.file.Stat(); err != nil || !now.ModTime().Equal(im.checked.ModTime()) {
			return errors.Join(errors.New("the file changed during the import; put it back as it was"), err)
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// event converts a row that has been checked.
func (im *importer) event(r row, seq uint64) client.Event {
	e := client.Event{Board: im.opts.Board, Member: r.member, Source: im.source, Seq: seq, Meta: r.meta}
	e.At, _ = readTime(r.at, im.opts.Zone)
	e.Segments = im.opts.segments(r)
	score := im.amount(r)
	switch im.opts.Op {
	case Add:
		e.Add = score
	case Best:
		e.Best = score
	default:
		e.Set = score
	}
	return e
}

func (im *importer) amount(r row) client.Score {
	read := func(cell string) client.Score {
		text, _ := im.notation.read(cell)
		return client.Score(text)
	}
	if im.opts.width == 1 {
		return read(r.score)
	}
	var scores []client.Score
	for _, cell := range im.opts.scores(r) {
		scores = append(scores, read(cell))
	}
	return client.Row(scores...)
}

// count adds the results of a batch that has been sent to the summary.
func (im *importer) count(b batch) error {
	results, err := b.events.Results()
	for i, r := range results {
		switch {
		case r.Code == string(problem.BoardNotFound):
			return r.Err()
		case r.Code == string(problem.Erased):
			im.summary.Erased++
		case r.Outcome == client.Duplicate:
			im.summary.Repeated++
		case r.Err() == nil:
			im.summary.Taken++
		case !problem.Code(r.Code).Retryable() && r.Outcome == client.Refused:
			im.summary.Refused++
			im.refused.add(b.lines[i], r.Err())
		}
	}
	return err
}
