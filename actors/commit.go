package actors

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
	"github.com/rungdb/rung/journal/entry"
	"github.com/rungdb/rung/replica"
)

var (
	errUnconfirmed = problem.New(problem.OutcomeUnknown,
		"the journal did not confirm the write; send it again with the same id")
	errNotConfirming = problem.New(problem.Unavailable, "the journal is not confirming writes")
	errNoLeader      = problem.New(problem.Unavailable, "the journal reaches no majority of the journal nodes")
)

// proposal is a batch that has been decided, and has yet to be appended and applied.
type proposal struct {
	// batch has the payload, which is empty if nothing changes, the flags and the catalog's sequence.
	batch entry.Entry
	// apply changes the state once the batch is in the journal. It may be nil.
	apply func() error
	// answer tells whoever waits for the batch. The failure is nil if it was applied. It is nil once it has been
	// called.
	answer func(failure *problem.Error)
	// takeBack is called instead of answer if the batch must be decided again. Only one with entry.NeedsRules has it.
	takeBack  func()
	offeredAt time.Time
}

// decider works out a batch that does not come from a state machine's jobs. It may return no proposal and no error.
type decider interface {
	propose(a *slotActor) (*proposal, error)
}

// decision is the message that takes a decider to a slot's actor.
type decision struct {
	decider decider
	done    chan<- decided
}

type decided struct {
	at  journal.Position // This is where the slot stood after the batch.
	err error
}

// batches is what a slot's owner has under way, and waiting besides the state machine's jobs.
type batches struct {
	underWay  *proposal
	decisions []*decision
	// jobsAreNext has decisions and jobs take turns.
	jobsAreNext bool
	// awaitedCatalog is the sequence that the catalog must reach before jobs are decided again. The next tick ends the
	// wait.
	awaitedCatalog uint64
}

func (b *batches) hasCallers() bool {
	return len(b.decisions) > 0 || b.underWay != nil && b.underWay.answer != nil
}

// decide has the owner journal a decider's batch, and returns once that has been applied. The decider may run even if
// ctx ends first.
func (a *slotActor) decide(ctx context.Context, d decider) (journal.Position, error) {
	if fault := a.fault.Load(); fault != nil {
		return journal.Position{}, fault
	}
	done := make(chan decided, 1)
	a.send(&decision{decider: d, done: done})
	select {
	case result := <-done:
		return result.at, result.err
	case <-ctx.Done():
		return journal.Position{}, notInTime(a.log)
	}
}

func (a *slotActor) refuseWaiting(cause *problem.Error) {
	a.machine.refuseWaiting(cause)
	for _, waiting := range a.batches.decisions {
		waiting.done <- decided{err: cause}
	}
	a.batches.decisions = nil
}

// beginNextBatch decides one batch, and offers it to the journal.
func (a *slotActor) beginNextBatch() {
	if fault := a.fault.Load(); fault != nil {
		a.refuseWaiting(fault)
		return
	}
	if !a.replica.CanAppend() {
		return
	}
	var p *proposal
	if a.batches.jobsAreNext || len(a.batches.decisions) == 0 {
		p = a.machine.propose()
	}
	a.batches.jobsAreNext = p == nil && len(a.batches.decisions) > 0
	if a.batches.jobsAreNext {
		p = a.proposeDecision()
		a.flushSoon()
	}
	if p == nil {
		return
	}
	a.batches.underWay = p
	// If there are other nodes, even a batch that changes nothing is appended, because only the journal can confirm
	// that its answers came from the owner.
	if len(p.batch.Payload) == 0 && a.cfg.Alone {
		a.endBatch(nil)
		return
	}
	if len(p.batch.Payload) > journal.MaxMessageBytes {
		panic(fmt.Sprintf("actors: a batch of %d bytes", len(p.batch.Payload)))
	}
	p.offeredAt = a.cfg.Env.Clock.Now()
	a.replica.Append(p.batch)
	a.carryOut()
}

// proposeDecision takes the first decision. That stays in the queue while it runs, so that a panic answers it.
func (a *slotActor) proposeDecision() *proposal {
	first := a.batches.decisions[0]
	p, err := first.decider.propose(a)
	a.batches.decisions = slices.Delete(a.batches.decisions, 0, 1)
	if p == nil {
		first.done <- decided{at: a.replica.Position(), err: err}
		return nil
	}
	p.answer = func(failure *problem.Error) { first.done <- decided{at: a.replica.Position(), err: asError(failure)} }
	return p
}

// finishBatch acts on an append's outcome. After an error the state may be half changed.
func (a *slotActor) finishBatch(outcome replica.Outcome) error {
	p := a.batches.underWay
	if outcome == replica.Pending || p == nil {
		return nil
	}
	if a.fault.Load() == errNotConfirming {
		a.cfg.Logger.Info("the journal answers again", "log", a.log.Name())
		a.fault.Store(nil)
	}
	switch outcome {
	case replica.Committed:
		return a.applyOwnBatch(p)
	case replica.Outdated:
		if p.answer != nil {
			p.answer = nil
			p.takeBack()
		}
		a.endBatch(nil)
	case replica.Unknown:
		// The batch stays under way, and is applied if it turns out to be in the journal.
		a.cfg.Logger.Warn("an append has an unknown outcome", "log", a.log.Name())
		a.fault.Store(errNotConfirming)
		p.tell(errUnconfirmed)
		a.refuseWaiting(errNotConfirming)
	case replica.Lost:
		a.failBatch(errUnconfirmed, errNotConfirming)
	case replica.NoRoom:
		full := problem.New(problem.DiskFull, "%v", cmp.Or(a.store.Writable(), journal.ErrDiskFull))
		a.failBatch(full, full)
	case replica.NoLeader:
		a.failBatch(errNoLeader, errNoLeader)
	default:
		moved := problem.New(problem.Unavailable, "%s has moved to another node", a.log.Name())
		a.failBatch(moved, moved)
	}
	return nil
}

func (a *slotActor) applyOwnBatch(p *proposal) error {
	a.appendSeconds.Observe(a.cfg.Env.Clock.Since(p.offeredAt).Seconds())
	a.metrics.appendBytes.Add(float64(len(p.batch.Payload)))
	at := a.replica.Position()
	a.progress.committed.Store(at.Sequence)
	if p.apply != nil {
		if err := p.apply(); err != nil {
			return err
		}
	}
	a.progress.advance(at)
	a.endBatch(nil)
	return nil
}

// failBatch also refuses what waits behind the batch, so that no later event of a request is taken.
func (a *slotActor) failBatch(failure, behind *problem.Error) {
	a.endBatch(failure)
	a.refuseWaiting(behind)
}

// endBatch answers the batch under way, if there is one. After a failure, only a tick or a new job brings the next.
func (a *slotActor) endBatch(failure *problem.Error) {
	p := a.batches.underWay
	if p == nil {
		return
	}
	a.batches.underWay = nil
	p.tell(failure)
	if failure == nil {
		a.flushSoon()
	}
}

// tell does nothing the second time.
func (p *proposal) tell(failure *problem.Error) {
	if answer := p.answer; answer != nil {
		p.answer = nil
		answer(failure)
	}
}

// failedDuringWrite is the answer to jobs whose batch may be in the journal, although it was not applied.
func failedDuringWrite(log *journal.Log) *problem.Error {
	return problem.New(problem.OutcomeUnknown, "%s failed during the write; send it again with the same id", log.Name())
}
