package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/shard"
	"github.com/rungdb/rung/query"
	"github.com/rungdb/rung/ranking"
	"github.com/rungdb/rung/replica"
)

const (
	membersPerBoard  = 6
	maxAddsPerMember = 60
)

// member is what the callers know of one member. Each add has a bit of its own, so a score shows exactly which adds
// have counted, and an add that counts twice carries into a wrong bit.
type member struct {
	name, board string
	shard       int
	adds        int
	// acknowledged has the bits of the adds that were acknowledged. voiding and voided have those whose voids have been
	// sent, and acknowledged.
	acknowledged, voiding, voided int64
	// hidden is as of the last acknowledged change. changes is odd while another is under way.
	hidden  bool
	changes int
	// profile is the last version that was acknowledged, and profileSent the last that was sent.
	profile, profileSent int
}

// model is the naive account of what the region must show.
type model struct {
	world   *world
	boards  int
	members []*member
	// closed is the last period that has been closed, and sealing lists the shards that have yet to be told.
	closed  int64
	closing bool
	sealing []int
	// sealed has each member's score in a sealed period as it was first seen, and messages each message's hash.
	sealed   map[sealedScore]int64
	messages map[slotSequence]uint64
	games    games
}

type sealedScore struct {
	member string
	period int64
}

type slotSequence struct {
	slot     int
	sequence uint64
}

func newModel(w *world) *model {
	m := &model{world: w, sealed: map[sealedScore]int64{}, messages: map[slotSequence]uint64{}, games: newGames()}
	for _, name := range []string{plainBoard, seasonalBoard} {
		for i := range membersPerBoard {
			id := fmt.Sprint(name, "-", i)
			m.members = append(m.members, &member{name: id, board: name, shard: board.ShardOf(id, w.layout.Shards)})
		}
	}
	return m
}

func (m *model) copyMembers() (copies []member) {
	for _, each := range m.members {
		copies = append(copies, *each)
	}
	return copies
}

// nextOperation may return nil.
func (m *model) nextOperation() *operation {
	w := m.world
	if len(m.sealing) > 0 {
		op := &operation{kind: seal, slot: m.sealing[0], period: m.closed}
		m.sealing = m.sealing[1:]
		return op
	}
	who := pick(w.random, m.members)
	if op := m.nextGameOperation(who); op != nil {
		return op
	}
	op := &operation{slot: who.shard, member: who}
	lastAdd := int64(1) << max(who.adds-1, 0)
	switch roll := w.random.IntN(100); {
	case roll < 2 && !m.closing:
		m.closing = true
		return &operation{kind: closePeriod, slot: w.layout.Shards, period: m.closed + 1}
	case roll < 8 && who.board == plainBoard && who.changes%2 == 0:
		op.kind = hide
		who.changes++
	case roll < 20 && who.board == plainBoard && who.acknowledged&^who.voiding&lastAdd != 0:
		op.kind = void
		op.bit = lastAdd
		who.voiding |= lastAdd
	case who.adds < maxAddsPerMember:
		op.kind = add
		op.bit = 1 << who.adds
		who.adds++
	default:
		return nil
	}
	return op
}

// acknowledge takes an operation that was refused too. An earlier attempt at it may have counted.
func (m *model) acknowledge(op *operation) {
	summary := &m.world.summary
	switch {
	case op.kind == closePeriod:
		m.closing = false
		if op.succeeded {
			summary.Closes++
			m.closed = op.period
			for number := range m.world.layout.Shards {
				m.sealing = append(m.sealing, number)
			}
		}
	case !op.succeeded:
		if op.kind == hide || op.kind == add && op.member.board == plainBoard {
			fail("an event of %s is refused for no reason", op.member.name)
		}
	case op.kind >= takeSeat:
		m.acknowledgeGame(op)
	case op.kind == define:
		m.boards++
	case op.kind == add:
		summary.Writes++
		op.member.acknowledged |= op.bit
	case op.kind == void:
		summary.Voids++
		op.member.voided |= op.bit
	case op.kind == hide:
		summary.Hides++
		op.member.hidden = !op.member.hidden
		op.member.changes++
	}
}

