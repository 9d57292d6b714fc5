package features

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// historyTimeout bounds a reader's wait for one answer of the history database.
	historyTimeout = 10 * time.Second
	archivedPage   = 10_000
)

// standings are a sealed period's, where the shards' indexes do not have all of them.
type standings interface {
	// page gives both kinds of rank.
	page(offset, limit int) (board.Page, error)
	members(members []string, ranks board.Ranks) (board.Page, error)
	export() (*actors.Export, error)
}

func countIn(s standings, def *board.Definition, least, most int64) (_ [2]int, err error) {
	all, err := s.page(0, 1)
	first := func(is func(score int64) bool) int {
		return sort.Search(all.Total, func(offset int) bool {
			var page board.Page
			if err == nil {
				page, err = s.page(offset, 1)
			}
			return len(page.Entries) == 0 || is(page.Entries[0].Score)
		})
	}
	var count int
	if def.Ascending {
		count = first(func(s int64) bool { return s > most }) - first(func(s int64) bool { return s >= least })
	} else {
		count = first(func(s int64) bool { return s < least }) - first(func(s int64) bool { return s <= most })
	}
	return [2]int{max(count, 0), all.Total}, err
}

// haunted is a period in memory that has erased members.
type haunted struct {
	view        *View
	erasedSlots board.ErasedSlots
}

func (h haunted) page(offset, limit int) (board.Page, error) {
	living, err := h.view.top(offset-h.erasedSlots.Among(offset), limit, board.Competition)
	page := board.Page{Total: living.Total + len(h.erasedSlots)}
	for e := range h.erasedSlots.Weave(h.view.Def, offset, slices.Values(living.Entries)) {
		if page.Entries = append(page.Entries, e); len(page.Entries) == limit {
			break
		}
	}
	return page, err
}

func (h haunted) members(members []string, ranks board.Ranks) (board.Page, error) {
	page, err := h.view.members(members, ranks)
	for i := range page.Entries {
		h.erasedSlots.Lift(h.view.Def, &page.Entries[i])
	}
	page.Total += len(h.erasedSlots)
	return page, err
}

func (h haunted) export() (*actors.Export, error) {
	e, err := h.view.export()
	if err == nil {
		e.Total, e.Entries = e.Total+len(h.erasedSlots), h.erasedSlots.Weave(h.view.Def, 0, e.Entries)
	}
	return e, err
}

// archived is a period in the history database.
type archived struct {
	view  View // a copy, as an export outlives the request
	total int
}

var errNoHistory = unavailable("the period is only in the history database, and this node has no --history-db")

func (v *View) archived() (*archived, error) {
	finals, err := v.region.archivedFinals(v.Def, v.Period, v.Period)
	return &archived{*v, int(finals[finalID(v.Table)].GetTotal())}, err
}

func finalID(t board.Table) board.TableID {
	return board.TableID{Board: t.Def.Incarnation, Period: t.Period, Global: t.Global}
}

// archivedFinals returns the records of some periods. One that has none was empty, unless the
// database lacks records that it was given.
func (r *Region) archivedFinals(def *board.Definition, first, last int64) (map[board.TableID]*stored.Final, error) {
	if r.history == nil {
		return nil, errNoHistory
	}
	catalog, err := r.node.Catalog.Boards()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), historyTimeout)
	defer cancel()
	finals, err := r.history.Finals(ctx, def.Incarnation, first, last)
	byID := map[board.TableID]*stored.Final{}
	for _, f := range finals {
		byID[board.IDOf(f)] = f
	}
	scopes := int64(1)
	if def.Sharing != nil {
		scopes = 2
	}
	if l := catalog.Ledger(def.Incarnation); err == nil && int64(len(finals)) < scopes*(last-first+1) {
		var held uint64
		if held, err = r.history.CountFinals(ctx, def.Incarnation, l.GetEvicted()); err == nil && held < l.GetArchived() {
			err = problem.New(problem.Damaged, "the history database has %d of the %d standings of board %q that it was given; "+
				"restore it, or give the --history-db that has them", held, l.GetArchived(), def.Name)
		}
	}
	return byID, err
}

func (a *archived) page(offset, limit int) (board.Page, error) {
	page := board.Page{Total: a.total}
	if limit = min(limit, a.total-offset); limit <= 0 {
		return page, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), historyTimeout)
	defer cancel()
	var err error
	if page.Entries, err = a.view.region.history.Page(ctx, a.view.ID(), offset, limit); err != nil {
		return page, err
	} else if len(page.Entries) != limit {
		return page, problem.New(problem.Damaged, "the history database lacks some of ranks %d to %d of the period", offset+1, offset+limit)
	}
	return page, a.view.blankErased(page.Entries)
}

func (a *archived) members(members []string, _ board.Ranks) (board.Page, error) {
	ctx, cancel := context.WithTimeout(context.Background(), historyTimeout)
	defer cancel()
	entries, err := a.view.region.history.Members(ctx, a.view.ID(), members)
	if err == nil {
		err = a.view.blankErased(entries)
	}
	return board.Page{Entries: slices.DeleteFunc(entries, func(e board.Entry) bool { return e.Member == "" }), Total: a.total}, err
}

func (a *archived) export() (*actors.Export, error) {
	e := &actors.Export{Total: a.total}
	e.Entries = func(yield func(board.Entry) bool) {
		for offset := 0; offset < a.total; offset += archivedPage {
			var page board.Page
			if page, e.Err = a.page(offset, archivedPage); e.Err != nil {
				return
			}
			for _, entry := range page.Entries {
				if !yield(entry) {
					return
				}
			}
		}
	}
	return e, nil
}
