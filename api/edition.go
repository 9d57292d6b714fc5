package api

import (
	"sync"
	"sync/atomic"

	"github.com/rungdb/rung/memory"
)

// topicBytes is a topic and its goroutine. It is charged with each edition, as a topic always has one.
const topicBytes = 16 * memory.KiB

// edition is one event of a watched page. It never changes, and is charged to its pool for as long as it is
// the latest or somebody is sending it.
type edition struct {
	text []byte
	last bool
	// outdated is closed when there is a later edition.
	outdated chan struct{}
	pool     *memory.Pool
	holders  atomic.Int64
}

func editionBytes(text []byte) int64 { return topicBytes + int64(cap(text)) }

// newEdition charges the pool whether or not there is room. The caller is the only holder.
func newEdition(pool *memory.Pool, text []byte, last bool) *edition {
	e := &edition{text: text, last: last, outdated: make(chan struct{}), pool: pool}
	e.holders.Store(1)
	pool.Add(editionBytes(text))
	return e
}

func (e *edition) release() {
	if e.holders.Add(-1) == 0 {
		e.pool.Return(editionBytes(e.text))
	}
}

// editions holds a topic's latest edition.
type editions struct {
	mu     sync.RWMutex
	latest *edition
	closed bool
}

// publish takes over the caller's hold.
func (s *editions) publish(next *edition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		next.release()
		return
	}
	if s.latest != nil {
		close(s.latest.outdated)
		s.latest.release()
	}
	s.latest = next
}

// acquire returns the latest edition, which must exist. The caller releases it.
func (s *editions) acquire() *edition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.latest.holders.Add(1)
	return s.latest
}

// unsharedBytes is what the next edition would free.
func (s *editions) unsharedBytes() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.latest == nil || s.latest.holders.Load() > 1 {
		return 0
	}
	return editionBytes(s.latest.text)
}

func (s *editions) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil {
		s.latest.release()
	}
	s.latest, s.closed = nil, true
}
