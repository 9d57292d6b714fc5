package shard

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/board/calendar"
	"github.com/rungdb/rung/board/window"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

const (
	// bucketTotalBytes is the most that a bucket takes in a record.
	bucketTotalBytes = 50
	// maxRecomputedBuckets keeps one member's record within a batch that is not yet full.
	maxRecomputedBuckets = 2000
	// What a Reweighing holds for a member besides their id, for one of their buckets, and for a void.
	reweighedMemberBytes, reweighedBucketBytes, reweighedVoidBytes = 240, 110, 24
	// membersPerBatch bounds how long writes wait for a recomputation.
	membersPerBatch = 1000
)

// ErrEventsNotHeld refuses a recomputation that would have to guess.
var ErrEventsNotHeld = problem.New(problem.EventNotFound, "some events that the scores rest on are no longer held, "+
	"or the board has been replaced or restored since they came")

// Reweighing works out the scores of one shard's members under a recomputation's weights.
//
// It is given the voids on the board first, and then all its records in order, and goes on taking those that come. It
// follows each member twice: as the records say, which shows whether any are missing, and with the new weights.
type Reweighing struct {
	def     *board.Definition
	rules   *board.Recomputation
	voided  map[board.Place]struct{}
	members map[string]*reweighed
	bytes   int64
	// since is when the work began. Buckets that had left the window by then are of no use.
	since int64

	// checkedThrough is the last of the table's entries that has been checked.
	checkedThrough *ranking.Key
	// waiting has the members who have yet to be rescored. It is nil until the first of them is.
	waiting []string
	// Skipped counts the members who were voided meanwhile, and need another Reweighing.
	Skipped int
}

type reweighed struct {
	life int64
	// actual is as the last record left it, and standing as it should be. Neither is used in a window.
	actual, standing *stored.Standing
	buckets          map[int64]*reweighedBucket
	// isBroken and, in a window, lacksEvents say that records are missing. isStale says that one was voided after it
	// had been taken.
	isBroken, lacksEvents, isStale bool
	// differs says that the weights may have changed the score.
	differs bool
}

type reweighedBucket struct {
	actualMass, points, mass int64
	events                   uint64
}

// NewReweighing begins with a board's running recomputation.
func NewReweighing(def *board.Definition, now int64) *Reweighing {
	return &Reweighing{
		def: def, rules: def.RunningRecomputation(), since: now,
		voided: map[board.Place]struct{}{}, members: map[string]*reweighed{},
	}
}

// Bytes estimates the memory that it holds.
func (r *Reweighing) Bytes() int64 { return r.bytes }

// TakeVoid notes a record if it is a void.
func (r *Reweighing) TakeVoid(record *stored.Record) {
	if record.Event.Op == stored.Op_OP_VOID {
		r.voided[record.Event.Voids] = struct{}{}
		r.bytes += reweighedVoidBytes
	}
}

// reweigh is the operand that a counted event has under a recomputation.
func reweigh(def *board.Definition, r *board.Recomputation, record *stored.Record) (int64, *problem.Error) {
	event := record.Event
	if event.Op != stored.Op_OP_ACTION {
		return event.Operand, nil
	}
	if event.Undo {
		var mark stored.OnceMark
		if err := proto.Unmarshal(record.OnceMark, &mark); err != nil {
			return 0, problem.From(err)
		}
		if mark.RuleVersion >= r.Version {
			return event.Operand, nil
		}
		points, refusal := r.Points(def, event.Action, 1, mark.Tags)
		return -points, refusal
	}
	if record.RuleVersion >= r.Version {
		return event.Operand, nil
	}
	count := int64(max(event.Count, 1))
	if record.Once != 0 {
		count = 1
	}
	return r.Points(def, event.Action, count, event.Tags)
}

