// Package memory divides a node's memory limit among its uses.
//
// Stored scores get what the fixed shares leave. Every other use has a pool with a share of its own, so
// no kind of request can crowd out another. A pool may also borrow room that the scores do not need yet;
// whoever borrows for long gives it back when OverCapacity says so.
package memory

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/rungdb/rung/internal/problem"
)

// Sizes in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

const (
	// programBytes is the code and the runtime.
	programBytes = 48 * MiB
	// firstTakeBytes is granted to a pool that is empty, so that a small limit bars no kind of work.
	firstTakeBytes = 16 * MiB
	// userBytes is one user's allowance under a rate limit.
	userBytes = 200
	// waitingEventBytes is one event on its way to the journal.
	waitingEventBytes = 600
)

// Budget is safe for concurrent use.
type Budget struct {
	// Connections holds the buffers of open connections.
	Connections *Pool
	// Requests holds request bodies, and the events that they become.
	Requests *Pool
	// Answers holds large answers, streams and watches of callers with a key, and Public those of callers without.
	Answers, Public *Pool
	// Exports holds what has changed under exports and checkpoints, as they keep the old version.
	Exports *Pool
	// Tops holds the aggregators' snapshots.
	Tops *Pool
	// Background holds searches of the journal, backups and verification.
	Background *Pool

	limit, storedLimit, idBytes, rateBytes int64
	stored                                 atomic.Int64
	pools                                  []*Pool
}

// NewBudget divides a limit. idBytes is the memory for event ids, or 0 for the usual share.
func NewBudget(limit, idBytes int64) (*Budget, error) {
	if idBytes > limit/2 {
		return nil, fmt.Errorf("--id-memory is %s, and may be half of --memory-limit, which is %s", Size(idBytes), Size(limit))
	}
	b := &Budget{limit: limit, idBytes: idBytes, rateBytes: min(limit/128, 250_000*userBytes)}
	if idBytes == 0 {
		b.idBytes = min(limit/8, GiB)
	}
	b.storedLimit = limit - min(programBytes, limit/4) - b.GarbageBytes() - b.HideBytes() - b.idBytes - b.rateBytes
	pool := func(name string, share int64) *Pool {
		p := &Pool{budget: b, name: name, share: max(share, MiB)}
		b.pools, b.storedLimit = append(b.pools, p), b.storedLimit-share
		return p
	}
	b.Connections = pool("connections", min(limit/64, 256*MiB))
	b.Requests = pool("requests", min(limit/16, 512*MiB))
	b.Answers = pool("answers", min(limit/64, 128*MiB))
	b.Public = pool("public", min(limit/64, 128*MiB))
	b.Exports = pool("exports", limit/32)
	b.Tops = pool("tops", min(limit/128, 128*MiB))
	b.Background = pool("background", limit/32)
	return b, nil
}

// Size writes bytes for people.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Limit is the whole.
func (b *Budget) Limit() int64 { return b.limit }

// HeapLimit is the part of the limit that Go's runtime should keep to.
func (b *Budget) HeapLimit() int64 { return b.limit - min(programBytes, b.limit/4) }

// GarbageBytes is the room that the collector has when all else is in use.
func (b *Budget) GarbageBytes() int64 { return b.limit / 16 }

// HideBytes is how far hides may go past StoredLimit, so that a full node can still hide a cheat.
func (b *Budget) HideBytes() int64 { return min(b.limit/256, 64*MiB) }

// IDBytes is the memory for event ids.
func (b *Budget) IDBytes() int64 { return b.idBytes }

// RateLimitedUsers is how many users' allowances may be remembered.
func (b *Budget) RateLimitedUsers() int { return int(max(b.rateBytes/userBytes, 1000)) }

// WaitingEvents is how many events may wait for the journal.
func (b *Budget) WaitingEvents() int {
	return int(min(max(b.Requests.share/waitingEventBytes, 20_000), 250_000))
}

