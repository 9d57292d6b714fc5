package features

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/throttle"
	"github.com/rungdb/rung/internal/wire"
)

// archive copies final periods to the history database, and frees those that have been kept for their time.
func (r *Region) archive(ctx context.Context, defs []*board.Definition) (errs error) {
	for _, def := range defs {
		errs = errors.Join(errs, r.archiveBoard(ctx, def))
	}
	return errs
}

func tableOf(def *board.Definition, f *stored.Final) board.Table {
	return board.Table{Def: def, Period: f.Period, Global: f.Global}
}

func (r *Region) post(l *stored.Ledger) error {
	_, err := r.Change("", &wire.CatalogRequest{Request: &wire.CatalogRequest_Post{Post: &stored.Posting{Ledger: l}}})
	return err
}

func (r *Region) archiveBoard(ctx context.Context, def *board.Definition) error {
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return err
	}
	ledger := catalog.Ledger(def.Incarnation)
	for f := range catalog.Finals(def.Incarnation) {
		if f.Period > board.Stage(ledger, f.Global).GetStored() {
			if err := r.storePeriod(ctx, def, f); err != nil {
				return err
			}
			if err := r.post(board.LedgerOf(def.Incarnation, f.Global, &stored.Stage{Stored: f.Period})); err != nil {
				return err
			}
		}
	}
	c, now, keep := board.CalendarOf(def), r.clock.Settled().UnixNano(), int64(r.cfg.KeepFinal)
	final := board.Stage(ledger, def.Sharing != nil).GetFinal()
	due := min(final, c.Over(now-keep))
	if next := max(due, ledger.GetEvicted()) + 1; next <= final {
		r.archiving.by(def.Incarnation, min(c.Deadline(next), board.Never-keep)+keep)
	}
	// Standings that were summed up late get their full time too, as a fast clock may have ended them.
	for f := range catalog.Finals(def.Incarnation) {
		if f.Period <= due && f.Time > now-keep {
			due = f.Period - 1
			r.archiving.by(def.Incarnation, f.Time+keep)
		}
	}
	through := due
	if due > ledger.GetEvicted() && def.Sharing != nil { // a peer may still be taking it
		surveys, err := r.advance(ctx, &wire.Advance{Boards: []*board.Definition{def}})
		if err != nil {
			return err
		}
		if through = r.agreed(def, surveys[0], due, func(f *stored.Followed) int64 { return f.GetHeard().GetSealedGlobal() }); through < due {
			r.archiving.by(def.Incarnation, now+lookAgain(now-keep-c.Deadline(due)))
		}
	}
	if through <= ledger.GetEvicted() {
		return nil
	}
	return r.evict(ctx, catalog, def, through)
}

// evict compares each stored copy with memory, row by row, just before that goes.
func (r *Region) evict(ctx context.Context, catalog *board.Catalog, def *board.Definition, through int64) error {
	for f := range catalog.Finals(def.Incarnation) {
		if f.Period > through {
			break
		}
		if _, err := r.mend(ctx, def, f); err != nil {
			return err
		}
	}
	_, err := r.advance(ctx, &wire.Advance{Boards: []*board.Definition{def}, Progress: []*stored.Progress{{Board: def.Incarnation, Evicted: through}}})
	if err != nil {
		return err
	}
	return r.post(&stored.Ledger{Board: def.Incarnation, Evicted: through})
}

// differs is a finding of a comparison, as opposed to a failure to compare.
type differs struct{ string }

func (d differs) Error() string { return d.string }

func difference(t board.Table, format string, args ...any) error {
	scope := map[bool]string{true: "global", false: "regional"}[t.Global]
	return differs{fmt.Sprintf("the %s standings of board %q in period %s: ", scope, t.Def.Name, board.CalendarOf(t.Def).ID(t.Period)) + fmt.Sprintf(format, args...)}
}

// mend checks a period that is in memory against its stored copy, and stores it again if they differ.
func (r *Region) mend(ctx context.Context, def *board.Definition, f *stored.Final) (found, _ error) {
	t := tableOf(def, f)
	found = r.eachSealed(ctx, t, func(entries iter.Seq[board.Entry]) error { return r.checkStored(ctx, t, f, entries) })
	if !errors.As(found, new(differs)) {
		return nil, found
	}
	r.logger.Error("storing a period again", "cause", found)
	return found, r.storePeriod(ctx, def, f)
}

// storePeriod writes a period from memory, and reads it back.
func (r *Region) storePeriod(ctx context.Context, def *board.Definition, f *stored.Final) error {
	t := tableOf(def, f)
	// Memory must be right before it takes the place of what may be the better copy.
	if now, err := r.sumUp(ctx, t); err != nil {
		return err
	} else if !bytes.Equal(now.Checksum, f.Checksum) {
		return difference(t, "memory no longer has the checksum on record")
	}
	sum := board.NewChecksum(t, f.Key)
	err := r.eachSealed(ctx, t, func(entries iter.Seq[board.Entry]) error {
		v, err := r.viewOf(t)
		var remains *wire.Answer
		if err == nil {
			remains, err = v.remains()
		}
		if err != nil || remains.Evicted {
			return cmp.Or(err, difference(t, "it has left memory, and cannot be stored again"))
		}
		if err := r.history.Clear(ctx, t.ID()); err != nil {
			return err
		}
		err = r.history.PutEntries(ctx, t.ID(), func(yield func(board.Entry) bool) {
			for e := range entries {
				if sum.Add(&e); !yield(e) {
					return
				}
			}
		})
		if err == nil {
			remains, err = v.remains()
		}
		// Whoever was erased meanwhile may have been cleared from the database before they were written.
		var ranks []int
		for _, g := range remains.GetErasedSlots() {
			ranks = append(ranks, int(g.Rank))
		}
		return cmp.Or(err, r.history.Blank(ctx, t.ID(), ranks))
	})
	if err == nil {
		err = r.history.PutFinal(ctx, def, f)
	}
	if err != nil {
		return err
	}
	return r.checkStored(ctx, t, f, nil)
}

