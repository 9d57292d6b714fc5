package memory

import (
	"sync/atomic"

	"github.com/rungdb/rung/internal/problem"
)

// Pool is the memory of one kind of work. It is safe for concurrent use.
type Pool struct {
	budget *Budget
	name   string
	share  int64
	used   atomic.Int64
}

// Name returns a word that can be a metric's label.
func (p *Pool) Name() string { return p.name }

// Used is what has been taken and not returned.
func (p *Pool) Used() int64 { return p.used.Load() }

// capacity is the pool's share plus what it may borrow now. A quarter of the spare room is left for the other
// pools to borrow.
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

// Take takes some bytes if there is room, and reports whether it did. The caller must Return them.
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

// Refusal returns the error for a Take that failed. Its code is Busy if the bytes would fit once other work has
// ended, and MemoryFull if they would not.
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

// Resize makes the reservation hold some bytes of a pool, in place of what it held. If there is no room, it
// returns the pool's Refusal and holds nothing.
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
	*r = Reservation{pool: pool, bytes: bytes}
	return nil
}

// Force is Resize for memory that is in use whether or not there is room.
func (r *Reservation) Force(pool *Pool, bytes int64) {
	r.Release()
	pool.Add(bytes)
	*r = Reservation{pool: pool, bytes: bytes}
}

// Release returns what the reservation holds. It is safe to repeat.
func (r *Reservation) Release() {
	if r.pool != nil {
		r.pool.Return(r.bytes)
		*r = Reservation{}
	}
}
