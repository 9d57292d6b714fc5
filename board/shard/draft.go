package shard

import (
	"slices"
	"time"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/catalog"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// maxBatchBytes leaves room under the journal's limit of 1 MiB for the record that crosses it.
	maxBatchBytes = 900 << 10
	// recordBytes is the most that a record takes besides its texts.
	recordBytes = 250
)

// Draft works out one batch. It sees the state as its own earlier decisions would leave it, and changes nothing.
type Draft struct {
	// StopAfterRefusal has events refused as usual, and none taken. Decide returns nil for one that would be.
	StopAfterRefusal bool
	// Room has no limit unless the caller sets it.
	Room board.Room
	// Catalog may be nil. It tells of final periods that the shard had no need to seal.
	Catalog *catalog.Catalog

	state *State
	now   int64
	batch stored.Batch
	// bytes is at least the size of the batch's encoding.
	bytes int
	dedup deduplicator

	// These maps hold what the batch so far has changed.
	versions map[board.Incarnation]uint32
	entries  map[entryKey]draftEntry
	onces    map[entryKey]counted    // An entry's member is a onceID.
	hides    map[string]*stored.Hide // The keys are those of board.EntityKey.
	// These are nil until they are needed.
	profiles map[entityMember]*stored.Profile
	claims   map[claimKey]string

	finishedErasures uint64
	// lastSpan is the period of the last event on the board lastSpanOf. Most of a batch's events share one.
	lastSpan         calendar.Span
	lastSpanOf       *board.Definition
	lastSpanIsClosed bool
}

type entryKey struct {
	board  board.Incarnation
	period int64
	member string
}

// draftEntry is an entry as the batch so far leaves it.
type draftEntry struct {
	// standing is nil if the member has no score.
	standing   *stored.Standing
	meta       entryMeta
	rest, mass int64
	written    int64
	attempts   uint32
	segments   board.Segments
	// recomputed is the version of the last recomputation that has changed the entry, or 0.
	recomputed uint32
}

func (e draftEntry) balance() window.Balance {
	return window.Balance{Score: e.standing.GetScore(), Rest: e.rest, Mass: e.mass}
}

// Draft starts a batch at the given time. The shard may remember idLimit ids.
func (s *State) Draft(now time.Time, idLimit int) *Draft {
	d := &Draft{
		Room:     board.Unlimited{},
		state:    s,
		now:      now.UnixNano(),
		versions: map[board.Incarnation]uint32{},
		entries:  map[entryKey]draftEntry{},
		onces:    map[entryKey]counted{},
		hides:    map[string]*stored.Hide{},
	}
	d.dedup = newDeduplicator(s, &d.batch, d.now, idLimit)
	return d
}

// Expect makes room for some number of events, before the first is decided. That spares the lists their growing.
func (d *Draft) Expect(events int) {
	events = min(events, maxBatchBytes/recordBytes)
	d.entries = make(map[entryKey]draftEntry, events)
	d.batch.Records = slices.Grow(d.batch.Records, events)
}

// State is the shard as it is before this batch.
func (d *Draft) State() *State { return d.state }

// Full reports that the batch must be appended before anything more is decided.
func (d *Draft) Full() bool { return d.bytes+len(d.batch.Ids) >= maxBatchBytes }

// Batch returns what was decided, or nil if that is nothing.
func (d *Draft) Batch() *stored.Batch {
	if d.bytes == 0 && !d.dedup.changed() {
		return nil
	}
	return &d.batch
}

// Drop removes a deleted board.
func (d *Draft) Drop(incarnation board.Incarnation) {
	d.batch.Dropped = append(d.batch.Dropped, incarnation)
	d.bytes += 8
}

// Expire forgets old ids and sources, and ends the hides whose time is up. It comes before any event.
func (d *Draft) Expire() {
	d.dedup.expire()
	d.expireHides()
}

// Use journals a definition before the first record that depends on it.
func (d *Draft) Use(def *board.Definition) {
	if b := d.state.Boards.get(def.Incarnation); b != nil && b.version >= def.Version {
		return
	}
	if d.versions[def.Incarnation] >= def.Version {
		return
	}
	encoded := stored.EncodeDefinition(def)
	d.versions[def.Incarnation] = def.Version
	d.batch.Definitions = append(d.batch.Definitions, encoded)
	d.bytes += len(encoded) + 4
}

// UseEntities journals the definitions of the boards that have been given an entity since the shard last used them.
// It reports false if some did not fit in this batch.
func (d *Draft) UseEntities(boards *catalog.Catalog) (done bool) {
	for def := range boards.GivenEntity() {
		b := d.state.Boards.get(def.Incarnation)
		if b == nil || def.Version <= b.version || def.Entity == b.entity() {
			continue
		}
		if d.Full() || !d.Ready(def) {
			return false
		}
		d.Use(def)
	}
	return true
}

