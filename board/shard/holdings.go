package shard

import (
	"github.com/rungdb/rung/board"
)

// Holdings is all that a shard has of one member, besides the ids of their events.
type Holdings struct {
	// Profile is a JSON object, or empty.
	Profile string
	// Hide is nil unless one is in force.
	Hide     *board.Hide
	IsErased bool
	Entries  []HeldEntry
	Claims   []HeldClaim
	Tiers    []HeldTier
}

// HeldEntry is a member's entry in one table, without a rank.
type HeldEntry struct {
	Table board.TableID
	// Region is set for the copy of another region's entry.
	Region string
	Hidden bool
	Entry  board.Entry
}

// HeldClaim is a reward that a member has claimed.
type HeldClaim struct {
	Table board.TableID
	ID    string
	Time  int64
}

// HeldTier is a member's tier in a league, from a period on.
type HeldTier struct {
	Board board.Incarnation
	From  int64
	Tier  int
}

// Holdings looks a member up in the boards of their entity. It takes no longer for the boards that they are not on.
func (s *State) Holdings(entity, member string) Holdings {
	held := Holdings{
		Profile: s.Profiles.Get(entity, member), IsErased: s.Erasures.Of(board.Entity{Name: entity}, member) != nil,
	}
	if hide := s.Hides.get(board.EntityKey(entity, member)); isInForce(hide) {
		held.Hide = new(hide.Domain())
	}
	for _, t := range s.Boards.tablesOf(member) {
		if t.board.entity().Name != entity {
			continue
		}
		item, _ := t.get(member)
		isGlobal := t.key.kind == kindGlobal || t.key.kind == kindGlobalClaims
		id := board.TableID{Board: t.board.incarnation, Period: t.key.period, Global: isGlobal}
		switch {
		case t.key.holdsClaims():
			held.Claims = append(held.Claims, HeldClaim{Table: id, ID: string(item.Meta), Time: item.Score})
		case t.key.kind == kindTiers:
			entry := tierEntryOf(item)
			held.Tiers = append(held.Tiers, HeldTier{Board: id.Board, From: entry.from, Tier: entry.tier})
		default:
			held.Entries = append(held.Entries, HeldEntry{
				Table:  id,
				Region: t.key.origin,
				Hidden: t.isHidden(member),
				Entry:  EntryOf(t.board.order, item, member),
			})
		}
	}
	return held
}
