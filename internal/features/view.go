package features

import (
	"cmp"
	"slices"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/wire"
)

// choose picks the view's period.
func (v *View) choose(boards *board.Catalog, period string) (err error) {
	if v.Def.Periods == nil {
		if period != "" {
			return board.NoPeriods(v.Def)
		}
		return nil
	}
	regionClock := v.region.clock
	if doubt := regionClock.Confirmed(); doubt != nil && v.strong {
		return doubt
	} else if doubt != nil {
		v.Stale = true
	}
	c, now := board.CalendarOf(v.Def), regionClock.Now().UnixNano()
	v.Period, err = c.Resolve(period, now)
	if latest := regionClock.LatestArrival().UnixNano(); err != nil && period != "previous" && latest > now {
		v.Period, err = c.Resolve(period, latest) // a fast clock may have put writes into a period to come
	}
	v.Final = v.Period <= board.Stage(boards.Ledger(v.Def.Incarnation), v.Global).GetFinal()
	v.ended = v.Final || period != "" && c.End(v.Period) <= now
	return err
}

// viewOf reads a period that has been sealed. It is never stale.
func (r *Region) viewOf(t board.Table) (*View, error) {
	v, err := r.begin(Need{})
	if v.Table, v.ended = t, true; err == nil && v.Stale {
		err = unavailable("this node's copies are not confirmed as current")
	}
	return &v, err
}

// standing answers from the shards' indexes alone, unless the period has erased members or has
// left memory. It goes by how that stood both before and after.
func standing[T any](v *View, live func() (T, error), past func(standings) (T, error)) (result T, _ error) {
	if !v.ended {
		return live()
	}
	before := &wire.Answer{Evicted: v.evicted()} // erased slots only come, so finding none afterwards is enough
	for range 10 {
		var err error
		switch {
		case before.Evicted:
			s, err := v.archived()
			if err != nil {
				return result, err
			}
			return past(s)
		case len(before.ErasedSlots) == 0:
			result, err = live()
		default:
			result, err = past(haunted{v, before.ErasedSlots})
		}
		after, checkErr := v.remains()
		if err = cmp.Or(err, checkErr); err == nil && !after.Evicted && len(after.ErasedSlots) == len(before.ErasedSlots) {
			return result, nil
		}
		if export, ok := any(result).(*actors.Export); ok && export != nil {
			export.Close()
		}
		if before = after; err != nil {
			return result, err
		}
	}
	return result, unavailable("members are being erased too fast to read the period")
}

func (v *View) evicted() bool {
	c := v.region.node.Catalog.Current()
	return c != nil && v.Period <= c.Ledger(v.Def.Incarnation).GetEvicted()
}

func (v *View) remains() (*wire.Answer, error) {
	if v.evicted() {
		return &wire.Answer{Evicted: true}, nil
	}
	a, err := v.collect(&wire.Query{Remains: true})
	board.ErasedSlots(a.GetErasedSlots()).Sort()
	return a, err
}

// Members returns the entries of those who are ranked, with the given kind of rank.
func (v *View) Members(members []string, ranks board.Ranks) (board.Page, error) {
	return standing(v, func() (board.Page, error) { return v.members(members, ranks) },
		func(s standings) (board.Page, error) { return s.members(members, ranks) })
}

// Top returns a page by its offset.
func (v *View) Top(offset, limit int, ranks board.Ranks) (board.Excerpt, error) {
	return standing(v, func() (board.Excerpt, error) { return v.top(offset, limit, ranks) }, func(s standings) (board.Excerpt, error) {
		page, err := s.page(offset, limit)
		return page.Excerpt(v.Def, ranks), err
	})
}

// After returns the page that follows an entry. On a board with periods, that must have its ordinal rank.
func (v *View) After(last board.Entry, limit int, ranks board.Ranks) (board.Page, error) {
	return standing(v, func() (board.Page, error) { return v.after(last.Key(v.Def), limit, ranks) },
		func(s standings) (board.Page, error) { return s.page(last.Ranks[board.Ordinal], limit) })
}

// Around returns the page around a member; it is empty if they are not ranked.
func (v *View) Around(member string, limit int, ranks board.Ranks) (board.Page, error) {
	return standing(v, func() (board.Page, error) { return v.around(member, limit, ranks) }, func(s standings) (board.Page, error) {
		found, err := s.members([]string{member}, board.Ordinal)
		if err != nil || len(found.Entries) == 0 {
			return found, err
		}
		return s.page(board.AroundOffset(found.Entries[0].Ranks[board.Ordinal], limit, found.Total), limit)
	})
}

// Count returns the number of scores from least to most, and of all.
func (v *View) Count(least, most int64) (count, total int, _ error) {
	both, err := standing(v, func() ([2]int, error) { return v.count(least, most) },
		func(s standings) ([2]int, error) { return countIn(s, v.Def, least, most) })
	return both[0], both[1], err
}

// Export begins an export of the board. Final standings come with their tokens.
func (v *View) Export() (*actors.Export, error) {
	e, err := standing(v, v.export, standings.export)
	if err != nil || !v.Final {
		return e, err
	}
	sum, entries := board.NewChecksum(v.Table, v.region.tokenKey(v.Table)), e.Entries
	e.Entries = func(yield func(board.Entry) bool) {
		for entry := range entries {
			if entry.Token == 0 {
				entry.Token = sum.Token(entry.Member)
			}
			if !yield(entry) {
				return
			}
		}
	}
	return e, nil
}

// tokenKey prefers the key on record, as a global board's can change when a region joins.
func (r *Region) tokenKey(t board.Table) []byte {
	if c := r.node.Catalog.Current(); c != nil && c.Final(t.ID()) != nil {
		return c.Final(t.ID()).Key
	}
	return t.TokenKey()
}

// blankErased takes out the names that the database has yet to lose.
func (v *View) blankErased(entries []board.Entry) error {
	members := make([]string, len(entries))
	for i, e := range entries {
		members[i] = e.Member
	}
	erased, err := v.Erased(members)
	for i := range entries {
		if e := &entries[i]; slices.Contains(erased, e.Member) {
			e.Member, e.Meta = "", ""
		}
	}
	return err
}

// Erased reports which of some members have been erased from the view's board.
func (v *View) Erased(members []string) ([]string, error) {
	anyBoard := *v // a backup reads on after its board's deletion
	anyBoard.Table = board.Table{Def: board.EntityOf(v.Def).Blank()}
	a, err := anyBoard.collect(&wire.Query{Erased: members})
	v.Freshness = anyBoard.Freshness
	return a.GetErased(), err
}

// Census reads a counter, and looks for a user in it unless that is empty.
func (v *View) Census(user string) (count uint64, visited bool, _ error) {
	q := &wire.Query{CountedAt: v.region.Now().UnixNano()}
	if user != "" {
		for shard, visits := range board.Deal(v.Def, []string{user}, v.region.Shards()) {
			q.VisitorShard, q.Visitor = uint32(shard), visits[0]
		}
	}
	a, err := v.collect(q)
	count, visited = board.Count(v.Def, a.GetCensuses())
	return count, visited, err
}
