package consensus

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/rungdb/rung/internal/wire"
)

// changeAgainAfter is how many ticks a leader waits for a change of membership to be committed.
const changeAgainAfter = 20

// seats is what a member knows of the journal nodes, and the leader's rule for changing the membership.
//
// A node with a new id becomes a learner. Once it has caught up it takes the vote of its seat's old id, in one joint
// change, so the number of voters stays the same. A new region has one voter, and gives the other seats their votes
// together.
type seats struct {
	self  uint64
	conf  *raftpb.ConfState
	heard []heardStatus
	// These are the leader's. A learner has caught up when it has what was committed one tick ago.
	lastCommit   uint64
	nextChangeAt int
}

type heardStatus struct {
	status *wire.SeatStatus
	tick   int
}

func newSeats(self uint64, count int, conf *raftpb.ConfState) seats {
	return seats{self: self, conf: conf, heard: make([]heardStatus, count)}
}

func (s *seats) isVoter() bool { return slices.Contains(s.conf.Voters, s.self) }
func (s *seats) isSoleVoter() bool {
	return s.isVoter() && len(s.conf.Voters)+len(s.conf.VotersOutgoing) == 1
}
func (s *seats) areFilled() bool { return len(s.conf.Voters) == len(s.heard) }

func (s *seats) changed(conf *raftpb.ConfState) {
	s.conf = conf
	s.nextChangeAt = 0
}

func (s *seats) hear(status *wire.SeatStatus, now int) {
	if seat := SeatOf(status.Node); seat >= 1 && seat <= len(s.heard) {
		s.heard[seat-1] = heardStatus{status: status, tick: now}
	}
}

// current returns nil for a seat that has been silent.
func (s *seats) current(seat, now int) *wire.SeatStatus {
	if heard := s.heard[seat-1]; now-heard.tick <= silentAfter {
		return heard.status
	}
	return nil
}

// lackRoom reports that full disks are why no majority can store a batch.
func (s *seats) lackRoom(now int) bool {
	full, able := 0, 0
	for seat := 1; seat <= len(s.heard); seat++ {
		if status := s.current(seat, now); status.GetDiskFull() {
			full++
		} else if status != nil {
			able++
		}
	}
	return full > 0 && able <= len(s.heard)/2
}

// successor returns the voter with room on its disk that has most of the log, if there is one.
func (s *seats) successor(node *raft.RawNode, now int) (best uint64) {
	var bestMatch uint64
	node.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		status := s.current(SeatOf(id), now)
		able := id != s.self && kind == raft.ProgressTypePeer && status.GetNode() == id && !status.DiskFull
		if able && progress.Match > bestMatch {
			best, bestMatch = id, progress.Match
		}
	})
	return best
}

// nextChange is called by the leader at each tick, and mostly returns nil.
func (s *seats) nextChange(node *raft.RawNode, now int) *raftpb.ConfChangeV2 {
	if now < s.nextChangeAt || len(s.conf.VotersOutgoing) > 0 {
		return nil
	}
	changes := s.admitLearner(now)
	if len(changes) == 0 && len(s.conf.Learners) > 0 {
		changes = s.promoteLearners(node)
	}
	if len(changes) == 0 {
		return nil
	}
	s.nextChangeAt = now + changeAgainAfter
	return &raftpb.ConfChangeV2{Changes: changes}
}

func (s *seats) admitLearner(now int) []*raftpb.ConfChangeSingle {
	for seat := 1; seat <= len(s.heard); seat++ {
		id := s.current(seat, now).GetNode()
		isKnown := slices.Contains(s.conf.Voters, id) || slices.Contains(s.conf.Learners, id)
		if id != 0 && seat != SeatOf(s.self) && !isKnown {
			return append(removals(s.conf.Learners, seat), change(raftpb.ConfChangeAddLearnerNode, id))
		}
	}
	return nil
}

func (s *seats) promoteLearners(node *raft.RawNode) (changes []*raftpb.ConfChangeSingle) {
	var caughtUp []uint64
	node.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		if kind == raft.ProgressTypeLearner && progress.Match > 0 && progress.Match >= s.lastCommit &&
			s.lastCommit > 0 {
			caughtUp = append(caughtUp, id)
		}
	})
	s.lastCommit = node.BasicStatus().GetCommit()
	if s.areFilled() {
		caughtUp = caughtUp[:min(len(caughtUp), 1)]
	} else if len(s.conf.Voters)+len(caughtUp) < len(s.heard) {
		return nil
	}
	for _, id := range caughtUp {
		changes = append(changes, change(raftpb.ConfChangeAddNode, id))
		changes = append(changes, removals(s.conf.Voters, SeatOf(id))...)
	}
	return changes
}

// removals removes those of some ids that belong to a seat.
func removals(ids []uint64, seat int) (changes []*raftpb.ConfChangeSingle) {
	for _, id := range ids {
		if SeatOf(id) == seat {
			changes = append(changes, change(raftpb.ConfChangeRemoveNode, id))
		}
	}
	return changes
}

func change(kind raftpb.ConfChangeType, id uint64) *raftpb.ConfChangeSingle {
	return &raftpb.ConfChangeSingle{Type: kind.Enum(), NodeId: &id}
}
