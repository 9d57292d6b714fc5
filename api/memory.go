package api

import (
	"runtime"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/memory"
)

const (
	// smallAnswerBytes fit in what a served connection is charged anyway. No larger buffer is reused.
	smallAnswerBytes = 24 * memory.KiB
	// smallPageEntries may be read without waiting for a turn.
	smallPageEntries = 100
	// limitBytesPerTurn keeps the pages being built, of up to 4 MiB each, within the collector's room.
	limitBytesPerTurn = 256 * memory.MiB
)

// keyless reports that nobody vouches for the caller, so that it must not use what others need.
func (c *call) keyless() bool { return c.anonymous || c.cfg.Keys != nil && c.grant == nil }

func (c *call) answerPool() *memory.Pool {
	if c.keyless() {
		return c.cfg.Memory.Public
	}
	return c.cfg.Memory.Answers
}

// holdAnswer charges a large answer until it has been sent, and says if its reader may be shed.
func (c *call) holdAnswer() error {
	if c.req.Response.IsBodyStream() {
		return nil // a stream has seen to both
	}
	bytes := int64(cap(c.req.Response.Body()))
	switch {
	case bytes <= smallAnswerBytes:
		c.conn.startWaiting()
		return nil
	case c.route != nil && c.route.id == "metrics":
		// The metrics matter most when a pool is full. Further connections wait in their place.
		c.conn.forceHold(c.cfg.Memory.Connections, servedBytes+bytes)
		c.conn.startWaiting()
		return nil
	case c.route == nil || !c.req.IsGet() && !c.req.IsHead() && !c.route.public:
		// What has been done must be reported. Further requests are refused in its place.
		c.conn.forceHold(c.cfg.Memory.Requests, servedBytes+bytes)
		return nil
	}
	err := c.conn.hold(c.answerPool(), bytes)
	if err != nil || c.keyless() {
		c.conn.startWaiting()
	}
	return err
}

// turns bounds how many large pages are built at once, as their size is not known until they are.
type turns chan struct{}

func newTurns(budget *memory.Budget) turns {
	return make(turns, max(2, min(int(budget.Limit()/limitBytesPerTurn), 4*runtime.GOMAXPROCS(0))))
}

// awaitTurn comes before a page is read. The turn lasts until the call is released.
func (c *call) awaitTurn(entries int) error {
	if entries <= smallPageEntries {
		return nil
	}
	queue := c.keyedTurns
	if c.anonymous {
		queue = c.publicTurns
	}
	select {
	case queue <- struct{}{}:
		c.turn = queue
		return nil
	case <-time.After(stallTimeout):
		return problem.New(problem.Busy, "the node is busy with pages of over %d entries", smallPageEntries)
	}
}
