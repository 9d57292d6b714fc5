package api

import (
	"runtime"

	"github.com/rungdb/rung/api/connection"
	"github.com/rungdb/rung/internal/env"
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

// isKeyless reports that nobody vouches for the caller, so that it must not use what others need.
func isKeyless(r *request) bool { return r.anonymous || r.server.cfg.Keys != nil && r.key == nil }

func answerPool(r *request) *memory.Pool {
	if isKeyless(r) {
		return r.server.cfg.Memory.Public
	}
	return r.server.cfg.Memory.Answers
}

// holdAnswer charges a large answer until it has been sent, and says if its reader may be shed.
func holdAnswer(r *request) error {
	if r.http.Response.IsBodyStream() {
		return nil // a stream has seen to both
	}
	bytes := int64(cap(r.http.Response.Body()))
	switch {
	case bytes <= smallAnswerBytes:
		r.conn.MarkWaiting()
		return nil
	case r.route != nil && r.route.id == "metrics":
		// The metrics matter most when a pool is full. Further connections wait in their place.
		r.conn.ForceHold(r.server.cfg.Memory.Connections, bytes)
		r.conn.MarkWaiting()
		return nil
	case r.route == nil || !r.http.IsGet() && !r.http.IsHead() && !r.route.public:
		// What has been done must be reported. Further requests are refused in its place.
		r.conn.ForceHold(r.server.cfg.Memory.Requests, bytes)
		return nil
	}
	err := r.conn.Hold(answerPool(r), bytes)
	if err != nil || isKeyless(r) {
		r.conn.MarkWaiting()
	}
	return err
}

// pageTurns bounds how many large pages are built at once, as their size is not known until they are. Callers
// without a key have turns of their own, so that they cannot delay the others.
type pageTurns struct {
	env              env.Env
	keyed, anonymous chan struct{}
}

func newPageTurns(budget *memory.Budget, e env.Env) pageTurns {
	turns := max(2, min(int(budget.Limit()/limitBytesPerTurn), 4*runtime.GOMAXPROCS(0)))
	return pageTurns{env: e, keyed: make(chan struct{}, turns), anonymous: make(chan struct{}, turns)}
}

// await comes before a page is read. Unless it fails, it returns the function that ends the turn.
func (t pageTurns) await(entries int, anonymous bool) (end func(), _ error) {
	if entries <= smallPageEntries {
		return func() {}, nil
	}
	turns := t.keyed
	if anonymous {
		turns = t.anonymous
	}
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-t.env.Clock.After(connection.StallTimeout):
		return nil, problem.New(problem.Busy, "the node is busy with pages of over %d entries", smallPageEntries)
	}
}

// awaitTurn takes a turn that lasts until the request is released.
func awaitTurn(r *request, entries int) (err error) {
	r.endTurn, err = r.server.turns.await(entries, r.anonymous)
	return err
}
