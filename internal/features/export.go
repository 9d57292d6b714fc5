package features

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rungdb/rung/actors"
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/cluster/transport"
	"github.com/rungdb/rung/internal/wire"
)

const (
	// One fetch from another node ends at the first of these.
	exportEntries = 2000
	exportBytes   = 128 << 10
	// exportIdle ends the export of a node that has died. Among five parts, a client at the slowest
	// rate allowed takes minutes to get through one fetch.
	exportIdle = 10 * time.Minute
)

// export merges an export from each part.
func (p *parts) export() (*actors.Export, error) {
	answers, err := p.ask(board.All, &wire.Query{Export: true, Background: p.view.background})
	e, r, def := new(actors.Export), p.view.region, p.view.Def // the export outlives the view
	var lists []iter.Seq[board.Entry]
	for i, opened := range answers {
		if opened == nil {
			continue
		}
		ask := func(call *wire.Call) (*wire.Reply, error) {
			ctx, cancel := context.WithTimeout(context.Background(), transport.CallTimeout)
			defer cancel()
			return r.ask(ctx, p.list[i].peer, call)
		}
		e.Total += int(opened.Total)
		e.OnClose(func() { _, _ = ask(&wire.Call{Body: &wire.Call_ExportClose{ExportClose: opened.Export}}) }) // or it expires
		lists = append(lists, func(yield func(board.Entry) bool) {
			for e.Err == nil {
				var reply *wire.Reply
				if reply, e.Err = ask(&wire.Call{Body: &wire.Call_ExportNext{ExportNext: opened.Export}}); len(reply.GetAnswer().GetEntries()) == 0 {
					return
				}
				for _, entry := range reply.Answer.Entries {
					if !yield(board.EntryOf(entry)) {
						return
					}
				}
			}
		})
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	e.Entries = func(yield func(board.Entry) bool) {
		for entry := range board.Merge(def, lists) {
			if e.Err != nil || !yield(entry) {
				return
			}
		}
	}
	return e, nil
}

// exportSessions are the exports that this node has open for others.
type exportSessions struct {
	mu   sync.Mutex
	open map[uint64]*exportSession
}

type exportSession struct {
	used time.Time // guarded by the sessions' lock

	mu     sync.Mutex
	export *actors.Export
	next   func() (board.Entry, bool) // nil once closed
}

func (r *Region) openExport(t board.Table, shards []int, background bool) (*wire.Answer, error) {
	export, err := r.node.Exports.Export(t, shards, background)
	if err != nil {
		return nil, err
	}
	next, stop := iter.Pull(export.Entries)
	export.OnClose(stop)
	id, s := rand.Uint64(), &r.exports
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[uint64]*exportSession{}
	}
	s.open[id] = &exportSession{used: time.Now(), export: export, next: next}
	return &wire.Answer{Export: id, Total: uint64(export.Total)}, nil
}

func (s *exportSessions) next(id uint64) (*wire.Answer, error) {
	s.mu.Lock()
	session := s.open[id]
	if session != nil {
		session.used = time.Now()
	}
	s.mu.Unlock()
	if session != nil {
		session.mu.Lock()
		defer session.mu.Unlock()
	}
	if session == nil || session.next == nil {
		return nil, unavailable("the export was ended by a restart, or by being left unread")
	}
	a := new(wire.Answer)
	for bytes := 0; len(a.Entries) < exportEntries && bytes < exportBytes; {
		e, more := session.next()
		if !more {
			return a, session.export.Err
		}
		a.Entries = append(a.Entries, e.Wire())
		bytes += len(e.Member) + len(e.Meta)
	}
	return a, nil
}

func (s *exportSessions) close(id uint64) {
	s.end(func(at uint64, _ *exportSession) bool { return at == id })
}

func (s *exportSessions) expire(now time.Time) {
	s.end(func(_ uint64, session *exportSession) bool { return now.Sub(session.used) >= exportIdle })
}

func (s *exportSessions) end(which func(uint64, *exportSession) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, session := range s.open {
		if which(id, session) {
			delete(s.open, id)
			session.mu.Lock()
			session.export.Close()
			session.next = nil
			session.mu.Unlock()
		}
	}
}
