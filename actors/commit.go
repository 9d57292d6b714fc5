package actors

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/journal"
)

// proposal is a batch that has been decided, and has yet to be appended and applied.
type proposal struct {
	// payload is the journal message. It is empty for a fence, and for a batch that changes nothing.
	payload []byte
	// apply changes the state once the payload is in the journal. It may be nil.
	apply func() error
	// answer gives the batch's jobs their results. The failure is nil if the batch was applied. Only a
	// proposal that comes from stateMachine.propose has it.
	answer func(failure *problem.Error)
	// offeredAt is when the append began.
	offeredAt time.Time
}

func marshal(message proto.Message) []byte {
	data, err := proto.Marshal(message)
	if err != nil {
		panic("actors: text was not checked to be UTF-8: " + err.Error())
	}
	return data
}

func (r *replica) flushSoon() {
	if !r.flushPending {
		r.flushPending = true
		r.send(flush{})
	}
}

func (r *replica) flush() {
	r.flushPending = false
	if r.commitNextBatch() {
		r.flushSoon()
	}
}

// drain commits batches until no job is waiting.
func (r *replica) drain() {
	for more := true; more; {
		more = r.commitNextBatch()
	}
}

// commitNextBatch decides, commits and answers one batch. It reports whether another may follow.
func (r *replica) commitNextBatch() bool {
	if fault := r.fault.Load(); fault != nil {
		r.machine.refuseWaiting(fault)
		return false
	}
	p := r.machine.propose()
	if p == nil {
		return false
	}
	r.unanswered = p
	failure := r.commit(p)
	r.answerBatch(failure)
	if failure != nil {
		r.machine.refuseWaiting(refusalBehind(failure))
	}
	return failure == nil
}

// answerBatch answers the jobs of the batch under way, unless that has been done.
func (r *replica) answerBatch(failure *problem.Error) {
	if p := r.unanswered; p != nil {
		r.unanswered = nil
		p.answer(failure)
	}
}

// commit appends a batch and applies it. If there are other nodes, it appends even a batch that changes
// nothing, because only the journal can confirm that the batch's answers came from the owner.
func (r *replica) commit(p *proposal) *problem.Error {
	if len(p.payload) == 0 && r.cfg.Alone {
		return nil
	}
	p.offeredAt = r.cfg.Env.Clock.Now()
	// The context is not the node's, so that an append under way is finished even when the node stops.
	err := r.log.Append(context.Background(), p.payload)
	switch {
	case errors.Is(err, journal.ErrDiskFull):
		return problem.New(problem.DiskFull, "%v", err)
	case errors.Is(err, journal.ErrUnknown):
		r.cfg.Logger.Warn("an append has an unknown outcome", "log", r.log.Name(), "err", err)
		failure := problem.New(problem.OutcomeUnknown,
			"the journal did not confirm the write; send it again with the same id")
		r.unknownAppend = p
		r.fault.Store(refusalBehind(failure))
		r.nextTick.Store(tickAtOnce)
		return failure
	default:
		r.appendSeconds.Observe(r.cfg.Env.Clock.Since(p.offeredAt).Seconds())
		return r.finishAppend(p, err)
	}
}

// finishAppend acts on an append's outcome, once that is known.
func (r *replica) finishAppend(p *proposal, err error) *problem.Error {
	if errors.Is(err, journal.ErrFenced) && !r.cfg.Alone {
		r.stepDown()
		return r.fault.Load()
	}
	if err == nil {
		r.metrics.appendBytes.Add(float64(len(p.payload)))
		r.progress.committed.Store(r.log.Point().Sequence)
		if p.apply != nil {
			err = p.apply()
		}
	}
	if err != nil {
		r.discardState(err)
		return failedDuringWrite(r.log)
	}
	r.ownership.extendLease(p.offeredAt)
	r.progress.advance(r.log.Point().Position)
	r.log.Announce()
	return nil
}

// retryUnknownAppend asks the journal again about an append that it did not confirm. Writes resume once
// that append has been applied.
func (r *replica) retryUnknownAppend() {
	err := r.log.Settle(r.running)
	if errors.Is(err, journal.ErrUnknown) {
		return
	}
	p := r.unknownAppend
	r.unknownAppend = nil
	if r.finishAppend(p, err) == nil {
		r.cfg.Logger.Info("the journal takes writes again", "log", r.log.Name())
		r.fault.Store(nil)
	}
}

// failedDuringWrite is the answer to jobs whose batch may be in the journal, although it was not applied.
func failedDuringWrite(log *journal.Log) *problem.Error {
	return problem.New(problem.OutcomeUnknown, "%s failed during the write; send it again with the same id", log.Name())
}

// refusalBehind is the answer to jobs that waited behind a failed batch. Their own outcome is known: they
// were not taken.
func refusalBehind(failure *problem.Error) *problem.Error {
	if failure.Code == problem.OutcomeUnknown {
		return problem.New(problem.Unavailable, "the journal is not confirming writes")
	}
	return failure
}
