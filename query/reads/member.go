package reads

import (
	"context"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query/parts"
)

// MemberView is one read of a member across boards, for one goroutine.
type MemberView struct {
	shard.Holdings
	// Freshness is complete once all questions have been answered.
	Freshness
	// Boards has the definitions that the holdings refer to, except those of deleted boards.
	Boards *catalog.Catalog

	member string
	// base has freshened the shards, and has no table.
	base View
}

// OpenMember begins a read of all that the region's memory has of a member.
func (r *Reader) OpenMember(ctx context.Context, entity, member string, strong bool) (*MemberView, error) {
	base, err := r.begin(ctx, Need{Strong: strong, Members: []string{member}})
	if err != nil {
		return nil, err
	}
	answers, err := askHolders(ctx, &base, func(holder parts.Holder) (shard.Holdings, error) {
		return holder.Holdings(ctx, entity, member)
	})
	if err != nil {
		return nil, err
	}
	m := &MemberView{Freshness: base.Freshness, member: member, base: base}
	for _, held := range answers {
		if held.Profile != "" || held.Hide != nil || held.IsErased ||
			len(held.Entries)+len(held.Claims)+len(held.Tiers) > 0 {
			m.Holdings = held
		}
	}
	m.Boards, err = r.cfg.LocalCatalog.Boards()
	return m, err
}

// Place is where a member stands in one table.
type Place struct {
	Table board.Table
	Entry board.Entry
	Total int
}

// PlacesQuery asks for a member's places on up to Limit boards, whose names have a prefix and follow another name.
type PlacesQuery struct {
	Prefix, After string
	Limit         int
	Global        bool
	Ranks         board.Ranks
	// Allows picks the boards by their names.
	Allows func(name string) bool
}

// CurrentPlaces ranks the member in the current period of each board, in the order of the boards' names.
func (m *MemberView) CurrentPlaces(ctx context.Context, q PlacesQuery) (places []Place, _ error) {
	for _, view := range m.currentViews(q) {
		page, err := view.Members(ctx, []string{m.member}, q.Ranks)
		if err == nil {
			err = view.addBands(ctx, page)
		}
		m.Join(view.Freshness)
		if err != nil && problem.From(err).Code != problem.BoardNotFound {
			return nil, err
		}
		if err == nil && len(page.Entries) > 0 {
			places = append(places, Place{Table: view.Table, Entry: page.Entries[0], Total: page.Total})
		}
		if len(places) == q.Limit {
			break
		}
	}
	return places, nil
}

// currentViews lists, by name, the boards in whose current period the member has a visible entry.
func (m *MemberView) currentViews(q PlacesQuery) (views []*View) {
	for _, held := range m.Entries {
		def := m.Boards.ByIncarnation(held.Table.Board)
		if def == nil || def.DeletedAt != 0 || held.Hidden || held.Region != "" || held.Table.Global != q.Global ||
			def.Name <= q.After || !strings.HasPrefix(def.Name, q.Prefix) || !q.Allows(def.Name) {
			continue
		}
		view := m.base
		view.Def = def
		view.Global = q.Global
		view.strong = false // OpenMember has confirmed the copies.
		if view.choosePeriod(m.Boards, "") == nil && view.Period == held.Table.Period {
			views = append(views, &view)
		}
	}
	slices.SortFunc(views, func(a, b *View) int { return strings.Compare(a.Def.Name, b.Def.Name) })
	return views
}
