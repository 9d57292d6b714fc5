package parts

import (
	"context"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/counter"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/query"
)

// States are this node's copies of shards. Each method takes shards in ascending order, and fails unless the node
// has them all. Those that name a board fail with shard.ErrReplaced if its definition is out of date.
type States interface {
	// Read calls read with a table's indexes held still.
	Read(table board.Table, shards []int, read func(*query.Shards)) error
	// HoldBoard calls use with the states held still. They are listed by shard, with nil for the others.
	HoldBoard(def *board.Definition, shards []int, use func([]*shard.State)) error
	// Hold is HoldBoard for what all boards share.
	Hold(shards []int, use func([]*shard.State)) error
}

// Exporter begins exports of this node's copies, on the same terms as States.
type Exporter interface {
	Export(table board.Table, shards []int, background bool) (*query.Export, error)
}

// Teams keeps the totals of teams in this node's copies, on the same terms as States.
type Teams interface {
	Read(ctx context.Context, table board.Table, segment int, shards []int, read func(*query.TeamRanking)) error
}

// Local is the Holder of some shards on this node.
type Local struct {
	States  States
	Exports Exporter
	Teams   Teams
	Shards  []int
}

// Export implements Holder.
func (l Local) Export(_ context.Context, table board.Table, background bool) (*query.Export, error) {
	return l.Exports.Export(table, l.Shards, background)
}

// SealedState implements Holder.
func (l Local) SealedState(_ context.Context, table board.Table) (SealedState, error) {
	var sealed SealedState
	err := l.States.HoldBoard(table.Def, l.Shards, func(states []*shard.State) {
		for _, number := range l.Shards {
			sealed.ErasedSlots = append(sealed.ErasedSlots, states[number].Boards.ErasedSlots(table)...)
			sealed.Evicted = sealed.Evicted || states[number].Boards.Evicted(table)
		}
	})
	return sealed, err
}

// Census implements Holder.
func (l Local) Census(_ context.Context, def *board.Definition, now int64, user string) (counter.Census, error) {
	var census counter.Census
	err := l.States.HoldBoard(def, l.Shards, func(states []*shard.State) {
		wanted := make([]board.Visits, len(states))
		if user != "" {
			for number, runs := range counter.Deal(def, []string{user}, len(states)) {
				if runs != nil {
					wanted[number] = *runs[0]
				}
			}
		}
		for _, number := range l.Shards {
			states[number].Boards.CountUsers(def, now, wanted[number], &census)
		}
	})
	return census, err
}

// Hidden implements Holder.
func (l Local) Hidden(_ context.Context, entity, after string, limit int) ([]board.Hide, error) {
	var hidden []board.Hide
	err := l.States.Hold(l.Shards, func(states []*shard.State) {
		for _, number := range l.Shards {
			end := len(hidden) + limit
			for hide := range states[number].Hides.InForce(entity, after) {
				hidden = append(hidden, hide)
				if len(hidden) == end {
					break
				}
			}
		}
	})
	return FirstHidden(hidden, limit), err
}

// Erased implements Holder.
func (l Local) Erased(_ context.Context, entity board.Entity, members []string) ([]string, error) {
	var erased []string
	err := l.States.Hold(l.Shards, func(states []*shard.State) {
		for _, member := range members {
			state := states[board.ShardOf(member, len(states))]
			if state != nil && state.Erasures.Of(entity, member) != nil {
				erased = append(erased, member)
			}
		}
	})
	return erased, err
}

// Profiles implements Holder.
func (l Local) Profiles(_ context.Context, entity string, members []string) (map[string]string, error) {
	profiles := map[string]string{}
	err := l.States.Hold(l.Shards, func(states []*shard.State) {
		for _, member := range members {
			state := states[board.ShardOf(member, len(states))]
			if state == nil {
				continue
			}
			if profile := state.Profiles.Get(entity, member); profile != "" {
				profiles[member] = profile
			}
		}
	})
	return profiles, err
}

// Holdings implements Holder.
func (l Local) Holdings(_ context.Context, entity, member string) (held shard.Holdings, _ error) {
	err := l.States.Hold(l.Shards, func(states []*shard.State) {
		if state := states[board.ShardOf(member, len(states))]; state != nil {
			held = state.Holdings(entity, member)
		}
	})
	return held, err
}

// TeamTotals implements Holder.
func (l Local) TeamTotals(ctx context.Context, table board.Table, segment int) (totals []board.TeamTotal, _ error) {
	err := l.Teams.Read(ctx, table, segment, l.Shards, func(teams *query.TeamRanking) { totals = teams.Totals() })
	return totals, err
}