// Take takes the next of the board's records.
func (r *Reweighing) Take(at board.Place, record *stored.Record) error {
	event := record.Event
	if record.Period != r.rules.Period || !record.Taken() || event.Op.Domain().LeavesScores() {
		return nil
	}
	m := r.members[event.Member]
	if m == nil {
		r.bytes += reweighedMemberBytes + int64(len(event.Member))
	}
	if m == nil || m.life != event.Life && record.Before == nil || event.Op == stored.Op_OP_DELETE {
		m = &reweighed{life: event.Life, actual: record.Before, isBroken: record.Before != nil && record.After != nil}
		r.members[event.Member] = m
	}
	if _, known := r.voided[event.Voids]; event.Op == stored.Op_OP_VOID && !known {
		m.isStale = true
	}
	_, isVoided := r.voided[at]
	counts := record.Counted() && !isVoided
	operand := event.Operand
	if counts {
		var refusal *problem.Error
		if operand, refusal = reweigh(r.def, r.rules, record); refusal != nil {
			return refusal
		}
	}
	m.differs = m.differs || operand != event.Operand || event.Op == stored.Op_OP_RECOMPUTE
	if r.def.Window != nil {
		r.takeInWindow(m, record, counts, operand)
		return nil
	}
	m.isBroken = m.isBroken || !sameStanding(record.Before, m.actual)
	m.actual = record.After
	if !counts {
		return nil
	}
	event.Operand = operand
	after, refusal := evaluate(unguarded(r.def), event, m.standing)
	if refusal != nil {
		return refusal
	}
	m.standing = after
	return nil
}

func (r *Reweighing) takeInWindow(m *reweighed, record *stored.Record, counts bool, operand int64) {
	w := window.Of(r.def)
	if record.Event.Op == stored.Op_OP_RECOMPUTE {
		m.passRecomputation(w, record, r.since)
		return
	}
	if record.Tally == nil || record.NoEffect || w.Expires(record.Tally.Bucket) <= r.since {
		return
	}
	number := record.Tally.Bucket
	if !w.KeepsBuckets(w.StepAt(number, r.since)) {
		number = 0 // The points that never leave need no buckets, and all the same one will do.
	}
	if m.buckets == nil {
		m.buckets = map[int64]*reweighedBucket{}
	}
	bucket := m.buckets[number]
	if bucket == nil {
		bucket = new(reweighedBucket)
		m.buckets[number] = bucket
		r.bytes += reweighedBucketBytes
	}
	_, mass := changeOfBucket(record.Event)
	bucket.actualMass += mass
	bucket.events++
	if counts {
		points, mass := changeOfBucket(&stored.Event{Operand: operand, Undo: record.Event.Undo})
		bucket.points += points
		bucket.mass += mass
	}
}

// passRecomputation follows an earlier one, whose record says how many events it rested on.
func (m *reweighed) passRecomputation(w *window.Window, record *stored.Record, since int64) {
	var events, held uint64
	for _, bucket := range m.buckets {
		bucket.actualMass = 0
		held += bucket.events
	}
	for _, total := range record.Buckets {
		number := total.Bucket
		if w.Expires(number) <= since {
			continue
		}
		if !w.KeepsBuckets(w.StepAt(number, since)) {
			number = 0
		}
		events += total.Events
		if bucket := m.buckets[number]; bucket != nil {
			bucket.actualMass += total.Mass
		}
	}
	m.lacksEvents = m.lacksEvents || held < events
}

// Check looks at some more of the table's entries, once it has been given every record up to this batch. It fails if
// the records do not explain one of them.
func (r *Reweighing) Check(d *Draft) (done bool, _ error) {
	if err := r.checkOpen(d); err != nil {
		return false, err
	}
	b := d.state.Boards.get(r.def.Incarnation)
	expired := b.expiredBuckets(d.now)
	entries := b.find(ownKey(r.rules.Period)).all()
	offset := 0
	if r.checkedThrough != nil {
		offset = entries.Ahead(r.checkedThrough.Next())
	}
	checked := 0
	for item := range entries.From(offset) {
		if !r.explains(d, string(item.Member), expired) {
			return false, ErrEventsNotHeld
		}
		checked++
		if checked == membersPerBatch {
			r.checkedThrough = new(item.Key())
			return false, nil
		}
	}
	return true, nil
}

func (r *Reweighing) checkOpen(d *Draft) error {
	switch def := d.Catalog.ByIncarnation(r.def.Incarnation); {
	case def == nil || def.DeletedAt != 0:
		return problem.New(problem.BoardNotFound, "board %q was deleted", r.def.Name)
	case def.LastConversion() != r.def.LastConversion() || d.state.Boards.awaitsConversion(def):
		return ErrConverting
	case def.LastConversion() > r.rules.Version:
		return problem.New(problem.BoardConflict, "the board's decimals or periods changed meanwhile")
	case d.state.Boards.AwaitsReplacement(def):
		return ErrEventsNotHeld
	case d.state.Boards.get(def.Incarnation).isSealed(ownKey(r.rules.Period)):
		return problem.New(problem.PeriodFinal, "period %s became final", calendar.Of(def).ID(r.rules.Period))
	}
	return nil
}

