package sim

import (
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/query"
)

// The plain board has a second column and a segment. Each add takes from the second column what it adds to the first,
// and moves its member to one of the teams. The seasonal board has a league, and limits attempts. Its members claim a
// reward, and all members change their profiles.
const (
	cohortSize      = 2
	attemptsAllowed = 8
)

var teams = []board.Segment{board.SegmentOf(0, "red"), board.SegmentOf(0, "blue")}

// games is the model of the state that those rules add.
type games struct {
	// toSeat has the seats that the catalog has given, and that shards have yet to be told of.
	toSeat []*operation
	// cohorts has each member's cohort as it was first seen.
	cohorts map[sealedScore]board.Cohort
	claimed map[string]bool
}

func newGames() games {
	return games{cohorts: map[sealedScore]board.Cohort{}, claimed: map[string]bool{}}
}

func rulesOf(name string) *board.Definition {
	if name == plainBoard {
		return &board.Definition{Name: name, Columns: make([]board.Column, 2), Segments: []string{"team"}}
	}
	league := &board.League{Tiers: []string{"only"}, Size: cohortSize}
	return &board.Definition{Name: name, Periods: new(board.Reset), League: league, Attempts: attemptsAllowed}
}

// nextGameOperation may return nil.
func (m *model) nextGameOperation(who *member) *operation {
	w := m.world
	if len(m.games.toSeat) > 0 {
		op := m.games.toSeat[0]
		m.games.toSeat = m.games.toSeat[1:]
		return op
	}
	switch roll := w.random.IntN(100); {
	case roll < 8 && who.board == seasonalBoard:
		return &operation{kind: takeSeat, slot: w.layout.Shards, member: who, period: m.closed + 1}
	case roll < 12 && who.board == seasonalBoard:
		return &operation{kind: claim, slot: who.shard, member: who, bit: w.random.Int64()}
	case roll < 16 && who.profileSent == who.profile:
		who.profileSent++
		return &operation{kind: setProfile, slot: who.shard, member: who}
	}
	return nil
}

func (op *operation) decideTakeSeat(edit *catalog.Edit) {
	def := edit.Catalog.Get(board.KindBoard, seasonalBoard)
	result := edit.Decide(catalog.TakeSeats{Board: def.Incarnation, Period: op.period, Count: 1}, "")
	op.cohort = def.League.CohortOfSeat(0, result.FirstSeat)
	op.succeeded = result.Err == nil
	op.final = true
}

// decideGame takes an event that has its arrival.
func (op *operation) decideGame(draft *shard.Draft, def *board.Definition, event *stored.Event) bool {
	event.Member = op.member.name
	switch op.kind {
	case seat:
		return draft.Seat(def, op.period, op.member.name, op.cohort)
	case claim:
		event.Board = def.Incarnation
		event.Op = stored.Op_OP_CLAIM
		event.Id = op.id()
		event.Period = 1
		return draft.Decide(def, event).Refusal == nil
	}
	event.Op = stored.Op_OP_PROFILE
	event.Meta = profileOf(op.member.profileSent)
	return draft.Decide(nil, event).Refusal == nil
}

// profileOf has a fixed width, so that later profiles sort later.
func profileOf(version int) []byte { return fmt.Appendf(nil, `{"version":"%06d"}`, version) }

func (m *model) acknowledgeGame(op *operation) {
	switch op.kind {
	case takeSeat:
		next := &operation{kind: seat, slot: op.member.shard, member: op.member, period: op.period, cohort: op.cohort}
		m.games.toSeat = append(m.games.toSeat, next)
	case seat:
		m.world.summary.Seats++
	case claim:
		if m.games.claimed[op.member.name] {
			fail("the reward of %s is claimed twice", op.member.name)
		}
		m.games.claimed[op.member.name] = true
	case setProfile:
		op.member.profile++
	}
}

// checkProfiles fails if a node shows a profile that is older than one which was acknowledged before the read.
func checkProfiles(n *node, before []member) {
	for _, then := range before {
		state, isHeld := n.slots[then.shard].state.(*shard.State)
		if isHeld && then.profile > 0 && state.Profiles.Get("", then.name) < string(profileOf(then.profile)) {
			fail("%s has lost profile %d of %s", n.name, then.profile, then.name)
		}
	}
}

// checkTeams takes the plain board's entries in order. Each must be in exactly its own team's ranking.
func checkTeams(n *node, table board.Table, entries []board.Entry) {
	for _, e := range entries {
		if e.Further != board.FurtherOf(-e.Score) || e.Segments == "" {
			fail("%s shows %+v, whose columns or segments do not follow from its adds", n.name, e)
		}
	}
	for _, team := range teams {
		table.Segment = team
		shards := source(n, table)
		top, err := query.Top(context.Background(), shards, 0, membersPerBoard, board.Ordinal)
		shards.Release()
		must(err)
		want := slices.DeleteFunc(slices.Clone(entries), func(e board.Entry) bool { return !e.Segments.Has(team) })
		if !slices.EqualFunc(top.Entries, want, func(a, b board.Entry) bool { return a.Member == b.Member }) {
			fail("%s ranks %+v in team %s, want %+v", n.name, top.Entries, team.Value(), want)
		}
	}
}

// checkLeague fails if a member has had too many attempts or two seats, or if a cohort has had too many members.
func (m *model) checkLeague(n *node, period int64, entries []board.Entry) {
	for _, e := range entries {
		if bits.OnesCount64(uint64(e.Score)) > attemptsAllowed {
			fail("%s shows %s with the adds %b, which are too many", n.name, e.Member, e.Score)
		}
		cohort, seated := e.Segments.Cohort()
		key := sealedScore{e.Member, period}
		first, known := m.games.cohorts[key]
		if seated && known && cohort != first {
			fail("%s shows %s in cohort %d, who was seated in %d", n.name, e.Member, cohort.Number, first.Number)
		}
		if !seated || known {
			continue
		}
		m.games.cohorts[key] = cohort
		members := 0
		for other, theirs := range m.games.cohorts {
			if other.period == period && theirs == cohort {
				members++
			}
		}
		if members > cohortSize {
			fail("cohort %d of period %d has %d members", cohort.Number, period, members)
		}
	}
}
