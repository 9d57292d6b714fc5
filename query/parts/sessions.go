package parts

import (
	"iter"
	"sync"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/env"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/query"
)

const (
	// One fetch from a session ends at the first of these.
	entriesPerFetch = 2000
	bytesPerFetch   = 128 << 10
	// sessionIdleLimit ends the export of a node that has died. It is long because, among five parts, a client at
	// the slowest rate allowed takes minutes to get through one fetch.
	sessionIdleLimit = 10 * time.Minute
)

var errSessionEnded = problem.New(problem.Unavailable, "the export was ended by a restart, or by being left unread")

// exportSessions are the exports that this node has open for others.
type exportSessions struct {
	env env.Env

	mu      sync.Mutex
	byID    map[uint64]*exportSession
	stopped bool
}

type exportSession struct {
	lastUsed time.Time // is guarded by the lock of exportSessions

	mu     sync.Mutex
	export *query.Export
	pull   func() (board.Entry, bool) // is nil once the session is closed
}

func newExportSessions(e env.Env) *exportSessions {
	return &exportSessions{env: e, byID: map[uint64]*exportSession{}}
}

// open takes over closing the export, even if it fails. The id is random, so that one from before a restart names
// no other export.
func (s *exportSessions) open(export *query.Export) (id uint64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		export.Close()
		return 0, problem.New(problem.Unavailable, "the node is stopping")
	}
	pull, stop := iter.Pull(export.Entries)
	export.OnClose(stop)
	id = s.env.Rand.Uint64()
	s.byID[id] = &exportSession{lastUsed: s.env.Clock.Now(), export: export, pull: pull}
	return id, nil
}

// next returns no entries at the export's end.
func (s *exportSessions) next(id uint64) ([]board.Entry, error) {
	session := s.use(id)
	if session == nil {
		return nil, errSessionEnded
	}
	return session.fetch()
}

func (s *exportSessions) use(id uint64) *exportSession {
	s.mu.Lock()
	defer s.mu.Unlock()
	session := s.byID[id]
	if session != nil {
		session.lastUsed = s.env.Clock.Now()
	}
	return session
}

func (s *exportSessions) close(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked(id)
}

func (s *exportSessions) expire(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, session := range s.byID {
		if now.Sub(session.lastUsed) >= sessionIdleLimit {
			s.closeLocked(id)
		}
	}
}

// stop closes every session, and refuses new ones.
func (s *exportSessions) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for id := range s.byID {
		s.closeLocked(id)
	}
}

func (s *exportSessions) closeLocked(id uint64) {
	session := s.byID[id]
	if session == nil {
		return
	}
	delete(s.byID, id)
	session.mu.Lock()
	defer session.mu.Unlock()
	session.export.Close()
	session.pull = nil
}

func (s *exportSession) fetch() (entries []board.Entry, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pull == nil {
		return nil, errSessionEnded
	}
	for bytes := 0; len(entries) < entriesPerFetch && bytes < bytesPerFetch; {
		entry, more := s.pull()
		if !more {
			return entries, s.export.Err
		}
		entries = append(entries, entry)
		bytes += len(entry.Member) + len(entry.Meta)
	}
	return entries, nil
}
