package actors

import (
	"context"

	"github.com/rungdb/rung/internal/tasks"
)

// messagesPerTurn is Proto.Actor's default for how many messages an actor takes before it lets others run.
const messagesPerTurn = 300

// dedicatedDispatcher runs one actor on one goroutine. Proto.Actor's own starts a goroutine whenever the mailbox was
// empty, which must then grow its stack again.
type dedicatedDispatcher struct {
	// turns has room for the one turn that a mailbox asks for at a time.
	turns chan func()
}

func startDedicatedDispatcher(group *tasks.Group) dedicatedDispatcher {
	d := dedicatedDispatcher{turns: make(chan func(), 1)}
	group.Go(func(ctx context.Context) {
		for {
			select {
			case turn := <-d.turns:
				turn()
			case <-ctx.Done():
				return
			}
		}
	})
	return d
}

// Schedule implements actor.Dispatcher.
func (d dedicatedDispatcher) Schedule(turn func()) { d.turns <- turn }

// Throughput implements actor.Dispatcher.
func (dedicatedDispatcher) Throughput() int { return messagesPerTurn }
