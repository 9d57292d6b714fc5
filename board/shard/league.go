package shard

import (
	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

// tierEntry is a member's entry in a league's table of tiers. A member who has none is in the first tier.
type tierEntry struct {
	// tier holds from a period on, and previous before that.
	tier, previous int
	from           int64
	// isChosen says that an administrator has set the tier.
	isChosen bool
}

// The stored form has from as its tie time, and the other fields in the bytes of its score.
const (
	previousTierShift = 8
	tierMask          = 1<<previousTierShift - 1
	chosenTierBit     = 1 << 16
)

func tierEntryOf(item ranking.Item) tierEntry {
	return tierEntry{
		tier: int(item.Score & tierMask), previous: int(item.Score >> previousTierShift & tierMask),
		from: item.Tie, isChosen: item.Score&chosenTierBit != 0,
	}
}

func (e tierEntry) key(member string) ranking.Key {
	key := ranking.Key{Score: int64(e.tier | e.previous<<previousTierShift), Tie: e.from, Member: member}
	if e.isChosen {
		key.Score |= chosenTierBit
	}
	return key
}

func (b *boardState) tierEntry(member string) tierEntry {
	item, _ := b.find(tiersKey()).get(member)
	return tierEntryOf(item)
}

func (e tierEntry) tierIn(period int64) int {
	if period < e.from {
		return e.previous
	}
	return e.tier
}

// applyTier can be repeated, as an event gives the tier itself and not a step. An administrator's choice for a period
// stands against a move into that period.
func (b *boardState) applyTier(event *stored.Event) {
	entry := b.tierEntry(event.Member)
	next := tierEntry{
		tier: int(event.Operand), previous: entry.tierIn(event.Period - 1),
		from: event.Period, isChosen: event.Op == stored.Op_OP_TIER,
	}
	switch {
	case entry.from > next.from:
		entry.previous = next.tier
	case entry.from < next.from || next.isChosen || !entry.isChosen:
		entry = next
	}
	b.ensureTable(tiersKey()).set(entry.key(event.Member), nil, false)
}

// takeBackMoves undoes the moves of the periods after one, which are open again.
func (b *boardState) takeBackMoves(lastFinal int64) {
	tiers := b.find(tiersKey())
	var keys []ranking.Key
	for item := range tiers.all().From(0) {
		if entry := tierEntryOf(item); entry.from > lastFinal+1 && !entry.isChosen {
			keys = append(keys, tierEntry{tier: entry.previous}.key(string(item.Member)))
		}
	}
	for _, key := range keys {
		tiers.set(key, nil, false)
	}
}

func (d *Draft) decideTier(record *stored.Record) (stored.Outcome, *problem.Error) {
	record.Period = record.Event.Period
	if refusal := d.Room.Take(entryBytes + len(record.Event.Member)); refusal != nil {
		return 0, refusal
	}
	return stored.Outcome_OUTCOME_APPLIED, nil
}

// Move gives a member their tier for the periods after one that has ended.
func (d *Draft) Move(def *board.Definition, ended int64, member string, tier int) {
	b := d.state.Boards.get(def.Incarnation)
	// A member who has been erased since the standings were read must not be named again.
	if _, isRanked := b.find(ownKey(ended)).get(member); !isRanked || ended <= b.progress().GetMoved() {
		return
	}
	d.add(&stored.Record{Outcome: stored.Outcome_OUTCOME_APPLIED, Event: &stored.Event{
		Board: def.Incarnation, Member: member, Op: stored.Op_OP_MOVE, Operand: int64(tier), Period: ended + 1,
	}})
}

// AwaitingSeats lists the tables in which some member is unseated, in no order.
func (bs *Boards) AwaitingSeats() (ids []board.TableID) {
	for t := range bs.awaitingSeats {
		if t.unseated() != nil {
			ids = append(ids, t.id())
		}
	}
	return ids
}

// unseated returns nil if all the visible members are seated.
func (t *table) unseated() *ranking.Index {
	if t == nil {
		return nil
	}
	return t.visible.Subset(string(board.Unseated))
}

// Unseated lists up to limit members who wait for a cohort in a period, by their tiers. It reports false if there are
// some whose tiers are not known yet, because the moves of the period before have yet to be made.
func (bs *Boards) Unseated(def *board.Definition, period int64, limit int) (byTier [][]string, known bool) {
	b := bs.get(def.Incarnation)
	unseated := b.find(ownKey(period)).unseated()
	if unseated == nil {
		return nil, true
	}
	if periods := calendar.Of(def); period > periods.First() && b.progress().GetMoved() < periods.Previous(period) {
		return nil, false
	}
	byTier = make([][]string, len(def.League.Tiers))
	for item := range unseated.All() {
		member := string(item.Member)
		tier := b.tierEntry(member).tierIn(period)
		byTier[tier] = append(byTier[tier], member)
		limit--
		if limit == 0 {
			break
		}
	}
	return byTier, true
}

// Seat puts a member in a cohort, and reports whether they were still waiting for one.
func (d *Draft) Seat(def *board.Definition, period int64, member string, cohort board.Cohort) bool {
	segments := d.entry(entryKey{def.Incarnation, period, member}).segments
	if !segments.Has(board.Unseated) {
		return false
	}
	d.add(&stored.Record{
		Event:    &stored.Event{Board: def.Incarnation, Member: member, Op: stored.Op_OP_SEAT},
		Outcome:  stored.Outcome_OUTCOME_APPLIED,
		Period:   period,
		Segments: []byte(segments.With(board.SegmentsOf(cohort.Segment()))),
	})
	return true
}

// applySeat leaves the member as hidden or as visible as they are, since the table may be sealed.
func (b *boardState) applySeat(record *stored.Record) {
	member := record.Event.Member
	t := b.find(ownKey(record.Period))
	item, found := t.get(member)
	if !found {
		return
	}
	notes := unpack(item.Meta)
	notes.segments = record.Segments
	t.set(item.Key(), notes.pack(), t.isHidden(member))
	if t.unseated() == nil {
		delete(b.boards.awaitingSeats, t)
	}
}
