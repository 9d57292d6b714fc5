package actors

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/wire"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/replica"
)

// maxUndeliveredBytes bounds the payloads in all mailboxes together. What is dropped is read from the journal.
const maxUndeliveredBytes = 32 << 20

// deliver takes a delivery from the journal to its slot's actor.
func (rs *Replicas) deliver(d *entry.Delivery) {
	a := rs.bySlot[d.Entry.Slot]
	limit := max(maxUndeliveredBytes/int64(len(rs.bySlot)), journal.MaxMessageBytes)
	if !d.Own && len(d.Entry.Payload) > 0 && a.undelivered.Load() > limit {
		d = &entry.Delivery{Entry: entry.Entry{Slot: d.Entry.Slot}, Skipped: true, Head: d.Head}
	}
	a.undelivered.Add(int64(len(d.Entry.Payload)))
	a.send(d)
}

func (a *slotActor) takeDelivery(d *entry.Delivery) {
	a.undelivered.Add(-int64(len(d.Entry.Payload)))
	if d.Verdict == entry.Outdated {
		a.batches.awaitedCatalog = d.CatalogChanged
	}
	a.replica.Step(d)
	a.carryOut()
}

func (a *slotActor) replay(messages []replica.Message) error {
	for _, message := range messages {
		a.progress.committed.Store(message.At.Sequence)
		if err := a.machine.replay(message.Payload); err != nil {
			return fmt.Errorf("message %d: %w", message.At.Sequence, err)
		}
	}
	return nil
}

// fetched is the message with the first messages of a gap, or with why they cannot be read.
type fetched struct {
	after    journal.Position
	payloads [][]byte
	err      error
}

func (a *slotActor) fetch(gap replica.Gap) {
	a.fetches.Go(func(ctx context.Context) {
		payloads, err := a.log.Next(ctx, gap.After, gap.Through)
		a.send(fetched{after: gap.After, payloads: payloads, err: err})
	})
}

// takeFetched keeps the state as it is, for stale reads, if the journal cannot be read now.
func (a *slotActor) takeFetched(f fetched) {
	if journal.IsDamage(f.err) && a.replica.Role() != replica.Absent && f.after == a.replica.Position() {
		a.discardState(f.err) // What a standby needs may have been trimmed while it was away.
		return
	}
	a.replica.Fetched(f.after, f.payloads)
	a.carryOut()
}

// Load makes this node a standby of a slot that it does not hold. The state is read in the caller's goroutine.
func (rs *Replicas) Load(ctx context.Context, slot int) error {
	a := rs.bySlot[slot]
	install, at, err := a.machine.recover(ctx)
	if err != nil {
		return cmp.Or(a.ask(ctx, failedLoadCommand{err}), err)
	}
	return a.ask(ctx, installCommand{install: install, at: at})
}

type failedLoadCommand struct{ cause error }

func (c failedLoadCommand) execute(a *slotActor) error {
	if a.replica.Role() == replica.Absent {
		a.setRole(wire.Role_ROLE_ABSENT, "cannot be loaded: "+c.cause.Error())
	}
	return nil
}

type installCommand struct {
	install func()
	at      journal.Position
}

func (c installCommand) execute(a *slotActor) error {
	if a.replica.Role() != replica.Absent {
		return nil
	}
	a.progress.committed.Store(c.at.Sequence)
	c.install()
	a.progress.advance(c.at)
	a.replica.Loaded(c.at)
	a.carryOut()
	return nil
}

// Unload frees a standby's state.
func (rs *Replicas) Unload(ctx context.Context, slot int) error {
	return rs.bySlot[slot].ask(ctx, unloadCommand{})
}

type unloadCommand struct{}

func (unloadCommand) execute(a *slotActor) error {
	if a.replica.Role() == replica.Standby {
		a.unload("is not loaded")
	}
	return nil
}

// Rebuild discards a replica's state, so that it is loaded again from the journal.
func (rs *Replicas) Rebuild(ctx context.Context, slot int, cause error) error {
	return rs.bySlot[slot].ask(ctx, rebuildCommand{cause})
}

type rebuildCommand struct{ cause error }

func (c rebuildCommand) execute(a *slotActor) error {
	a.discardState(c.cause)
	return nil
}

// Await returns once this node's replica of a slot shows a sequence.
func (rs *Replicas) Await(ctx context.Context, slot int, sequence uint64) error {
	a := rs.bySlot[slot]
	for {
		reached, advanced := a.progress.reached(sequence)
		switch {
		case a.ownership.role() == wire.Role_ROLE_ABSENT:
			return notLoaded(a.log)
		case reached:
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return problem.New(problem.Unavailable, "this node's copy of %s is behind", a.log.Name())
		}
	}
}
