package reads

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
)

// HistoryDB has the periods that have left memory. history.DB describes the methods.
type HistoryDB interface {
	query.HistoryDB
	Finals(ctx context.Context, incarnation board.Incarnation, first, last int64) ([]*board.FinalPeriod, error)
	SegmentRanks(ctx context.Context, table board.TableID, segment board.Segment) ([]int, error)
	TeamTotals(ctx context.Context, table board.TableID, segment int) ([]board.TeamTotal, error)
	CountFinals(ctx context.Context, incarnation board.Incarnation, last int64) (uint64, error)
}

// ArchivedFinals returns the history database's records of a board's periods from first to last, in both scopes. A
// period that has none was empty: if the database lacks a record that it was given, that is an error.
func (r *Reader) ArchivedFinals(
	ctx context.Context, def *board.Definition, first, last int64,
) ([]*board.FinalPeriod, error) {
	boards, err := r.cfg.LocalCatalog.Boards()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
	defer cancel()
	finals, err := r.cfg.History.Finals(ctx, def.Incarnation, first, last)
	if err != nil {
		return nil, err
	}
	scopes := int64(1)
	if def.Sharing != nil {
		scopes = 2
	}
	if int64(len(finals)) >= scopes*(last-first+1) {
		return finals, nil
	}

	status := boards.Periods().Status(def.Incarnation)
	held, err := r.cfg.History.CountFinals(ctx, def.Incarnation, status.Evicted)
	if err == nil && held < status.Archived {
		err = problem.New(problem.Damaged,
			"the history database has %d of the %d standings of board %q that it was given; "+
				"restore it, or give the --history-db that has them", held, status.Archived, def.Name)
	}
	return finals, err
}

// history returns the source of a period that has left memory.
func (v *View) history(ctx context.Context) (*query.History, error) {
	final, err := v.archivedRecord(ctx)
	if err != nil {
		return nil, err
	}
	source := v.storedStandings(int(final.Total))
	if v.Segment != "" {
		ctx, cancel := context.WithTimeout(ctx, query.HistoryTimeout)
		defer cancel()
		source.SegmentRanks, err = v.reader.cfg.History.SegmentRanks(ctx, v.ID(), v.Segment)
		source.Total = len(source.SegmentRanks)
	}
	return source, err
}

// archivedRecord returns an empty record for a period that needed none.
func (v *View) archivedRecord(ctx context.Context) (*board.FinalPeriod, error) {
	if v.archived != nil {
		return v.archived, nil
	}
	finals, err := v.reader.ArchivedFinals(ctx, v.Def, v.Period, v.Period)
	if err != nil {
		return nil, err
	}
	v.archived = new(board.FinalPeriod)
	for _, final := range finals {
		if final.Global == v.Global {
			v.archived = final
		}
	}
	return v.archived, nil
}

// storedStandings returns the history database's copy of the view's period, which has total places, whether or not
// the period is also in memory. The node must have such a database.
func (v *View) storedStandings(total int) *query.History {
	view := *v // An export outlasts the request that holds v.
	// This follows every fetch. Once a period has been amended, the rows of its last revision are replaced or dropped.
	erased := func(ctx context.Context, members []string) ([]string, error) {
		if current := view.amended(); current != nil && current.Variant != view.Variant {
			return nil, unavailable("the standings were amended during the read; read them again")
		}
		return view.Erased(ctx, members)
	}
	return &query.History{DB: v.reader.cfg.History, Table: v.Table, Total: total, Erased: erased}
}

// StoredPage returns entries of the history database's copy of a period, without the names of erased members. The
// database must have all the places that are asked for.
func (r *Reader) StoredPage(ctx context.Context, table board.Table, offset, limit int) ([]board.Entry, error) {
	view, err := r.OpenSealed(ctx, table)
	if err != nil {
		return nil, err
	}
	run, err := view.storedStandings(offset+limit).At(ctx, offset, limit)
	return run.Entries, err
}
