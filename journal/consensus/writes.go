package consensus

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rungdb/rung/journal/storage"
)

// writes merges what Raft wants stored, so that one write is under way at a time and the next has all that came
// meanwhile. Raft's responses to a request are released only when it, and all before it, are on disk.
type writes struct {
	log *storage.Log
	// term and vote are the last that Raft has asked for.
	term, vote, commit uint64

	underWay, waiting pendingWrite
}

type pendingWrite struct {
	// write is nil if nothing needs the disk.
	write     *storage.Write
	responses []*raftpb.Message
}

func (w *writes) busy() bool { return w.underWay.write != nil }

// add takes a MsgStorageAppend. A commit index alone is not worth a write, as a leader tells it again.
func (w *writes) add(request *raftpb.Message) {
	changesVote := request.Term != nil && (request.GetTerm() != w.term || request.GetVote() != w.vote)
	if request.Term != nil {
		w.term = request.GetTerm()
		w.vote = request.GetVote()
		w.commit = request.GetCommit()
	}
	w.waiting.responses = append(w.waiting.responses, request.Responses...)
	if request.Snapshot != nil {
		w.waiting.write = &storage.Write{Snapshot: request.Snapshot}
	}
	if w.waiting.write == nil && (changesVote || len(request.Entries) > 0) {
		w.waiting.write = new(storage.Write)
	}
	if w.waiting.write != nil {
		w.waiting.write.Append(request.Entries)
	}
}

// released returns the responses that wait for no write.
func (w *writes) released() (responses []*raftpb.Message) {
	if !w.busy() && w.waiting.write == nil {
		responses = w.waiting.responses
		w.waiting.responses = nil
	}
	return responses
}

// next returns the write to begin, or nil.
func (w *writes) next() *storage.Write {
	write := w.waiting.write
	if w.busy() || write == nil {
		return nil
	}
	write.Term = w.term
	write.Vote = w.vote
	write.Commit = w.commit
	w.log.Prepare(write)
	w.underWay = w.waiting
	w.waiting = pendingWrite{}
	return write
}

// finish ends the write under way.
func (w *writes) finish() pendingWrite {
	done := w.underWay
	w.underWay = pendingWrite{}
	w.log.Saved(done.write)
	return done
}
