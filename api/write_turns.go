package api

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallWriteBytes of body need no turn.
	smallWriteBytes = 4 << 10
	// writeBytesPerCore of bodies are worked on at once: some thousand events, which keep a core busy during a sync.
	writeBytesPerCore = 256 << 10
	// longestWaitForTurn keeps a shard that does not answer from holding back the writes to the others.
	longestWaitForTurn = time.Second
)

// writeTurns has large writes wait as JSON, which is a fortieth of the size of their decoded events. The events that
// are being worked on then stay in the processor's cache, and the garbage collector has few to mark.
type writeTurns struct {
	bytes *semaphore.Weighted
	limit int64
}

func newWriteTurns() writeTurns {
	limit := int64(writeBytesPerCore * runtime.GOMAXPROCS(0))
	return writeTurns{bytes: semaphore.NewWeighted(limit), limit: limit}
}

// await returns the function that ends the turn, or nil. It never refuses, as the limits of the write queue do that.
func (t writeTurns) await(ctx context.Context, bodyBytes int) (end func()) {
	if bodyBytes <= smallWriteBytes {
		return nil
	}
	// Two of the largest can overlap, so that one is decoded while the other is synced.
	bytes := min(int64(bodyBytes), t.limit/2)
	if !t.bytes.TryAcquire(bytes) {
		ctx, cancel := context.WithTimeout(ctx, longestWaitForTurn)
		defer cancel()
		if t.bytes.Acquire(ctx, bytes) != nil {
			return nil
		}
	}
	return func() { t.bytes.Release(bytes) }
}