// checkMessage fails if two nodes, or one node at two times, apply different messages at one sequence.
func (m *model) checkMessage(s *slot, message replica.Message) {
	key := slotSequence{s.number, message.At.Sequence}
	hash := xxh3.Hash(message.Payload)
	first, known := m.messages[key]
	if known && first != hash {
		fail("%s applies another message %d of slot %d than was applied before", s.node.name, key.sequence, key.slot)
	}
	if !known {
		m.messages[key] = hash
		m.world.summary.Digest = xxh3.HashSeed(message.Payload, m.world.summary.Digest)
	}
}

// source reads the shards of one table that a node holds. It must be released.
func source(n *node, table board.Table) *query.Shards {
	return query.NewShards(table.Def, n.world.layout.Shards, func(number int) *ranking.Index {
		if state, isHeld := n.slots[number].state.(*shard.State); isHeld {
			return state.Boards.Index(table)
		}
		return nil
	})
}

// checkRead compares what a node shows with what had been acknowledged before the read, and has been sent since.
func (m *model) checkRead(n *node, before []member) {
	boards := n.boards()
	plain := boards.Get(board.KindBoard, plainBoard)
	seasonal := boards.Get(board.KindBoard, seasonalBoard)
	if plain == nil || seasonal == nil {
		fail("%s lacks a board that was acknowledged", n.name)
	}
	checkProfiles(n, before)
	scores := map[string]int64{}
	m.readTable(n, board.Table{Def: plain}, scores)
	for period := int64(1); period <= m.closed+2; period++ {
		m.readTable(n, board.Table{Def: seasonal, Period: period}, scores)
	}
	for i, now := range m.members {
		then := before[i]
		score, isShown := scores[now.name]
		mayBeHidden := then.hidden || now.changes != then.changes || now.changes%2 == 1
		mustBeHidden := then.hidden && now.changes == then.changes && now.changes%2 == 0
		required := then.acknowledged &^ now.voiding
		allowed := (int64(1)<<now.adds - 1) &^ then.voided
		switch {
		case n.slots[now.shard].state == nil || !isShown && mayBeHidden:
		case isShown && mustBeHidden:
			fail("%s shows %s, who is hidden", n.name, now.name)
		case required&^score != 0 || score&^allowed != 0:
			fail("%s shows %s with the adds %b; it must have %b, and may have %b", n.name, now.name, score, required,
				allowed)
		}
	}
}

// readTable adds a table's scores to some totals, and checks its top and ranks against those scores.
func (m *model) readTable(n *node, table board.Table, totals map[string]int64) {
	ctx := context.Background()
	shards := source(n, table)
	defer shards.Release()
	var names []string
	for _, each := range m.members {
		if each.board == table.Def.Name {
			names = append(names, each.name)
		}
	}
	found, err := query.Members(ctx, shards, names, board.Competition)
	must(err)
	top, err := query.Top(ctx, shards, 0, membersPerBoard, board.Competition)
	must(err)
	scores := map[string]int64{}
	for _, e := range found.Entries {
		scores[e.Member] = e.Score
		totals[e.Member] += e.Score
	}
	sorted := slices.Sorted(maps.Values(scores))
	slices.Reverse(sorted)
	if len(top.Entries) != len(sorted) {
		fail("the top on %s has %d of %d members", n.name, len(top.Entries), len(sorted))
	}
	for place, e := range slices.Concat(top.Entries, found.Entries) {
		wrongPlace := place < len(sorted) && e.Score != sorted[place]
		if wrongPlace || e.Score != scores[e.Member] || e.Ranks[board.Competition] != 1+slices.Index(sorted, e.Score) {
			fail("%s ranks %+v among the scores %v", n.name, e, sorted)
		}
	}
	m.checkSealed(n, table, scores)
	if table.Def.Name == plainBoard {
		checkTeams(n, table, top.Entries)
	} else {
		m.checkLeague(n, table.Period, top.Entries)
	}
}

// checkSealed fails if a score changes after its shard has sealed the period.
func (m *model) checkSealed(n *node, table board.Table, scores map[string]int64) {
	for _, each := range m.members {
		state, isHeld := n.slots[each.shard].state.(*shard.State)
		if table.Period == 0 || each.board != seasonalBoard || !isHeld ||
			state.Survey(table.Def.Incarnation).Sealed < table.Period {
			continue
		}
		key := sealedScore{each.name, table.Period}
		if first, known := m.sealed[key]; known && first != scores[each.name] {
			fail("%s shows %d for %+v, which was sealed with %d", n.name, scores[each.name], key, first)
		}
		m.sealed[key] = scores[each.name]
	}
}
