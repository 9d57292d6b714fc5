// Package memory divides a node's memory limit among its uses.
//
// Each kind of work has a pool with a fixed share, so no kind of request can crowd out another. Stored scores get
// what the shares leave. A pool may also borrow room that the scores do not need yet. Whoever holds memory for a
// long time must watch OverCapacity, and give the memory back when it is true.
package memory

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// Sizes in bytes.
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

const (
	// programBytes is set aside for the program's code and Go's runtime.
	programBytes = 48 * MiB
	// firstTakeBytes is always granted by an empty pool, so that a small limit rules out no kind of work.
	firstTakeBytes = 16 * MiB
	// userBytes is the memory that a rate limit needs for one user.
	userBytes = 200
	// waitingEventBytes is the memory of one event on its way to the journal.
	waitingEventBytes = 600
)

// Budget is the division of one node's memory. It is safe for concurrent use.
type Budget struct {
	// Connections holds the buffers of open connections.
	Connections *Pool
	// Requests holds request bodies, and the events that they become.
	Requests *Pool
	// Answers holds the large answers, streams and watches of callers with a key.
	Answers *Pool
	// Public holds the same for callers without a key.
	Public *Pool
	// Exports holds the old versions of data that changed while an export or a checkpoint was reading it.
	Exports *Pool
	// Tops holds the aggregators' snapshots.
	Tops *Pool
	// Background holds searches of the journal, backups and verification.
	Background *Pool

	limit       int64
	storedLimit int64
	idBytes     int64
	rateBytes   int64 // for the state of per-user rate limits
	stored      atomic.Int64
	pools       []*Pool
}

// NewBudget divides a limit. idBytes is the memory for event ids, or 0 for the usual share.
func NewBudget(limit, idBytes int64) (*Budget, error) {
	if idBytes > limit/2 {
		return nil, fmt.Errorf("--id-memory is %s, and may be half of --memory-limit, which is %s",
			Size(idBytes), Size(limit))
	}
	b := &Budget{limit: limit, idBytes: idBytes, rateBytes: min(limit/128, 250_000*userBytes)}
	if idBytes == 0 {
		b.idBytes = min(limit/8, GiB)
	}
	b.storedLimit = limit - min(programBytes, limit/4) - b.GarbageBytes() - b.HideBytes() - b.idBytes - b.rateBytes
	pool := func(name string, share int64) *Pool {
		p := &Pool{budget: b, name: name, share: max(share, MiB)}
		b.pools = append(b.pools, p)
		b.storedLimit -= share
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

// Size formats a number of bytes, like 1.5 GiB.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Limit is the node's whole memory limit.
func (b *Budget) Limit() int64 { return b.limit }

// HeapLimit is the part of the limit that Go's runtime should keep to.
func (b *Budget) HeapLimit() int64 { return b.limit - min(programBytes, b.limit/4) }

// GarbageBytes is the room that is left to the garbage collector when all other memory is in use.
func (b *Budget) GarbageBytes() int64 { return b.limit / 16 }

// HideBytes is how far hides may go past StoredLimit, so that a full node can still hide a cheater.
func (b *Budget) HideBytes() int64 { return min(b.limit/256, 64*MiB) }

// IDBytes is the memory for event ids.
func (b *Budget) IDBytes() int64 { return b.idBytes }

// RateLimitedUsers is how many users the per-user rate limits may keep track of.
func (b *Budget) RateLimitedUsers() int { return int(max(b.rateBytes/userBytes, 1000)) }

// WaitingEvents is how many events may wait for the journal.
func (b *Budget) WaitingEvents() int {
	return int(min(max(b.Requests.share/waitingEventBytes, 20_000), 250_000))
}

// StoredLimit is the memory for boards and everything else that the shards keep, except event ids.
func (b *Budget) StoredLimit() int64 { return max(b.storedLimit, 0) }

// Stored is how much of StoredLimit is in use.
func (b *Budget) Stored() int64 { return b.stored.Load() }

// AddStored records a change of Stored, which may be negative.
func (b *Budget) AddStored(bytes int64) { b.stored.Add(bytes) }

// Room is how much more may be stored. What the pools have borrowed does not count against it.
func (b *Budget) Room() int64 { return b.StoredLimit() - b.stored.Load() }

// fullMargin is the room below which a node reports that it is full. It still takes whatever fits.
const fullMargin = 4 * KiB

// Full reports that there is no room for more members.
func (b *Budget) Full() bool { return b.Room() < fullMargin }

// Pools lists all of the budget's pools.
func (b *Budget) Pools() []*Pool { return b.pools }
