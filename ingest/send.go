package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rungdb/rung/client"
	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/problem"
)

const batchRows = 10_000

type batch struct {
	events *client.Batch
	lines  []int
}

// send encodes one batch while another is under way, and the results of a third are counted. It returns the rows that
// the board has refused.
func (im *importer) send(ctx context.Context, boardName string) (refused faults, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	encoded := make(chan batch)
	sent := make(chan batch, 1)
	group.Go(func() error {
		defer close(encoded)
		e := encoder{importer: im, board: boardName, batches: encoded}
		return im.pass("importing", io.Discard, func(file rows) error { return e.encode(ctx, file) })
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
		if countErr = cmp.Or(countErr, im.summary.count(b, &refused)); countErr != nil {
			stop()
		}
	}
	if err := cmp.Or(countErr, group.Wait()); err != nil {
		return refused, fmt.Errorf("%w\nThe same command goes on from here, and counts nothing twice",
			errors.Join(err, refused.err(im.input)))
	}
	if refused.count > 0 {
		return refused, fmt.Errorf("the board refused these rows, and took the others:\n%w", refused.err(im.input))
	}
	return refused, nil
}

// count adds the results of a batch that has been sent.
func (s *Summary) count(b batch, refused *faults) error {
	results, err := b.events.Results()
	for i, r := range results {
		switch {
		case r.Code == string(problem.BoardNotFound):
			return r.Err()
		case r.Code == string(problem.Erased):
			s.Erased++
		case r.Outcome == client.Duplicate:
			s.Repeated++
		case r.Err() == nil:
			s.Taken++
		case !problem.Code(r.Code).Retryable() && r.Outcome == client.Refused:
			s.Refused++
			refused.add(b.lines[i], r.Err())
		}
	}
	return err
}

// encoder turns rows that have been checked into batches.
type encoder struct {
	importer *importer
	board    string
	batches  chan<- batch
	current  batch
	// seq is that of the last event. It counts the skipped rows too, so that an event keeps its seq if a later run
	// judges another row otherwise.
	seq uint64
}

func (e *encoder) encode(ctx context.Context, file rows) error {
	im := e.importer
	reverses := im.direction.reversesTies(im.target.rules)
	var tied rowStack
	defer tied.close()
	var scores, tiedScores []int64
	add := func(r outgoing) error { return e.add(ctx, r) }
	for number := uint64(0); ; number++ {
		r, err := file.next()
		switch {
		case errors.Is(err, io.EOF):
			if err := tied.drain(add); err != nil {
				return err
			}
			return e.flush(ctx)
		case im.reading.bad.Contains(number):
			continue
		case err != nil:
			return err
		}
		if scores, err = e.parse(scores[:0], r); err != nil {
			return errors.Join(errChanged, err)
		}
		if !reverses || !slices.Equal(scores, tiedScores) {
			if err := tied.drain(add); err != nil {
				return err
			}
			e.seq = number
			tiedScores = append(tiedScores[:0], scores...)
		}
		if err := tied.push(outgoing{Event: e.event(r, scores), Line: r.line}); err != nil {
			return err
		}
	}
}

// parse appends a row's scores to a list. The check has refused those that would be rounded without leave.
func (e *encoder) parse(scores []int64, r row) ([]int64, error) {
	im := e.importer
	for column := range im.opts.width {
		text, _ := im.reading.read(r.scoreText(column))
		score, err := fixed.Round(text, im.target.rules.Column(column).Decimals)
		if err != nil {
			return nil, err
		}
		scores = append(scores, score)
	}
	return scores, nil
}

func (e *encoder) event(r row, scores []int64) client.Event {
	im := e.importer
	event := client.Event{Board: e.board, Member: r.member, Source: im.source, Segments: im.opts.segments(r)}
	event.At, _ = readTime(r.at, im.opts.Zone)
	event.Meta, _ = im.opts.meta(r)
	text := func(column int) client.Score {
		return client.Score(fixed.Format(scores[column], im.target.rules.Column(column).Decimals))
	}
	amount := text(0)
	if len(scores) > 1 {
		texts := make([]client.Score, len(scores))
		for column := range scores {
			texts[column] = text(column)
		}
		amount = client.Row(texts...)
	}
	switch im.opts.Op {
	case Add:
		event.Add = amount
	case Best:
		event.Best = amount
	default:
		event.Set = amount
	}
	return event
}

func (e *encoder) add(ctx context.Context, r outgoing) error {
	if e.current.events == nil {
		e.current = batch{events: e.importer.client.NewBatch(), lines: make([]int, 0, batchRows)}
	}
	e.seq++
	r.Event.Seq = e.seq
	if err := e.current.events.Add(&r.Event); err != nil {
		return fmt.Errorf("%s: %w", e.importer.input.place(r.Line), err)
	}
	e.current.lines = append(e.current.lines, r.Line)
	if len(e.current.lines) < batchRows {
		return nil
	}
	return e.flush(ctx)
}

func (e *encoder) flush(ctx context.Context) error {
	if err := e.importer.input.checkUnchanged(); err != nil || e.current.events == nil {
		return err
	}
	select {
	case e.batches <- e.current:
		e.current = batch{}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
