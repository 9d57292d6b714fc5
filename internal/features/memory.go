package features

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
)

// RoomForBoards returns the refusal that creating some boards, and taking their first events, would meet.
func (r *Region) RoomForBoards(boards int, eventBytes int) *problem.Error {
	if int64(boards*board.NewBoardBytes+eventBytes) > r.node.Memory.Budget().Room() {
		return board.ErrNoRoom
	}
	return nil
}

// RoomForID returns the refusal that an event of a shard would get for its id, if this node can tell.
func (r *Region) RoomForID(shard int) *problem.Error { return r.node.Shards.RoomForID(shard) }
