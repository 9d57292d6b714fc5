package actors

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"
)

const (
	// maxTurn keeps a slow disk or network from limiting the node to a few appends at a time.
	maxTurn = 4 * time.Millisecond
	// maxWaitForTurn bounds what turns add to a write's latency, however many shards there are.
	maxWaitForTurn = 10 * time.Millisecond
)

// appendTurns is a semaphore that lets only a few shards append small batches at a time. An append costs
// more CPU time than several events do, and a shard collects more events while it waits for its turn. On a
// node that is not busy, no shard has to wait.
type appendTurns struct {
	clock clockwork.Clock
	taken chan struct{}
}

func newAppendTurns(clock clockwork.Clock) *appendTurns {
	return &appendTurns{clock: clock, taken: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// take waits for a turn. After maxWaitForTurn it returns nil, and the shard appends without one.
func (t *appendTurns) take() *appendTurn {
	select {
	case t.taken <- struct{}{}: // A free turn needs no timer.
	default:
		select {
		case t.taken <- struct{}{}:
		case <-t.clock.After(maxWaitForTurn):
			return nil
		}
	}
	turn := &appendTurn{turns: t}
	turn.expiry = t.clock.AfterFunc(maxTurn, turn.release)
	return turn
}

// appendTurn lasts until it is ended, or for maxTurn.
type appendTurn struct {
	turns    *appendTurns
	expiry   clockwork.Timer
	released atomic.Bool
}

// end lets another shard have the turn. It is safe to call on nil, and after the turn has expired.
func (t *appendTurn) end() {
	if t != nil {
		t.expiry.Stop()
		t.release()
	}
}

func (t *appendTurn) release() {
	if t.released.CompareAndSwap(false, true) {
		<-t.turns.taken
	}
}
