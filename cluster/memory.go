package cluster

import (
	"context"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
)

const standbyCheckEvery = 100 * time.Millisecond

// watchStandbys keeps each slot from growing while a node that holds a copy of it is full. A standby
// must apply whatever the owner journals, so only the owner can keep it within its limit.
func (r *Region) watchStandbys(ctx context.Context) {
	actors.Every(ctx, standbyCheckEvery, func(time.Time) {
		peers := r.peers()
		for slot := range r.slots {
			var full string
			for _, p := range peers {
				if c := p.copyOf(slot); c.GetMemoryFull() && c.Role != wire.Role_ROLE_ABSENT {
					full = r.nameOf(p)
				}
			}
			r.node.SetStandbyFull(slot, full)
		}
	})
}

// RoomForBoards returns the refusal that creating some boards, and taking their first events, would meet.
func (r *Region) RoomForBoards(boards int, eventBytes int) *problem.Error {
	if int64(boards*board.NewBoardBytes+eventBytes) > r.node.Memory().Room() {
		return board.ErrNoRoom
	}
	return nil
}

// RoomForID returns the refusal that an event of a shard would get for its id, if this node can tell.
func (r *Region) RoomForID(shard int) *problem.Error { return r.node.RoomForID(shard) }
