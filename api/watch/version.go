package watch

import (
	"sync"
	"sync/atomic"

	"github.com/rungdb/rung/memory"
)

// topicBytes pay for a topic and its goroutine. They are charged with each version, as a topic always has one.
const topicBytes = 16 * memory.KiB

// version is one event of a watched page. It never changes, and is charged to its pool for as long as it is
// the latest or somebody is sending it.
type version struct {
	text []byte
	// last ends the streams that send it.
	last bool
	// outdated is closed when there is a later version.
	outdated chan struct{}
	pool     *memory.Pool
	holders  atomic.Int64
}

func versionBytes(text []byte) int64 { return topicBytes + int64(cap(text)) }

// newVersion charges the pool whether or not there is room. The caller is the only holder.
func newVersion(pool *memory.Pool, text []byte, last bool) *version {
	v := &version{text: text, last: last, outdated: make(chan struct{}), pool: pool}
	v.holders.Store(1)
	pool.Add(versionBytes(text))
	return v
}

func (v *version) release() {
	if v.holders.Add(-1) == 0 {
		v.pool.Return(versionBytes(v.text))
	}
}

// latestVersion holds a topic's latest version.
type latestVersion struct {
	mu      sync.RWMutex
	version *version
	closed  bool
}

// publish takes over the caller's hold on the next version.
func (l *latestVersion) publish(next *version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		next.release()
		return
	}
	if l.version != nil {
		close(l.version.outdated)
		l.version.release()
	}
	l.version = next
}

// acquire returns the latest version, which must exist. The caller releases it.
func (l *latestVersion) acquire() *version {
	l.mu.RLock()
	defer l.mu.RUnlock()
	l.version.holders.Add(1)
	return l.version
}

// unsharedBytes is the memory that publishing another version would free.
func (l *latestVersion) unsharedBytes() int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.version == nil || l.version.holders.Load() > 1 {
		return 0
	}
	return versionBytes(l.version.text)
}

func (l *latestVersion) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.version != nil {
		l.version.release()
	}
	l.version = nil
	l.closed = true
}
