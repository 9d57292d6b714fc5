package features

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/internal/wire"
)

// Period is one of a board's, in one scope.
type Period struct {
	Number     int64     `json:"-"`
	ID         string    `json:"id"`
	Start      time.Time `json:"start"`
	End        time.Time `json:"end,omitzero" required:"false" doc:"Absent while a manual period is open."`
	State      string    `json:"state" enum:"open,closing,final"`
	Total      *int      `json:"total,omitempty" doc:"When final."`
	Checksum   string    `json:"checksum,omitempty" doc:"When final."`
	Stored     bool      `json:"stored,omitzero" required:"false" doc:"Its standings have been copied to the history database, and the copy checked."`
	Archived   bool      `json:"archived,omitzero" required:"false" doc:"It is read from the history database."`
	WaitingFor []string  `json:"waitingFor,omitempty" doc:"Regions that keep global standings from becoming final, as far as this node can tell."`
	Without    []string  `json:"without,omitempty" doc:"Regions whose last scores the final global standings may lack."`
}

// Periods lists up to limit of the view's board's, from a number on, and returns the next number, or 0 at the end.
func (v *View) Periods(from int64, limit int) (list []Period, next int64, _ error) {
	r, def := v.region, v.Def
	catalog, err := r.node.Catalog.Boards()
	if err != nil || def.Periods == nil {
		return nil, 0, cmp.Or(err, board.NoPeriods(def))
	}
	c, now := board.CalendarOf(def), r.Now().UnixNano()
	stage := board.Stage(catalog.Ledger(def.Incarnation), v.Global)
	first := cmp.Or(stage.GetFirst(), c.First())
	if from < first && def.Periods.Every != stored.Every_EVERY_MANUAL && c.Deadline(c.First()-1) > def.Seasons.Began && stage.GetFinal() < c.First()-1 { // events may lie in a grace from before the board
		surveys, _ := r.advance(context.Background(), &wire.Advance{Boards: []*board.Definition{def}}) // without them the list begins later
		held := notable(def, slices.DeleteFunc(surveys[0], func(s *wire.Survey) bool { return s == nil }), v.Global)
		first = slices.Min(append(held, first))
	}
	first = max(first, from)
	last := min(c.Current(now), first+int64(limit)-1)
	list, err = r.describe(catalog, def, v.Global, first, last)
	for i := range list {
		if p := &list[i]; p.State == "closing" && v.Global {
			for _, a := range r.Regions.Monitor.Freshness(def) {
				if a.Stale && board.Waived(def, a.Region) < p.Number {
					p.WaitingFor = append(p.WaitingFor, a.Region)
				}
			}
		}
	}
	if last < c.Current(now) {
		next = last + 1
	}
	return list, next, err
}

func (r *Region) describe(catalog *board.Catalog, def *board.Definition, global bool, first, last int64) (list []Period, err error) {
	c, now, ledger := board.CalendarOf(def), r.Now().UnixNano(), catalog.Ledger(def.Incarnation)
	var archived map[board.TableID]*stored.Final
	if first <= min(last, ledger.GetEvicted()) {
		if archived, err = r.archivedFinals(def, first, min(last, ledger.GetEvicted())); err != nil {
			return nil, err
		}
	}
	for n := first; n <= last; n++ {
		t, span := board.Table{Def: def, Period: n, Global: global}, c.Span(n)
		p := Period{Number: n, ID: c.ID(n), State: "open", Archived: n <= ledger.GetEvicted()}
		if n <= board.Stage(ledger, global).GetFinal() {
			empty := &stored.Final{Start: span.Start, End: span.End, Checksum: board.NewChecksum(t, nil).Sum()}
			f := cmp.Or(catalog.Final(t.ID()), archived[finalID(t)], empty)
			p.State, p.Total, p.Checksum, p.Without = "final", new(int(f.Total)), hex.EncodeToString(f.Checksum), f.Without
			p.Stored = f != empty && n <= board.Stage(ledger, global).GetStored()
			span.Start, span.End = f.Start, f.End
		} else if span.End <= now {
			p.State = "closing"
		}
		if p.Start = time.Unix(0, span.Start).UTC(); span.End != board.Never {
			p.End = time.Unix(0, span.End).UTC()
		}
		if !c.Skipped(n) {
			list = append(list, p)
		}
	}
	return list, nil
}

// Close ends a period, and returns once its end has come. Its global standings will not wait for the regions named.
func (r *Region) Close(name, id string, without []string, keyName string) (Period, error) {
	catalog, err := r.BoardsToWrite()
	if err != nil {
		return Period{}, err
	}
	def, err := catalog.Find(name)
	if err != nil {
		return Period{}, err
	} else if def.Periods == nil {
		return Period{}, board.NoPeriods(def)
	}
	for _, region := range without {
		if def.Sharing == nil || !r.links.Follows(region) {
			return Period{}, problem.New(problem.InvalidRequest, "without: %.130q is not a peer that the board is shared with", region)
		}
	}
	// Not Resolve: sent twice, "current" would end two periods.
	period, err := board.CalendarOf(def).Parse(id, r.Now().UnixNano())
	if err != nil {
		return Period{}, err
	}
	results, err := r.Change(keyName, &wire.CatalogRequest{Request: &wire.CatalogRequest_Close{Close: &wire.Close{Name: name, Period: period, Without: without}}})
	if err != nil || results[0].Refusal != nil {
		return Period{}, cmp.Or(err, refusalOf(results))
	}
	def = results[0].Definition
	time.Sleep(min(time.Unix(0, board.CalendarOf(def).End(period)).Sub(r.Now()), time.Second))
	list, err := r.describe(catalog, def, false, period, period)
	if len(list) == 0 {
		return Period{}, cmp.Or(err, error(problem.New(problem.PeriodNotFound, "the clock skipped period %s", id)))
	}
	return list[0], nil
}

func refusalOf(results []*wire.CatalogResult) error {
	if len(results) == 0 {
		return nil
	}
	return results[0].Refusal.Err()
}

// Placing is where a member finished in one period.
type Placing struct {
	Period int64
	Entry  board.Entry
	Total  int
}

// History returns a member's places in up to limit final periods, from a number on.
func (v *View) History(member string, from int64, limit int, ranks board.Ranks) (list []Placing, _ error) {
	r, def := v.region, v.Def
	catalog, err := r.node.Catalog.Boards()
	if err != nil || def.Periods == nil {
		return nil, cmp.Or(err, board.NoPeriods(def))
	}
	var periods []int64
	if ledger := catalog.Ledger(def.Incarnation); ledger.GetArchived() > 0 && from <= ledger.Evicted {
		if _, err := r.archivedFinals(def, 0, 0); err != nil { // the database must have them all
			return nil, err
		}
		ctx, cancel := context.WithTimeout(context.Background(), historyTimeout)
		defer cancel()
		if periods, err = r.history.Periods(ctx, board.TableID{Board: def.Incarnation, Period: from, Global: v.Global}, member, ledger.Evicted); err != nil {
			return nil, err
		}
	}
	for f := range catalog.Finals(def.Incarnation) {
		if f.Global == v.Global && f.Period >= from && f.Total > 0 {
			periods = append(periods, f.Period)
		}
	}
	for _, period := range periods {
		past := *v
		past.Period, past.ended = period, true
		page, err := past.Members([]string{member}, ranks)
		if v.Join(past.Freshness); err != nil {
			return nil, err
		}
		if len(page.Entries) > 0 {
			if list = append(list, Placing{period, page.Entries[0], page.Total}); len(list) == limit {
				break
			}
		}
	}
	return list, nil
}
