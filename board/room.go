package board

import "github.com/rungdb/rung/internal/problem"

// NewBoardBytes is the most memory that a board with the default rules and one member takes.
const NewBoardBytes = 1556

// ErrNoRoom refuses what would take a node past its memory limit.
var ErrNoRoom = problem.New(problem.MemoryFull,
	"the node is at its memory limit, and stores nothing more; delete a board, or raise --memory-limit")

// Room hands out memory for what a batch is expected to add. Its methods return nil if there is room.
type Room interface {
	Take(bytes int) *problem.Error
	// TakeForHide may go a little past the limit, so that a full node can still hide a cheat.
	TakeForHide(bytes int) *problem.Error
}

// Unlimited is a Room that refuses nothing.
type Unlimited struct{}

// Take implements Room.
func (Unlimited) Take(int) *problem.Error { return nil }

// TakeForHide implements Room.
func (Unlimited) TakeForHide(int) *problem.Error { return nil }
