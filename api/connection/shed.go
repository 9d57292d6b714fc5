package connection

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rungdb/rung/memory"
)

// To shed a connection is to close it for the sake of its memory. Those that have kept the node waiting
// longest go first: idle ones, half-sent requests, and stalled readers who can simply come again.

const (
	// shedAfter is how long a client may keep the node waiting when its pool is full.
	shedAfter = 500 * time.Millisecond
	// One in shedFraction of the candidates is shed at once, as finding them takes a look at every connection.
	shedFraction = 8
)

func (l *Listener) poolsThatShed() []*memory.Pool {
	return []*memory.Pool{l.pool, l.cfg.Memory.Answers, l.cfg.Memory.Public}
}

// Take takes bytes of a pool, and sheds the pool's stalled connections if that makes room.
func (l *Listener) Take(pool *memory.Pool, bytes int64) bool {
	for !pool.Take(bytes) {
		if !l.shedStalled(pool) {
			return pool.Take(bytes) // Another caller may have shed some.
		}
	}
	return true
}

// returnBorrowedMemory runs until ctx ends. It frees what the pools have borrowed once stored scores need it.
func (l *Listener) returnBorrowedMemory(ctx context.Context) {
	for l.cfg.Env.Sleep(ctx, time.Second) {
		for _, pool := range l.poolsThatShed() {
			for shedSome := true; shedSome && pool.OverCapacity(); {
				shedSome = l.shedStalled(pool) || pool != l.pool && l.shed(pool, shedLast)
			}
		}
	}
}

// shedStalled sheds connections that have kept the node waiting for shedAfter, and reports whether it freed any.
func (l *Listener) shedStalled(pool *memory.Pool) bool {
	l.shedding.Lock()
	defer l.shedding.Unlock()
	if l.now() < l.nextSearch[pool] {
		return false
	}
	if l.shed(pool, l.now()-int64(shedAfter)) {
		return true
	}
	l.nextSearch[pool] = l.now() + int64(roomTimeout)
	return false
}

// shed closes some of a pool's connections that began to wait by a given time, and waits for their memory.
// It reports whether there were any.
func (l *Listener) shed(pool *memory.Pool, latest int64) bool {
	candidates := l.shedCandidates(pool, latest)
	if len(candidates) == 0 {
		return false
	}
	var closed []*Conn
	for _, candidate := range candidates[:1+len(candidates)/shedFraction] {
		// A connection that has moved on since the search is spared.
		if candidate.conn.waitingSince.CompareAndSwap(candidate.since, neverShed) {
			candidate.conn.disconnect()
			closed = append(closed, candidate.conn)
		}
	}
	l.shedTotal.WithLabelValues(pool.Name()).Add(float64(len(closed)))
	timeout := l.cfg.Env.Clock.After(shedAfter)
	for _, c := range closed {
		select {
		case <-c.released:
		case <-timeout:
			return false
		}
	}
	return true
}

type waitingConn struct {
	conn  *Conn
	since int64
}

// shedCandidates lists a pool's connections that began to wait by a given time, the longest wait first.
func (l *Listener) shedCandidates(pool *memory.Pool, latest int64) (found []waitingConn) {
	l.mu.Lock()
	for c := range l.conns {
		since := c.waitingSince.Load()
		if since != neverShed && since <= latest && c.pool.Load() == pool {
			found = append(found, waitingConn{c, since})
		}
	}
	l.mu.Unlock()
	slices.SortFunc(found, func(a, b waitingConn) int { return cmp.Compare(a.since, b.since) })
	return found
}
