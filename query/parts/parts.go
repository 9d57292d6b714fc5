// Package parts answers for some of a region's shards, on this node or on another.
//
// Local answers from this node's copies. Remote puts the same questions to another node, whose Server passes them
// to its own Local. An answer covers all the shards that were named, as of one moment, or is an error.
package parts

import (
	"context"
	"slices"
	"strings"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/query"
)

// Holder answers the questions about some shards that query.Part does not. Local and Remote implement it.
type Holder interface {
	// Export begins an export whose entries have no ranks. It outlasts ctx.
	Export(ctx context.Context, table board.Table, background bool) (*query.Export, error)
	// SealedState says what a sealed table has besides its indexes.
	SealedState(ctx context.Context, table board.Table) (SealedState, error)
	// Census counts the shards' part of a counter at a time, and looks for a user unless that is empty.
	Census(ctx context.Context, def *board.Definition, now int64, user string) (counter.Census, error)
	// Hidden returns up to limit of an entity's hidden members in order, starting after the given one.
	Hidden(ctx context.Context, entity, after string, limit int) ([]board.Hide, error)
	// Erased reports which of some members have been erased from an entity's boards.
	Erased(ctx context.Context, entity board.Entity, members []string) ([]string, error)
	// Profiles returns the profiles that some members of an entity have, by member.
	Profiles(ctx context.Context, entity string, members []string) (map[string]string, error)
	// Holdings returns what the shards have of a member, which is nothing unless the member's is among them.
	Holdings(ctx context.Context, entity, member string) (shard.Holdings, error)
	// TeamTotals adds up the shards' part of each team of a segment.
	TeamTotals(ctx context.Context, table board.Table, segment int) ([]board.TeamTotal, error)
}

// SealedState is what some shards have of a sealed table besides its indexes.
type SealedState struct {
	// ErasedSlots are in no order.
	ErasedSlots []board.Entry
	// Evicted says that one of the shards has dropped the period from memory.
	Evicted bool
}

// FirstHidden sorts hidden members by id and keeps up to limit.
func FirstHidden(hidden []board.Hide, limit int) []board.Hide {
	slices.SortFunc(hidden, func(a, b board.Hide) int { return strings.Compare(a.Member, b.Member) })
	return hidden[:min(limit, len(hidden))]
}
