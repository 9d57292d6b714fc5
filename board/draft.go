package board

import (
	"math"
	"time"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// draftBytes leaves room under the journal's 1 MiB for the record that crosses it.
	draftBytes = 900 << 10
	// recordBytes is at least what a record takes besides its texts.
	recordBytes = 250
	// expiriesPerBatch bounds how long one tick holds the shard's lock.
	expiriesPerBatch = 20_000
	unhidesPerBatch  = 256
)

// Draft works out one batch. It sees the state as its own earlier decisions would leave it, and
// changes nothing.
type Draft struct {
	state   *State
	now     int64
	idLimit int
	batch   stored.Batch
	bytes   int

	versions map[Incarnation]uint32
	entries  map[entryKey]draftEntry
	ids      map[idKey]uint32
	seqs     map[string]uint64
	hides    map[string]*stored.Hide
	tallies  map[entryKey]*stored.Tally
	onces    map[entryKey]bool // by onceID
	erased   uint64
	spanOf   *Definition
	span     Span
	// StopAfterRefusal has events refused as usual, and none taken: Decide returns nil for one that would be.
	StopAfterRefusal bool
	// Room has no limit unless the caller sets it.
	Room Room
}

// draftEntry is an entry as the batch so far leaves it.
type draftEntry struct {
	standing *stored.Standing // nil if the member has no score
	meta     entryMeta
}

type entryKey struct {
	board  Incarnation
	period int64
	member string
}

// Draft starts a batch at the given time. The shard may remember idLimit ids.
func (s *State) Draft(now time.Time, idLimit int) *Draft {
	return &Draft{
		state: s, now: now.UnixNano(), idLimit: idLimit, Room: unlimited{},
		versions: map[Incarnation]uint32{},
		entries:  map[entryKey]draftEntry{},
		ids:      map[idKey]uint32{},
		seqs:     map[string]uint64{},
		tallies:  map[entryKey]*stored.Tally{},
		onces:    map[entryKey]bool{},
		hides:    map[string]*stored.Hide{},
	}
}

// Full reports that the batch must be appended before anything more is decided.
func (d *Draft) Full() bool { return d.bytes >= draftBytes }

// Batch returns what was decided, or nil if that is nothing.
func (d *Draft) Batch() *stored.Batch {
	if d.bytes == 0 && d.batch.ForgetIds == 0 && d.batch.ForgetSourcesBefore == 0 {
		return nil
	}
	return &d.batch
}

// Drop removes a deleted board.
func (d *Draft) Drop(board Incarnation) {
	d.batch.Dropped = append(d.batch.Dropped, board)
	d.bytes += 8
}

// Expire decides what the passing of time has caused. It comes before any event.
func (d *Draft) Expire() {
	s := d.state
	forget := s.ids.olderThan(d.now - int64(IDLifetime))
	if excess := s.ids.len() - d.idLimit; excess > forget {
		forget = min(excess, s.ids.olderThan(d.now-int64(IDMinimumAge)))
	}
	d.batch.ForgetIds = uint32(min(forget, expiriesPerBatch))
	if before := d.now - int64(SourceLifetime); s.sources.oldest <= before-int64(sourceSweep) {
		d.batch.ForgetSourcesBefore = before
	}
	d.expireHides()
	d.redateIDs()
}

// Due is when Expire or Age next has work, in Unix nanoseconds.
func (s *State) Due(idLimit int) int64 {
	due := int64(math.MaxInt64)
	if s.ids.len() > 0 {
		age := IDLifetime
		if s.ids.len() > idLimit {
			age = IDMinimumAge
		}
		due = s.ids.arrivalAt(0) + int64(age)
	}
	if s.sources.marks.Len() > 0 {
		due = min(due, s.sources.oldest+int64(SourceLifetime+sourceSweep))
	}
	if h, ok := s.hides.byEnd.Min(); ok {
		due = min(due, *h.Until)
	}
	if next, ok := s.schedule.Min(); ok {
		due = min(due, next.due)
	}
	return due
}

// Decide adds an event's record to the batch. def is the board's definition, or nil for hiding.
func (d *Draft) Decide(def *Definition, e *stored.Event) *stored.Record {
	if e.Op == stored.Op_OP_VISIT {
		return d.visit(def, e)
	}
	r := &stored.Record{Event: e}
	var refusal *problem.Error
	entity := EntityOf(def)
	if def == nil {
		entity.Name = e.Entity
	}
	if d.state.ErasureIn(entity, e.Member) != nil {
		return &stored.Record{Outcome: stored.Outcome_OUTCOME_REFUSED, Refusal: stored.RefusalOf(ErrErased)}
	}
	if early := e.Unusable.Problem(); early != nil && (def == nil || early.Code == problem.RateLimited) {
		return d.TurnAway(def, e, early)
	}
	if def == nil {
		r.Outcome, refusal = d.decideHide(r)
	} else {
		full := d.takeRoomForBoard(def)
		if full != nil && e.Op == stored.Op_OP_DELETE {
			return &stored.Record{Outcome: stored.Outcome_OUTCOME_UNCHANGED} // The shard has no member of the board.
		}
		if full != nil {
			return d.TurnAway(def, e, full)
		}
		d.Use(def)
		r.RuleVersion, r.Period = def.Version, d.periodOf(def, e)
		entry := d.entry(r)
		r.Before, r.After = entry.standing, entry.standing
		r.Outcome, refusal = d.decideScore(def, r, entry.meta)
	}
	if refusal == errHeld {
		return nil
	} else if refusal != nil {
		refusal = d.rememberRefused(e, refusal)
		r.Outcome, r.Refusal, r.Tally, r.NoEffect = stored.Outcome_OUTCOME_REFUSED, stored.RefusalOf(refusal), nil, false
	}
	return d.add(r)
}

