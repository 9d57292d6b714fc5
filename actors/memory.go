package actors

import (
	"sync/atomic"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

// Memory keeps the node's replicas, top snapshots and exports within its memory budget.
type Memory struct {
	cfg      *Config
	ids      *idBudget
	tops     *Tops
	teams    *Teams
	exports  *Exports
	accounts []*account // There is one for each slot.

	// Only tick uses the remaining fields.
	loggedFull bool
	// excessIDBytes is the memory of the event ids beyond their budget, which is counted as stored. A shard
	// may fill its share of that budget while others, which have borrowed the share, still wait for their
	// ids to be old enough to forget.
	excessIDBytes int64
}

// openAccount creates the account of the next slot.
func (m *Memory) openAccount() *account {
	a := &account{budget: m.cfg.Memory}
	m.accounts = append(m.accounts, a)
	return a
}

// Budget returns the node's memory budget.
func (m *Memory) Budget() *memory.Budget { return m.cfg.Memory }

// Full reports that the node has no room for more members.
func (m *Memory) Full() bool { return m.cfg.Memory.Full() }

// SetStandbyFull has a slot's owner refuse growth on behalf of a full node that must hold the same data.
// An empty name ends the refusals.
func (m *Memory) SetStandbyFull(slot int, node string) {
	var refusal *problem.Error
	if node != "" {
		refusal = problem.New(problem.MemoryFull,
			"node %s is at its memory limit, and stores nothing more; delete a board, or raise its --memory-limit",
			node)
	}
	m.accounts[slot].standbyFull.Store(refusal)
}

// tick frees what is over its limit, and logs when the node becomes full or has room again.
func (m *Memory) tick() {
	budget := m.cfg.Memory
	excess := m.ids.excess() * shard.IDBytes
	budget.AddStored(excess - m.excessIDBytes)
	m.excessIDBytes = excess

	m.exports.enforceMemoryLimit()
	if budget.Tops.OverCapacity() {
		m.tops.retireAll()
	}
	if budget.Tops.OverCapacity() {
		m.teams.retireAll()
	}
	// The gap between the two thresholds keeps the log quiet while a node hovers at its limit.
	switch {
	case !m.loggedFull && m.Full():
		m.loggedFull = true
		m.cfg.Logger.Error("the node is at its memory limit, and refuses new members",
			"limit", memory.Size(budget.Limit()))
	case m.loggedFull && budget.Room() > budget.StoredLimit()/50:
		m.loggedFull = false
		m.cfg.Logger.Info("the node takes new members again")
	}
}

// account is one slot's part of the node's memory budget, and the board.Room of the slot's batches. What a
// batch takes is reserved at once, so that slots which decide at the same time cannot all spend the same
// room. Except for setPinned, only the slot's actor calls its methods.
type account struct {
	budget *memory.Budget
	// stored is the size of the slot's state.
	stored atomic.Int64
	// pinned is the size of the former state that open views keep from being freed.
	pinned atomic.Int64
	// reserved is what the batch under way has taken.
	reserved int64
	// standbyFull is the refusal of all growth while another node that holds the slot has no room.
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

// followStored takes the state's size when that has changed without a batch. The reservations stay.
func (a *account) followStored(bytes int64) { a.budget.AddStored(bytes - a.stored.Swap(bytes)) }

// setStored replaces the reservations by the state's true size.
func (a *account) setStored(bytes int64) {
	a.budget.AddStored(bytes - a.stored.Swap(bytes) - a.reserved)
	a.reserved = 0
}

// cancelReservations gives back what a batch that was not applied has reserved.
func (a *account) cancelReservations() { a.setStored(a.stored.Load()) }

func (a *account) setPinned(bytes int64) { a.budget.Exports.Add(bytes - a.pinned.Swap(bytes)) }

// idBudget shares among the shards the number of event ids that the node can remember.
type idBudget struct {
	total int64
	share int64
	used  atomic.Int64
}

func newIDBudget(budget *memory.Budget, shards int) *idBudget {
	total := max(budget.IDBytes()/shard.IDBytes, int64(shards))
	return &idBudget{total: total, share: total / int64(shards)}
}

// limitFor returns the limit of a shard that holds some ids. That is its share of the budget, or more
// while other shards leave theirs unused.
func (b *idBudget) limitFor(held int64) int { return int(max(b.share, held+b.total-b.used.Load())) }

// excess returns by how many ids the shards together are over the budget.
func (b *idBudget) excess() int64 { return max(b.used.Load()-b.total, 0) }
