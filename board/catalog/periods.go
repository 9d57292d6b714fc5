package catalog

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/stored"
)

// Periods is what a catalog knows of its boards' periods. What it returns must not be changed.
type Periods struct {
	// byRevision holds the boards with periods or snapshots, by the revision of their last change.
	byRevision *btree.Map[uint64, *board.Definition]
	statuses   *btree.Map[board.Incarnation, board.PeriodStatus]
	// finals is keyed by finalKey.
	finals *btree.Map[string, *board.FinalPeriod]
	// seats is keyed by seatsKey.
	seats *btree.Map[string, *stored.Seats]
}

// Periods returns the part of the catalog that is about periods.
func (c *Catalog) Periods() *Periods { return &c.periods }

func newPeriods() Periods {
	return Periods{
		byRevision: new(btree.Map[uint64, *board.Definition]),
		statuses:   new(btree.Map[board.Incarnation, board.PeriodStatus]),
		finals:     new(btree.Map[string, *board.FinalPeriod]),
		seats:      new(btree.Map[string, *stored.Seats]),
	}
}

func (p *Periods) copy() Periods {
	return Periods{
		byRevision: p.byRevision.Copy(), statuses: p.statuses.Copy(), finals: p.finals.Copy(), seats: p.seats.Copy(),
	}
}

// finalKey sorts by board and then by period.
func finalKey(id board.TableID) string {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 17), id.Board)
	key = binary.BigEndian.AppendUint64(key, uint64(id.Period))
	if id.Global {
		key = append(key, 1)
	}
	return string(key)
}

// Status is how far a board's periods have come. It is zero if nothing has been recorded.
func (p *Periods) Status(incarnation board.Incarnation) board.PeriodStatus {
	status, _ := p.statuses.Get(incarnation)
	return status
}

// Final returns the summary of a period that is final and still in memory, or nil.
func (p *Periods) Final(id board.TableID) *board.FinalPeriod {
	final, _ := p.finals.Get(finalKey(id))
	return final
}

// Finals yields the summaries of a board's final periods that are still in memory, oldest first.
func (p *Periods) Finals(incarnation board.Incarnation) iter.Seq[*board.FinalPeriod] {
	return func(yield func(*board.FinalPeriod) bool) {
		p.finals.Ascend(finalKey(board.TableID{Board: incarnation}), func(_ string, final *board.FinalPeriod) bool {
			return final.Board == incarnation && yield(final)
		})
	}
}

// ChangedAfter yields the boards with periods or snapshots whose definitions have changed after a revision.
func (p *Periods) ChangedAfter(revision uint64) iter.Seq[*board.Definition] {
	return changedAfter(p.byRevision, revision)
}

func changedAfter(byRevision *btree.Map[uint64, *board.Definition], revision uint64) iter.Seq[*board.Definition] {
	return func(yield func(*board.Definition) bool) {
		byRevision.Ascend(revision+1, func(_ uint64, def *board.Definition) bool { return yield(def) })
	}
}

// AnyArchived reports that some standings are only in the history database.
func (p *Periods) AnyArchived() bool {
	found := false
	p.statuses.Scan(func(_ board.Incarnation, status board.PeriodStatus) bool {
		found = status.Archived > 0
		return !found
	})
	return found
}

// hasStandings reports that some final period of a board may have had members.
func (p *Periods) hasStandings(incarnation board.Incarnation) bool {
	for final := range p.Finals(incarnation) {
		if final.Total > 0 {
			return true
		}
	}
	return p.Status(incarnation).Archived > 0
}

func (p *Periods) apply(update *stored.PeriodUpdate) {
	for _, final := range stored.DomainFinalPeriods(update.Finals) {
		p.finals.Set(finalKey(final.Table()), final)
	}
	if update.Status == nil {
		return
	}
	status := update.Status.Domain()
	p.statuses.Set(status.Board, status)
	p.dropFinalsThrough(status.Board, status.Evicted)
	p.dropSeatsThrough(status.Board, status.Evicted)
	if update.Reopens {
		for _, final := range slices.Collect(p.Finals(status.Board)) {
			if final.Period > status.Scope(final.Global).Final {
				p.finals.Delete(finalKey(final.Table()))
			}
		}
	}
}

// forget drops all that is known of a deleted board.
func (p *Periods) forget(incarnation board.Incarnation) {
	p.statuses.Delete(incarnation)
	p.dropFinalsThrough(incarnation, math.MaxInt64)
	p.dropSeatsThrough(incarnation, math.MaxInt64)
}

func (p *Periods) finalsThrough(incarnation board.Incarnation, period int64) []*board.FinalPeriod {
	var finals []*board.FinalPeriod
	for final := range p.Finals(incarnation) {
		if final.Period > period {
			break
		}
		finals = append(finals, final)
	}
	return finals
}

func (p *Periods) dropFinalsThrough(incarnation board.Incarnation, period int64) {
	for _, final := range p.finalsThrough(incarnation, period) {
		p.finals.Delete(finalKey(final.Table()))
	}
}