// expiredBuckets lists the tables whose points have left the window, and have yet to be taken out.
func (b *boardState) expiredBuckets(now int64) []*table {
	return b.sortedTables(func(key tableKey) bool {
		return key.kind == kindBucket && b.window().Expires(key.period) <= now
	})
}

// explains reports that the records account for a member's entry.
func (r *Reweighing) explains(d *Draft, member string, expired []*table) bool {
	current := d.entry(entryKey{r.def.Incarnation, r.rules.Period, member})
	m := r.members[member]
	if m == nil {
		m = new(reweighed)
	}
	w := window.Of(r.def)
	if w == nil {
		return !m.isBroken && sameStanding(m.actual, current.standing)
	}
	mass := current.mass
	for _, t := range expired {
		held, _ := t.get(member)
		mass -= held.Tie
	}
	for number, bucket := range m.buckets {
		if w.Expires(number) > d.now {
			mass -= bucket.actualMass
		}
	}
	return mass == 0 && !m.lacksEvents
}

// Rescore journals the new scores of some more members, once it has been given every record up to this batch. Each
// member changes in one step, so no reader sees a mixture of weights for one.
func (r *Reweighing) Rescore(d *Draft) (done bool, _ error) {
	if err := r.checkOpen(d); err != nil {
		return false, err
	}
	if r.waiting == nil {
		r.waiting = slices.AppendSeq([]string{}, maps.Keys(r.members))
		slices.Sort(r.waiting)
	}
	expired := d.state.Boards.get(r.def.Incarnation).expiredBuckets(d.now)
	for count := 0; count < membersPerBatch && len(r.waiting) > 0 && !d.Full(); count++ {
		if err := r.rescore(d, r.waiting[0], expired); err != nil {
			return false, err
		}
		r.waiting = r.waiting[1:]
	}
	return len(r.waiting) == 0, nil
}

func (r *Reweighing) rescore(d *Draft, member string, expired []*table) error {
	m := r.members[member]
	current := d.entry(entryKey{r.def.Incarnation, r.rules.Period, member})
	switch {
	case current.standing == nil || current.recomputed == r.rules.Version || !m.differs && current.recomputed == 0:
		return nil
	case m.isStale:
		r.Skipped++
		return nil
	case !r.explains(d, member, expired):
		return ErrEventsNotHeld
	}
	record := &stored.Record{
		Event:   &stored.Event{Board: r.def.Incarnation, Member: member, Op: stored.Op_OP_RECOMPUTE, Arrival: d.now},
		Outcome: stored.Outcome_OUTCOME_APPLIED, RuleVersion: r.def.Version, Period: r.rules.Period,
		Before: current.standing, After: m.standing, Recomputation: r.rules.Version,
	}
	if r.def.Window != nil {
		if err := r.fillBuckets(record, m, d.now); err != nil {
			return err
		}
	}
	d.Use(r.def)
	d.add(record)
	return nil
}

func (r *Reweighing) fillBuckets(record *stored.Record, m *reweighed, now int64) error {
	w := window.Of(r.def)
	var balance window.Balance
	for _, number := range slices.Sorted(maps.Keys(m.buckets)) {
		bucket := m.buckets[number]
		step := w.StepAt(number, now)
		if step == len(w.Steps) || bucket.mass <= 0 {
			continue
		}
		if !w.Fits(balance, bucket.mass) {
			return problem.New(problem.Overflow, "a member's points in the window would leave the board's range")
		}
		balance = balance.Plus(bucket.points, w.Weight(step), bucket.mass)
		record.Buckets = append(record.Buckets, &stored.BucketTotal{
			Bucket: number, Step: uint32(step), Points: bucket.points, Mass: bucket.mass, Events: bucket.events,
		})
	}
	if len(record.Buckets) > maxRecomputedBuckets {
		return problem.New(problem.LimitReached, "a member has points in %d buckets, and a recomputation takes %d",
			len(record.Buckets), maxRecomputedBuckets)
	}
	record.Tally = tallyOf(0, 0, balance)
	record.After = standingOf(balance, record.Before.Tie)
	return nil
}