// StoredLimit is the memory for boards and all that the shards keep, but for event ids.
func (b *Budget) StoredLimit() int64 { return max(b.storedLimit, 0) }

// Stored is how much of that is in use.
func (b *Budget) Stored() int64 { return b.stored.Load() }

// AddStored counts a change in that.
func (b *Budget) AddStored(bytes int64) { b.stored.Add(bytes) }

// Room is how much more may be stored. What the pools have borrowed does not count against it.
func (b *Budget) Room() int64 { return b.StoredLimit() - b.stored.Load() }

// Pools lists all of them.
func (b *Budget) Pools() []*Pool { return b.pools }

// Pool is the memory of one kind of work.
type Pool struct {
	budget *Budget
	name   string
	share  int64
	used   atomic.Int64
}

// Name is fit for a metric's label.
func (p *Pool) Name() string { return p.name }

// Used is what has been taken and not returned.
func (p *Pool) Used() int64 { return p.used.Load() }

// capacity leaves a quarter of what could be borrowed to the other pools.
func (p *Pool) capacity() int64 {
	spare := p.budget.Room()
	for _, other := range p.budget.pools {
		if other != p {
			spare -= max(other.used.Load()-other.share, 0)
		}
	}
	return p.share + max(spare, 0)*3/4
}

// Available is the most that Take would grant now.
func (p *Pool) Available() int64 {
	used := p.used.Load()
	if used == 0 {
		return max(p.capacity(), firstTakeBytes)
	}
	return p.capacity() - used
}

// Take reports whether there was room. What it took must be returned.
func (p *Pool) Take(bytes int64) bool {
	used := p.used.Add(bytes)
	if used <= p.share || used == bytes && bytes <= firstTakeBytes || used <= p.capacity() {
		return true
	}
	p.used.Add(-bytes)
	return false
}

// Add counts memory that is in use whether or not there is room.
func (p *Pool) Add(bytes int64) { p.used.Add(bytes) }

// Return undoes Take or Add.
func (p *Pool) Return(bytes int64) { p.used.Add(-bytes) }

// OverCapacity reports that the pool holds more than it could take now.
func (p *Pool) OverCapacity() bool {
	used := p.used.Load()
	return used > p.share && used > p.capacity()
}

// Refusal is the answer to whoever could not take some bytes.
func (p *Pool) Refusal(bytes int64) *problem.Error {
	if capacity := p.capacity(); bytes > max(capacity, firstTakeBytes) {
		return problem.New(problem.MemoryFull, "this needs %s of memory, and the node has %s for %s; "+
			"ask for less at a time, or raise --memory-limit", Size(bytes), Size(capacity), p.name)
	}
	return problem.New(problem.Busy, "this needs %s of memory, and %s of the node's %s for %s are in use",
		Size(bytes), Size(p.Used()), Size(p.capacity()), p.name)
}

// Reservation is an amount of a pool that one holder grows and shrinks. The zero value holds nothing.
// It is not safe for concurrent use.
type Reservation struct {
	pool  *Pool
	bytes int64
}

// Resize makes the reservation one of some bytes in a pool. If there is no room, it ends up empty.
func (r *Reservation) Resize(pool *Pool, bytes int64) error {
	if pool == r.pool && bytes <= r.bytes {
		pool.Return(r.bytes - bytes)
		r.bytes = bytes
		return nil
	}
	r.Release()
	if !pool.Take(bytes) {
		return pool.Refusal(bytes)
	}
	r.pool, r.bytes = pool, bytes
	return nil
}

// Force is Resize for memory that is in use whether or not there is room.
func (r *Reservation) Force(pool *Pool, bytes int64) {
	r.Release()
	pool.Add(bytes)
	r.pool, r.bytes = pool, bytes
}

// Release is safe to repeat.
func (r *Reservation) Release() {
	if r.pool != nil {
		r.pool.Return(r.bytes)
		*r = Reservation{}
	}
}
