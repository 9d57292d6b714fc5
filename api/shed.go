package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rungdb/rung/internal/wait"
	"github.com/rungdb/rung/memory"
)

// To shed a connection is to close it for the sake of its memory. Those that have kept the node waiting
// longest go first: idle ones, half-sent requests, and stalled readers who can simply come again.

const (
	// shedAfter is how long a client may keep the node waiting when its pool is full.
	shedAfter = 500 * time.Millisecond
	// shedFraction of the candidates are shed at once, as finding them takes a look at every connection.
	shedFraction = 8
)

func (l *listener) poolsThatShed() []*memory.Pool {
	return []*memory.Pool{l.pool, l.budget.Answers, l.budget.Public}
}

// take takes bytes of a pool, and sheds stalled connections if that makes room.
func (l *listener) take(pool *memory.Pool, bytes int64) bool {
	for !pool.Take(bytes) {
		if !l.shedStalled(pool) {
			return pool.Take(bytes) // another caller may have shed some
		}
	}
	return true
}

// giveBack runs until ctx ends. It frees what the pools have borrowed once the scores need it.
func (l *listener) giveBack(ctx context.Context) {
	for wait.Pause(ctx, time.Second) {
		for _, pool := range l.poolsThatShed() {
			for shedSome := true; shedSome && pool.OverCapacity(); {
				shedSome = l.shedStalled(pool) || pool != l.pool && l.shed(pool, shedLast)
			}
		}
	}
}

func (l *listener) shedStalled(pool *memory.Pool) bool {
	l.shedding.Lock()
	defer l.shedding.Unlock()
	if l.now() < l.nextSearch[pool] {
		return false
	}
	if l.shed(pool, l.now()-int64(shedAfter)) {
		return true
	}
	l.nextSearch[pool] = l.now() + int64(roomPatience)
	return false
}

// shed closes some of a pool's connections that began to wait by a given time, and waits for their memory.
// It reports whether there were any.
func (l *listener) shed(pool *memory.Pool, latest int64) bool {
	waiting := l.waiting(pool, latest)
	if len(waiting) == 0 {
		return false
	}
	var closed []*conn
	for _, w := range waiting[:1+len(waiting)/shedFraction] {
		// A connection that has moved on since the search is spared.
		if w.conn.waitingSince.CompareAndSwap(w.since, neverShed) {
			w.conn.cutOff()
			closed = append(closed, w.conn)
		}
	}
	l.shedConns.WithLabelValues(pool.Name()).Add(float64(len(closed)))
	timeout := time.After(shedAfter)
	for _, c := range closed {
		select {
		case <-c.ended:
		case <-timeout:
			return false
		}
	}
	return true
}

type waitingConn struct {
	conn  *conn
	since int64
}

// waiting lists the longest wait first.
func (l *listener) waiting(pool *memory.Pool, latest int64) (found []waitingConn) {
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
