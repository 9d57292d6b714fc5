package catalog

import (
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// Limits of rulings, counting those that have been taken back.
const (
	MaxRulings = 1_000_000
	// MaxRulingsOfPeriod keeps an amendment well within one message of the journal.
	MaxRulingsOfPeriod = 20_000
)

// Rulings holds the latest ruling on each subject, and what those on members have made of final standings. What it
// returns must not be changed.
type Rulings struct {
	// byKey is keyed by rulingKey, and amendments by finalKey.
	byKey      *btree.Map[string, *stored.CatalogChange]
	byRevision *btree.Map[uint64, *stored.CatalogChange]
	amendments *btree.Map[string, *board.Amendment]
}

// Rulings returns the part of the catalog that is about blocked users and disqualified members.
func (c *Catalog) Rulings() Rulings { return c.rulings }

func newRulings() Rulings {
	return Rulings{
		byKey:      new(btree.Map[string, *stored.CatalogChange]),
		byRevision: new(btree.Map[uint64, *stored.CatalogChange]),
		amendments: new(btree.Map[string, *board.Amendment]),
	}
}

func (r Rulings) copy() Rulings {
	return Rulings{byKey: r.byKey.Copy(), byRevision: r.byRevision.Copy(), amendments: r.amendments.Copy()}
}

func boardPrefix(incarnation board.Incarnation) string {
	return string(binary.BigEndian.AppendUint64(nil, incarnation))
}

func rulingKey(ruling board.Ruling) string {
	return finalKey(board.TableID{Board: ruling.Board, Period: ruling.Period}) + ruling.Subject
}

func rulingChange(ruling board.Ruling) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_Ruling{Ruling: stored.RulingOf(ruling)}}
}

func amendmentChange(a *board.Amendment) *stored.CatalogChange {
	return &stored.CatalogChange{Change: &stored.CatalogChange_Amendment{Amendment: stored.AmendmentOf(a)}}
}

func (r Rulings) set(change *stored.CatalogChange) {
	if old, replaced := r.byKey.Set(rulingKey(change.GetRuling().Domain()), change); replaced {
		r.byRevision.Delete(old.Revision)
	}
	r.byRevision.Set(change.Revision, change)
}

func (r Rulings) setAmendment(a *board.Amendment) { r.amendments.Set(finalKey(a.Current.Table()), a) }

func (r Rulings) forget(incarnation board.Incarnation) {
	for revision, ruling := range maps.Collect(r.OnBoard(incarnation)) {
		r.byKey.Delete(rulingKey(ruling))
		r.byRevision.Delete(revision)
	}
	for _, a := range slices.Collect(r.Amendments(incarnation)) {
		r.amendments.Delete(finalKey(a.Current.Table()))
	}
}

// Latest returns the ruling on the subject of another, and the catalog's revision that brought it. That is 0 if there
// has been none.
func (r Rulings) Latest(like board.Ruling) (_ board.Ruling, revision uint64) {
	change, found := r.byKey.Get(rulingKey(like))
	if !found {
		return board.Ruling{}, 0
	}
	return change.GetRuling().Domain(), change.Revision
}

// IsBlocked costs nothing in a region that has never blocked a user.
func (r Rulings) IsBlocked(user string) bool {
	if _, first, _ := r.byKey.Min(); user == "" || first == nil || first.GetRuling().Board != 0 {
		return false
	}
	ruling, _ := r.Latest(board.Ruling{Subject: board.UserSubject(user)})
	return ruling.Against
}

// OnBoard yields a board's rulings by period, each with the revision that brought it.
func (r Rulings) OnBoard(incarnation board.Incarnation) iter.Seq2[uint64, board.Ruling] {
	return r.withPrefix(boardPrefix(incarnation))
}

// OnPeriod is OnBoard for one period.
func (r Rulings) OnPeriod(incarnation board.Incarnation, period int64) iter.Seq2[uint64, board.Ruling] {
	return r.withPrefix(rulingKey(board.Ruling{Board: incarnation, Period: period}))
}

func (r Rulings) withPrefix(prefix string) iter.Seq2[uint64, board.Ruling] {
	return func(yield func(uint64, board.Ruling) bool) {
		r.byKey.Ascend(prefix, func(key string, change *stored.CatalogChange) bool {
			return strings.HasPrefix(key, prefix) && yield(change.Revision, change.GetRuling().Domain())
		})
	}
}

