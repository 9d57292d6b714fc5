package board

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// closeLead lets every shard hear of a period's end before it comes.
	closeLead = 250 * time.Millisecond
	// maxCuts bounds a definition. Earlier cuts live on in their Finals.
	maxCuts = 256
)

// finalKey sorts by board and then by period.
func finalKey(id TableID) string {
	key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 17), id.Board), uint64(id.Period))
	if id.Global {
		key = append(key, 1)
	}
	return string(key)
}

// IDOf names a Final's table.
func IDOf(f *stored.Final) TableID {
	return TableID{Board: f.Board, Period: f.Period, Global: f.Global}
}

// Ledger is how far a board's periods have come. It may be nil, and must not be changed.
func (c *Catalog) Ledger(board Incarnation) *stored.Ledger {
	l, _ := c.ledgers.Get(board)
	return l
}

// Stage picks a scope's part of a ledger.
func Stage(l *stored.Ledger, global bool) *stored.Stage {
	if global {
		return l.GetGlobal()
	}
	return l.GetRegional()
}

// LedgerOf makes a ledger with one stage.
func LedgerOf(board Incarnation, global bool, stage *stored.Stage) *stored.Ledger {
	if global {
		return &stored.Ledger{Board: board, Global: stage}
	}
	return &stored.Ledger{Board: board, Regional: stage}
}

// Final returns the record of a period that is final and still in memory, or nil.
func (c *Catalog) Final(id TableID) *stored.Final {
	f, _ := c.finals.Get(finalKey(id))
	return f
}

// Finals yields a board's records, oldest first.
func (c *Catalog) Finals(board Incarnation) iter.Seq[*stored.Final] {
	return func(yield func(*stored.Final) bool) {
		c.finals.Ascend(finalKey(TableID{Board: board}), func(_ string, f *stored.Final) bool { return f.Board == board && yield(f) })
	}
}

// Seasonal yields the boards with periods that have changed after a revision.
func (c *Catalog) Seasonal(after uint64) iter.Seq[*Definition] {
	return func(yield func(*Definition) bool) {
		c.seasonal.Ascend(after+1, func(_ uint64, d *Definition) bool { return yield(d) })
	}
}

// Archived reports that some standings are only in the history database.
func (c *Catalog) Archived() (some bool) {
	c.ledgers.Scan(func(_ Incarnation, l *stored.Ledger) bool {
		some = l.Archived > 0
		return !some
	})
	return some
}

// ConcludedSince reports that a period has become final, or a board been replaced, since an older
// catalog. Both take for granted that the shards have everything that was written before.
func (c *Catalog) ConcludedSince(old *Catalog) bool {
	for def := range c.After("") {
		now, then := c.Ledger(def.Incarnation), old.Ledger(def.Incarnation)
		if now.GetRegional().GetFinal() != then.GetRegional().GetFinal() || now.GetGlobal().GetFinal() != then.GetGlobal().GetFinal() ||
			def.Replacement != nil && def.Replacement.Version != old.ByIncarnation(def.Incarnation).GetReplacement().GetVersion() {
			return true
		}
	}
	return false
}

// Report is the last reconciliation's, or nil.
func (c *Catalog) Report() *stored.Report { return c.report }

func (c *Catalog) applyPosting(p *stored.Posting) {
	for _, f := range p.Finals {
		c.finals.Set(finalKey(IDOf(f)), f)
	}
	if p.Ledger != nil {
		c.ledgers.Set(p.Ledger.Board, p.Ledger)
		c.dropFinals(p.Ledger.Board, p.Ledger.Evicted)
	}
	if p.Reopens {
		c.dropReopenedFinals(p.Ledger)
	}
}

func (c *Catalog) finalsThrough(board Incarnation, period int64) (list []*stored.Final) {
	for f := range c.Finals(board) {
		if f.Period > period {
			break
		}
		list = append(list, f)
	}
	return list
}

func (c *Catalog) dropFinals(board Incarnation, through int64) {
	for _, f := range c.finalsThrough(board, through) {
		c.finals.Delete(finalKey(IDOf(f)))
	}
}