// Decide adds an event's record to the batch. def is the board's definition, or nil for a hide, its end or a profile.
func (d *Draft) Decide(def *board.Definition, event *stored.Event) *stored.Record {
	if event.Op == stored.Op_OP_VISIT {
		return d.decideVisits(def, event)
	}
	entity := board.Entity{Name: event.Entity}
	if def != nil {
		entity = def.Entity
	}
	if d.state.Erasures.Of(entity, event.Member) != nil {
		return refusedRecord(ErrErased)
	}
	event.Life = d.state.Erasures.life(event.Member)
	if refusal := d.state.Erasures.checkLife(entity, event); refusal != nil {
		return refusedRecord(refusal)
	}
	if refusal := event.Unusable.Problem(); refusal != nil && (def == nil || refusal.Code == problem.RateLimited) {
		return d.TurnAway(def, event, refusal)
	}
	record := &stored.Record{Event: event}
	var refusal *problem.Error
	switch {
	case event.Op == stored.Op_OP_PROFILE:
		record.Outcome, refusal = d.decideProfile(record)
	case def == nil:
		record.Outcome, refusal = d.decideHide(record)
	default:
		if noRoom := d.takeRoomForBoard(def); noRoom != nil {
			if event.Op == stored.Op_OP_DELETE { // The shard has no member of the board.
				return &stored.Record{Outcome: stored.Outcome_OUTCOME_UNCHANGED}
			}
			return d.TurnAway(def, event, noRoom)
		}
		d.Use(def)
		record.Outcome, refusal = d.decideOnBoard(def, record)
	}
	if refusal == errHeldBack {
		return nil
	}
	if refusal != nil {
		record.Outcome = stored.Outcome_OUTCOME_REFUSED
		record.Refusal = stored.RefusalOf(d.dedup.rememberRefused(event, refusal))
		record.Tally = nil
		record.NoEffect = false
	}
	return d.add(record)
}

func (d *Draft) decideOnBoard(def *board.Definition, record *stored.Record) (stored.Outcome, *problem.Error) {
	record.RuleVersion = def.Version
	switch record.Event.Op {
	case stored.Op_OP_CLAIM:
		return d.decideClaim(def, record)
	case stored.Op_OP_TIER:
		return d.decideTier(record)
	case stored.Op_OP_DISQUALIFY, stored.Op_OP_REINSTATE:
		record.Period = record.Event.Period
		record.NoEffect = true
		return stored.Outcome_OUTCOME_APPLIED, nil
	}
	decision := newScoreDecision(d, def, record)
	if record.Event.Op == stored.Op_OP_SEGMENTS {
		return decision.decideSegments()
	}
	return decision.decide()
}

// TurnAway answers an event that is refused before any rule is applied, as by a rate limit. It is not journaled.
// If the refusal is one that passes, an event that was taken before is still answered as a duplicate. def is nil if
// the board is missing.
func (d *Draft) TurnAway(def *board.Definition, event *stored.Event, refusal *problem.Error) *stored.Record {
	if def != nil && refusal.Code.Retryable() && event.Op.Domain().HasOperand() {
		taken, _ := d.dedup.takenBefore(event, idOf(event))
		if taken && d.state.Erasures.Of(def.Entity, event.Member) == nil {
			period := d.spanOf(def, event).Period
			entry := d.entry(entryKey{event.Board, period, event.Member})
			return &stored.Record{
				Event: event, Outcome: stored.Outcome_OUTCOME_DUPLICATE, Period: period, After: entry.standing,
				Attempts: &entry.attempts,
			}
		}
	}
	record := refusedRecord(d.dedup.rememberRefused(event, refusal))
	record.Event = event
	return record
}

func refusedRecord(refusal *problem.Error) *stored.Record {
	return &stored.Record{Outcome: stored.Outcome_OUTCOME_REFUSED, Refusal: stored.RefusalOf(refusal)}
}

func (d *Draft) add(record *stored.Record) *stored.Record {
	d.batch.Records = append(d.batch.Records, record)
	event := record.Event
	if event.Life == 0 {
		event.Life = d.state.Erasures.life(event.Member)
	}
	d.bytes += len(record.OnceMark) + len(record.Buckets)*bucketTotalBytes
	d.bytes += recordBytes + len(event.Member) + len(event.Id) + len(event.Source) + len(event.Meta) +
		len(event.KeyName) + len(event.Entity) + len(event.Action) + len(event.Reason) +
		len(event.Unusable.GetDetail()) + len(record.MetaChange.GetOld()) + len(record.Origin) +
		len(record.Refusal.GetDetail()) + len(event.Further) + len(record.Before.GetFurther()) +
		len(record.After.GetFurther()) + len(event.Segments) + len(record.Segments)
	for _, tag := range event.Tags {
		d.bytes += len(tag) + 2
	}
	return record
}

func (d *Draft) entry(key entryKey) draftEntry {
	if entry, changed := d.entries[key]; changed {
		return entry
	}
	t := d.state.Boards.get(key.board).find(ownKey(key.period))
	item, found := t.get(key.member)
	if !found {
		return draftEntry{}
	}
	held := unpack(item.Meta)
	return draftEntry{
		standing: t.standingOf(item), meta: held.meta, rest: held.rest, mass: held.mass,
		written: held.written, attempts: uint32(held.attempts), segments: board.Segments(held.segments),
		recomputed: uint32(held.recomputed),
	}
}

// spanOf returns the period that an event is in. It is zero on a board without periods.
func (d *Draft) spanOf(def *board.Definition, event *stored.Event) calendar.Span {
	if def.Periods == nil {
		return calendar.Span{}
	}
	if at := event.Time(); def != d.lastSpanOf || at < d.lastSpan.Start || at >= d.lastSpan.End {
		periods := calendar.Of(def)
		d.lastSpan = periods.Span(periods.At(at))
		d.lastSpanOf = def
		d.lastSpanIsClosed = d.isClosed(def, d.lastSpan)
	}
	return d.lastSpan
}

// takeRoomForBoard reserves what the shard needs for a board that it has nothing of yet.
func (d *Draft) takeRoomForBoard(def *board.Definition) *problem.Error {
	if d.state.Boards.Holds(def.Incarnation) || d.versions[def.Incarnation] != 0 {
		return nil
	}
	return d.Room.Take(boardBytes + tableBytes + entryBytes)
}
