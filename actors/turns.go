package actors

import (
	"sync"
	"time"
)

const (
	// longestTurn keeps a slow disk or network from having only a few appends under way.
	longestTurn = 4 * time.Millisecond
	// longestQueue bounds what turns add to a write, however many shards there are.
	longestQueue = 10 * time.Millisecond
)

// turns lets a few shards append at a time. An append costs more CPU time than several events do, and
// a shard gathers those while it waits. Unless the node is busy, none has to.
type turns chan struct{}

// take returns what ends the turn, which is safe to repeat.
func (t turns) take() (end func()) {
	select {
	case t <- struct{}{}:
	case <-time.After(longestQueue):
		return func() {}
	}
	release := sync.OnceFunc(func() { <-t })
	limit := time.AfterFunc(longestTurn, release)
	return func() {
		limit.Stop()
		release()
	}
}