var (
	errHeld      = problem.New(problem.Busy, "held back")
	errTableFull = problem.New(problem.LimitReached, "the board or counter has its limit of 16 GiB of ids and meta in one shard")
)

func (d *Draft) add(r *stored.Record) *stored.Record {
	e := r.Event
	d.batch.Records = append(d.batch.Records, r)
	d.bytes += recordBytes + len(e.Member) + len(e.Id) + len(e.Source) + len(e.Meta) + len(e.KeyName) +
		len(r.MetaChange.GetOld()) +
		len(e.Entity) + len(e.Action) + len(e.Reason) + len(r.Origin) + len(e.Unusable.GetDetail()) + len(r.Refusal.GetDetail())
	for _, tag := range e.Tags {
		d.bytes += len(tag) + 2
	}
	return r
}

// Use journals a definition before the first record that depends on it.
func (d *Draft) Use(def *Definition) {
	if b := d.state.boards[def.Incarnation]; b != nil && b.version >= def.Version || d.versions[def.Incarnation] >= def.Version {
		return
	}
	encoded := encode(def)
	d.versions[def.Incarnation] = def.Version
	d.batch.Definitions = append(d.batch.Definitions, encoded)
	d.bytes += len(encoded) + 4
}

func (d *Draft) entry(r *stored.Record) draftEntry {
	e := r.Event
	if entry, ok := d.entries[entryKey{e.Board, r.Period, e.Member}]; ok {
		return entry
	}
	b := d.state.boards[e.Board]
	if it, ok := b.find(tableKey{period: r.Period}).get(e.Member); ok {
		return draftEntry{b.direction.standing(it), unpack(it.Meta).meta}
	}
	return draftEntry{}
}

// decideScore sets r.After if the event is taken. A refused event is decided afresh when it is sent again.
func (d *Draft) decideScore(def *Definition, r *stored.Record, meta entryMeta) (stored.Outcome, *problem.Error) {
	e := r.Event
	// An event that was taken before can be ahead of a clock that has been set back since.
	unusable := e.Unusable.Problem()
	if unusable != nil && unusable.Code != problem.FutureTime {
		return 0, unusable
	}
	var id eventID
	if e.Id != "" {
		id = idOf(e)
	}
	if seen, refusal := d.takenBefore(e, id); seen || refusal != nil {
		return stored.Outcome_OUTCOME_DUPLICATE, refusal
	}
	if unusable != nil {
		return 0, unusable
	}
	if refusal := d.checkTime(def, r); refusal != nil {
		return 0, refusal
	}
	after, once, refusal := d.evaluate(def, r)
	if refusal == nil && d.StopAfterRefusal {
		refusal = errHeld
	}
	if refusal == nil {
		refusal = d.takeRoom(def, r, meta, once)
	}
	if refusal == nil {
		refusal = d.remember(r, id)
	}
	if refusal != nil {
		return 0, refusal
	}
	key := entryKey{e.Board, r.Period, e.Member}
	if once && !r.NoEffect {
		d.markOnce(def, r)
	}
	if r.NoEffect {
		return stored.Outcome_OUTCOME_UNCHANGED, nil
	}
	if r.Tally != nil {
		d.tallies[key] = r.Tally
	}
	d.entries[key] = draftEntry{after, changeMeta(r, meta, after)}
	if after == r.Before {
		return stored.Outcome_OUTCOME_UNCHANGED, nil
	}
	r.After = after
	return stored.Outcome_OUTCOME_APPLIED, nil
}

func (d *Draft) evaluate(def *Definition, r *stored.Record) (after *stored.Standing, once bool, refusal *problem.Error) {
	if r.Event.Op == stored.Op_OP_ACTION {
		if once, refusal = d.weigh(def, r); refusal != nil || r.NoEffect {
			return r.Before, once, refusal
		}
	}
	if def.Window != nil && r.Event.Op != stored.Op_OP_DELETE {
		after, refusal = d.tally(def, r)
	} else {
		after, refusal = evaluate(def, r.Event, r.Before)
	}
	return after, once, refusal
}

// remember makes room for an event that the rules have taken.
func (d *Draft) remember(r *stored.Record, id eventID) *problem.Error {
	s, e := d.state, r.Event
	full := func(origin string) bool {
		t := s.boards[e.Board].find(tableKey{r.Period, origin})
		return t != nil && t.visible.Full()
	}
	if e.Op != stored.Op_OP_DELETE && full("") || e.Op == stored.Op_OP_ACTION && full(onceKey.origin) {
		return errTableFull
	}
	return d.rememberTaken(e, id)
}