// BoardsRuledAfter yields the board of each ruling on a member that has come after a revision.
func (r Rulings) BoardsRuledAfter(revision uint64) iter.Seq[board.Incarnation] {
	return func(yield func(board.Incarnation) bool) {
		r.byRevision.Ascend(revision+1, func(_ uint64, change *stored.CatalogChange) bool {
			return change.GetRuling().Board == 0 || yield(change.GetRuling().Board)
		})
	}
}

// Amendment returns nil for a period that no ruling has been applied to.
func (r Rulings) Amendment(id board.TableID) *board.Amendment {
	if r.amendments.Len() == 0 {
		return nil
	}
	a, _ := r.amendments.Get(finalKey(id))
	return a
}

// Amendments yields those of a board, by period.
func (r Rulings) Amendments(incarnation board.Incarnation) iter.Seq[*board.Amendment] {
	return func(yield func(*board.Amendment) bool) {
		r.amendments.Ascend(boardPrefix(incarnation), func(_ string, a *board.Amendment) bool {
			return a.Current.Board == incarnation && yield(a)
		})
	}
}

// Adoptable puts another region's ruling in this region's terms. It reports whether the ruling is later than the one
// here, and whether its board is known here at all.
func (g Globals) Adoptable(theirs board.Ruling) (mine board.Ruling, isNews, isKnown bool) {
	mine = theirs
	if theirs.Board != 0 {
		def := g.catalog.Get(board.KindBoard, theirs.BoardName)
		if def == nil || def.Sharing == nil || !def.HasGlobalID(theirs.GlobalIDs) &&
			!slices.ContainsFunc(
				theirs.GlobalIDs, func(id uint64) bool { return slices.Contains(def.Sharing.FormerIDs, id) },
			) {
			return mine, false, false
		}
		mine.Board = def.Incarnation
	}
	old, _ := g.catalog.rulings.Latest(mine)
	// At the same stamp, all regions must pick the same ruling.
	return mine, mine.Stamp > old.Stamp || mine.Stamp == old.Stamp && mine.Against && !old.Against, true
}

func (e *Edit) rule(r Rule) error {
	ruling := r.Ruling
	rulings := e.Catalog.rulings
	if r.Origin != "" {
		var isNews bool
		ruling, isNews, _ = e.Catalog.Globals().Adoptable(ruling)
		if !isNews {
			return nil
		}
	}
	if ruling.Board != 0 && e.Catalog.ByIncarnation(ruling.Board) == nil {
		return problem.New(problem.BoardNotFound, "board %q was deleted", ruling.BoardName)
	}
	old, revision := rulings.Latest(ruling)
	if r.Origin == "" {
		if revision != 0 && old.Against == ruling.Against {
			return nil
		}
		ruling.Stamp = max(e.now, old.Stamp+1)
		if revision == 0 {
			if err := rulings.checkRoomFor(ruling); err != nil {
				return err
			}
		}
	}
	e.audit.verb = verbOf(ruling)
	e.record(rulingChange(ruling))
	return nil
}

func (r Rulings) checkRoomFor(ruling board.Ruling) error {
	if r.byKey.Len() >= MaxRulings {
		return problem.New(
			problem.LimitReached, "the region has its limit of %d blocks and disqualifications", MaxRulings)
	}
	if ruling.Board == 0 {
		return nil
	}
	count := 0
	for range r.OnPeriod(ruling.Board, ruling.Period) {
		count++
	}
	if count >= MaxRulingsOfPeriod {
		return problem.New(problem.LimitReached, "the period has its limit of %d disqualifications", MaxRulingsOfPeriod)
	}
	return nil
}

func verbOf(ruling board.Ruling) string {
	switch {
	case ruling.Board == 0 && ruling.Against:
		return "block"
	case ruling.Board == 0:
		return "unblock"
	case ruling.Against:
		return "disqualify"
	}
	return "reinstate"
}

// amend ignores a step that a former owner of the catalog has worked out from an earlier state.
func (e *Edit) amend(next *board.Amendment) {
	old := e.Catalog.rulings.Amendment(next.Current.Table())
	goesBack := old != nil && (next.Applied < old.Applied || next.Revision() < old.Revision())
	if !goesBack && e.Catalog.ByIncarnation(next.Current.Board) != nil {
		e.record(amendmentChange(next))
	}
}
