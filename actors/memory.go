package actors

import (
	"sync/atomic"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

// fullMargin is the room below which a node reports that it is full. It takes what still fits.
const fullMargin = 4 * memory.KiB

// account is one slot's part of the node's memory budget. It is the board.Room of the slot's batches:
// what they take is reserved at once, so that slots which decide at the same time cannot all spend
// the same room. Only the slot's actor calls its methods.
type account struct {
	budget *memory.Budget
	// stored is the size of the slot's state, and pinned what views keep of its past.
	stored   atomic.Int64
	pinned   atomic.Int64
	reserved int64
	// standbyFull is set while another node that has a copy of the slot has no room.
	standbyFull atomic.Pointer[problem.Error]
}

// Take implements board.Room.
func (a *account) Take(bytes int) *problem.Error {
	if refusal := a.standbyFull.Load(); refusal != nil {
		return refusal
	}
	return a.reserve(int64(bytes), a.budget.Room())
}

// TakeForHide implements board.Room.
func (a *account) TakeForHide(bytes int) *problem.Error {
	return a.reserve(int64(bytes), max(a.budget.Room()+a.budget.HideBytes(), 0))
}

func (a *account) reserve(bytes, room int64) *problem.Error {
	if bytes > room {
		return board.ErrNoRoom
	}
	a.budget.AddStored(bytes)
	a.reserved += bytes
	return nil
}

// settle replaces the reservations by the state's true size.
func (a *account) settle(stored int64) {
	a.budget.AddStored(stored - a.stored.Swap(stored) - a.reserved)
	a.reserved = 0
}

// cancel gives back what a batch that was not applied has reserved.
func (a *account) cancel() { a.settle(a.stored.Load()) }

// setPinned may be called outside the actor.
func (a *account) setPinned(bytes int64) { a.budget.Exports.Add(bytes - a.pinned.Swap(bytes)) }

// Memory is the node's budget.
func (n *Node) Memory() *memory.Budget { return n.cfg.Memory }

// MemoryFull reports that the node has no room for more members.
func (n *Node) MemoryFull() bool { return n.cfg.Memory.Room() < fullMargin }

// SetStandbyFull has a slot's owner refuse growth on behalf of a node that must hold the same data.
// An empty name ends that.
func (n *Node) SetStandbyFull(slot int, node string) {
	var refusal *problem.Error
	if node != "" {
		refusal = problem.New(problem.MemoryFull,
			"node %s is at its memory limit, and stores nothing more; delete a board, or raise its --memory-limit", node)
	}
	n.keepers[slot].account.standbyFull.Store(refusal)
}

// RoomForID returns the refusal that an event with a new id would get from this node's copy of a shard.
func (n *Node) RoomForID(shard int) (refusal *problem.Error) {
	idLimit := n.shards[shard].idLimit()
	// A node without a copy cannot tell.
	_ = n.Inspect(shard, func(s *board.State) { refusal = s.RoomForID(n.cfg.Clock.Settled(), idLimit) })
	return refusal
}

// oldestIDAge is how long ids are remembered on the shard where that is least. That is the age of
// the oldest id on a shard that forgets ids to make room, and their whole lifetime on any other.
func (n *Node) oldestIDAge() time.Duration {
	least := board.IDLifetime
	for i, s := range n.shards {
		_ = n.Inspect(i, func(state *board.State) { // A shard that is not loaded has no ids.
			if state.IDs() > 0 && state.IDs() >= s.idLimit()*99/100 {
				least = min(least, n.cfg.Clock.Settled().Sub(state.OldestID()))
			}
		})
	}
	return max(least, 0)
}

func (n *Node) boardBytes(incarnation board.Incarnation) (bytes int) {
	for i := range n.shards {
		// A shard that is not loaded takes no memory here.
		_ = n.Inspect(i, func(s *board.State) { bytes += s.BoardBytes(incarnation) })
	}
	return bytes
}

// memoryWatch does a node's periodic work on its memory.
type memoryWatch struct {
	node    *Node
	wasFull bool
	// excessIDBytes is counted as stored. Shards that are below their share of the ids may take it
	// while others, which have borrowed it, wait for their ids to be old enough to forget.
	excessIDBytes int64
}

func (w *memoryWatch) tick() {
	n, budget := w.node, w.node.cfg.Memory
	excess := max(n.ids.Load()-n.idBudget, 0) * board.IDBytes
	budget.AddStored(excess - w.excessIDBytes)
	w.excessIDBytes = excess

	n.exports.shed()
	if budget.Tops.OverCapacity() {
		n.tops.retireAll()
	}
	// The gap between the two thresholds keeps the log quiet while a node hovers at its limit.
	switch {
	case !w.wasFull && n.MemoryFull():
		w.wasFull = true
		n.logger.Error("the node is at its memory limit, and refuses new members", "limit", memory.Size(budget.Limit()))
	case w.wasFull && budget.Room() > budget.StoredLimit()/50:
		w.wasFull = false
		n.logger.Info("the node takes new members again")
	}
}
