package actors

import (
	"sync"
	"sync/atomic"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/intmath"
	"github.com/rungdb/rung/memory"
	"github.com/rungdb/rung/query"
)

// tally is the ranking of one segment's teams, in some shards of one table.
type tally struct {
	table     board.TableID
	segment   int
	shards    []int
	converted uint32
	lastRead  atomic.Int64
	// built is closed once the ranking is complete, or buildErr is set.
	built    chan struct{}
	buildErr error

	mu sync.RWMutex
	// ranking is nil once the tally has been retired.
	ranking *query.TeamRanking
	// follows is by shard. It is set at the moment at which the shard's view is opened.
	follows     []bool
	reservation memory.Reservation
}

// read reports false if the tally has been retired.
func (t *tally) read(read func(*query.TeamRanking)) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.ranking != nil {
		read(t.ranking)
	}
	return t.ranking != nil
}

func (t *tally) bytes() (bytes int64) {
	t.read(func(teams *query.TeamRanking) { bytes = teams.Bytes() })
	return bytes
}

// follow and isFollowing need the shard's write lock, and no other.
func (t *tally) follow(shard int)           { t.follows[shard] = true }
func (t *tally) isFollowing(shard int) bool { return t.follows[shard] }

// changeBy returns the change of one member joining their team or, with a sign of -1, leaving it. It reports false
// if they are in none.
func (t *tally) changeBy(share shard.Share, sign int) (change board.TeamTotal, counts bool) {
	value := share.Segments.Value(t.segment)
	return board.TeamTotal{Value: value, Sum: intmath.Multiply(share.Score, int64(sign)), Members: sign}, value != ""
}

func (t *tally) replaceShare(pool *memory.Pool, before, after shard.Share) {
	leaving, leaves := t.changeBy(before, -1)
	joining, joins := t.changeBy(after, 1)
	if leaving.Value == joining.Value {
		joining.Add(leaving)
	} else if leaves {
		t.add(pool, leaving)
	}
	if joins {
		t.add(pool, joining)
	}
}

func (t *tally) add(pool *memory.Pool, change board.TeamTotal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ranking != nil {
		t.ranking.Add(change)
		t.reservation.Force(pool, t.ranking.Bytes())
	}
}

func (t *tally) retire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ranking = nil
	t.reservation.Release()
}