// checkStored reads a whole period from the database. It must have the checksum on record, tokens
// that fit its names and, if memory is given, the same rows as that.
func (r *Region) checkStored(ctx context.Context, t board.Table, f *stored.Final, memory iter.Seq[board.Entry]) error {
	finals, err := r.history.Finals(ctx, f.Board, f.Period, f.Period)
	if err != nil {
		return err
	} else if !slices.ContainsFunc(finals, func(held *stored.Final) bool { return proto.Equal(held, f) }) {
		return difference(t, "the database lacks their record")
	}
	next := func() (board.Entry, bool) { return board.Entry{}, false }
	if memory != nil {
		var stop func()
		next, stop = iter.Pull(memory)
		defer stop()
	}
	sum := board.NewChecksum(t, f.Key)
	var last board.Entry
	for offset := 0; offset <= int(f.Total); offset += archivedPage {
		rows, err := r.history.Page(ctx, t.ID(), offset, archivedPage)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if sum.Count%breathEvery == 0 {
				throttle.Yield(ctx)
			}
			token, competition := row.Token, row.Ranks[board.Ordinal]
			if sum.Add(&row); sum.Count > 1 && row.Score == last.Score {
				competition = last.Ranks[board.Competition]
			}
			held, compared := next()
			held.Token, last = token, row
			if held.Member == "" || row.Member == "" { // an erasure reaches the two at different times
				held.Member, held.Meta = row.Member, row.Meta
			}
			if row.Token != token || row.Ranks != [2]int{sum.Count, competition} || compared && held != row {
				return difference(t, "the database's row of rank %d is wrong or missing", sum.Count)
			}
		}
	}
	if sum.Count != int(f.Total) || !bytes.Equal(sum.Sum(), f.Checksum) {
		return difference(t, "the database has %d entries with checksum %x, and the record %d with %x", sum.Count, sum.Sum(), f.Total, f.Checksum)
	}
	return nil
}

const dropEvery = time.Second

// dropDeleted removes from the database the standings of boards that the catalog knows to be deleted.
// One that it does not know at all may be another region's, or be about to be restored. It waits
// for backups, whose catalog may still have the board.
func (r *Region) dropDeleted(ctx context.Context) {
	done := 0
	r.env.Every(ctx, dropEvery, func(time.Time) {
		catalog, err := r.node.Catalog.Boards()
		if err != nil || catalog.Deleted() == done || r.Backups.UnderWay() || r.node.Replicas.Role(r.catalogSlot()) != wire.Role_ROLE_OWNER {
			return
		}
		stored, err := r.history.Boards(ctx)
		for _, incarnation := range stored {
			if err == nil && catalog.Named(incarnation) != nil && catalog.ByIncarnation(incarnation) == nil {
				err = r.history.DropBoard(ctx, incarnation)
			}
		}
		if err == nil {
			done = catalog.Deleted()
		}
	})
}

// CheckFinals implements verify.FinalsChecker.
func (r *Region) CheckFinals(ctx context.Context) (checked int, faults []error) {
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return 0, []error{fmt.Errorf("the periods were not checked: %w", err)}
	}
	note := func(def *board.Definition, err error) {
		// A board may be deleted meanwhile.
		if now := r.node.Catalog.Current(); err == nil || now != nil && now.ByIncarnation(def.Incarnation) == nil {
			return
		} else if !errors.As(err, new(differs)) {
			err = fmt.Errorf("a period of board %q was not checked: %w", def.Name, err)
		}
		faults = append(faults, err)
	}
	for def := range catalog.Seasonal(0) {
		ledger := catalog.Ledger(def.Incarnation)
		if ledger.GetArchived() > 0 {
			finals, err := r.archivedFinals(def, 0, ledger.Evicted)
			note(def, err)
			for _, f := range finals {
				checked++
				note(def, r.checkStored(ctx, tableOf(def, f), f, nil))
			}
		}
		for f := range catalog.Finals(def.Incarnation) {
			checked++
			t := tableOf(def, f)
			now, err := r.sumUp(ctx, t)
			if err == nil && !bytes.Equal(now.Checksum, f.Checksum) {
				err = difference(t, "memory has %d entries with checksum %x, and the record %d with %x", now.Total, now.Checksum, f.Total, f.Checksum)
			}
			if err == nil && r.history != nil && f.Period <= board.Stage(ledger, f.Global).GetStored() {
				var found error
				if found, err = r.mend(ctx, def, f); found != nil && err == nil {
					found = differs{found.Error() + "; they have been stored again"}
				}
				note(def, found)
			}
			note(def, err)
		}
	}
	return checked, faults
}

// StoredPage implements backup.StoredStandings.
func (r *Region) StoredPage(_ context.Context, t board.Table, offset, limit int) ([]board.Entry, error) {
	v, err := r.viewOf(t)
	if err != nil {
		return nil, err
	}
	page, err := (&archived{*v, offset + limit}).page(offset, limit)
	return page.Entries, err
}