// post moves a ledger on. A period becomes final once: a second record of it is passed over.
func (e *Edit) post(p *stored.Posting) {
	board := p.Ledger.Board
	if e.ByIncarnation(board) == nil {
		return
	}
	old := e.Ledger(board)
	further := func(a, b *stored.Stage) *stored.Stage {
		if a == nil || b == nil {
			return cmp.Or(a, b)
		}
		// Word of a period that has been opened again may still be on its way.
		final := max(a.Final, b.Final)
		return &stored.Stage{
			First: min(a.First, cmp.Or(b.First, a.First)), Final: final,
			Announced: min(max(a.Announced, b.Announced), final), Stored: min(max(a.Stored, b.Stored), final),
		}
	}
	next := &stored.Ledger{
		Board: board, Regional: further(old.GetRegional(), p.Ledger.Regional), Global: further(old.GetGlobal(), p.Ledger.Global),
		Evicted: max(old.GetEvicted(), p.Ledger.Evicted), Archived: old.GetArchived() + uint64(len(e.finalsThrough(board, p.Ledger.Evicted))),
	}
	if !proto.Equal(old, next) {
		finals := slices.DeleteFunc(slices.Clone(p.Finals), func(f *stored.Final) bool { return f.Period <= Stage(old, f.Global).GetFinal() })
		e.make(&stored.CatalogChange{Change: &stored.CatalogChange_Posted{Posted: &stored.Posting{Ledger: next, Finals: finals}}})
	}
}

// NoPeriods refuses to talk of a board's periods.
func NoPeriods(def *Definition) error {
	return problem.New(problem.InvalidRequest, "board %q has no periods; a board gets them from reset when it is created", def.Name)
}

// close ends a period, unless it has ended. The next begins there.
func (e *Edit) close(r *wire.Close) error {
	old, err := e.Find(r.Name)
	if err != nil {
		return err
	} else if old.Periods == nil {
		return NoPeriods(old)
	}
	c, end, more := CalendarOf(old), e.now+int64(closeLead), new(stored.Seasons)
	switch cuts, current := old.Seasons.Cuts, c.At(end); {
	case r.Period > current:
		return problem.New(problem.PeriodNotFound, "period %s has not begun", c.ID(r.Period))
	case r.Period < current:
	case len(cuts) == maxCuts && cuts[1].Period > Stage(e.Ledger(old.Incarnation), old.Sharing != nil).GetFinal():
		return problem.New(problem.LimitReached, "the limit of %d periods have been closed and are not yet final", maxCuts-1)
	default:
		more.Cuts = []*stored.Cut{{Period: r.Period, End: end}}
	}
	for _, region := range r.Without {
		more.Waivers = append(more.Waivers, &stored.Waiver{Region: region, Through: r.Period})
	}
	d := proto.CloneOf(old)
	if mergeSeasons(d.Seasons, more); proto.Equal(old, d) {
		return nil
	}
	return e.set(d)
}

// mergeSeasons keeps each period's earliest end, and each region's furthest waiver.
func mergeSeasons(into, from *stored.Seasons) {
	for _, cut := range from.GetCuts() {
		if at, found := findCut(into.Cuts, cut.Period); found {
			into.Cuts[at].End = min(into.Cuts[at].End, cut.End)
		} else {
			into.Cuts = slices.Insert(into.Cuts, at, proto.CloneOf(cut))
		}
	}
	into.Cuts = into.Cuts[max(len(into.Cuts)-maxCuts, 0):]
	for _, w := range from.GetWaivers() {
		at, found := slices.BinarySearchFunc(into.Waivers, w.Region, func(w *stored.Waiver, region string) int { return strings.Compare(w.Region, region) })
		if !found {
			into.Waivers = slices.Insert(into.Waivers, at, &stored.Waiver{Region: w.Region})
		}
		into.Waivers[at].Through = max(into.Waivers[at].Through, w.Through)
	}
}

// Waived is the last period whose global standings do not wait for a region.
func Waived(def *Definition, region string) int64 {
	for _, w := range def.Seasons.GetWaivers() {
		if w.Region == region {
			return w.Through
		}
	}
	return 0
}
