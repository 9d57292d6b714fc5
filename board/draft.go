package board

import (
	"math"
	"time"

	"github.com/rungdb/rung/internal/fixed"
	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/internal/problem"
)

const (
	// draftBytes leaves room under the journal's 1 MiB for the record that crosses it.
	draftBytes = 900 << 10
	// recordBytes is at least what a record takes besides its texts.
	recordBytes = 160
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
	batch   pb.Batch
	bytes   int

	versions  map[Incarnation]uint32
	standings map[entryKey]*pb.Standing // nil for a deleted entry
	ids       map[idKey]uint32
	seqs      map[string]uint64
	hides     map[string]*pb.Hide
	erased    uint64
	spanOf    *Definition
	span      Span
	// Wary has events refused as usual, and none taken: Decide returns nil for one that would be.
	Wary bool
}

type entryKey struct {
	board  Incarnation
	period int64
	member string
}

// Draft starts a batch at the given time. The shard may remember idLimit ids.
func (s *State) Draft(now time.Time, idLimit int) *Draft {
	return &Draft{
		state: s, now: now.UnixNano(), idLimit: idLimit,
		versions:  map[Incarnation]uint32{},
		standings: map[entryKey]*pb.Standing{},
		ids:       map[idKey]uint32{},
		seqs:      map[string]uint64{},
		hides:     map[string]*pb.Hide{},
	}
}

// Full reports that the batch must be appended before anything more is decided.
func (d *Draft) Full() bool { return d.bytes >= draftBytes }

// Batch returns what was decided, or nil if that is nothing.
func (d *Draft) Batch() *pb.Batch {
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
}

// Due is when Expire next has work, in Unix nanoseconds.
func (s *State) Due(idLimit int) int64 {
	due := int64(math.MaxInt64)
	if s.ids.len() > 0 {
		age := IDLifetime
		if s.ids.len() > idLimit {
			age = IDMinimumAge
		}
		due = int64(s.ids.at(s.ids.first).arrival)*int64(time.Second) + int64(age)
	}
	if s.sources.marks.Len() > 0 {
		due = min(due, s.sources.oldest+int64(SourceLifetime+sourceSweep))
	}
	if h, ok := s.hides.byEnd.Min(); ok {
		due = min(due, *h.Until)
	}
	return due
}

// Decide adds an event's record to the batch. def is the board's definition, or nil for hiding.
func (d *Draft) Decide(def *Definition, e *pb.Event) *pb.Record {
	r := &pb.Record{Event: e}
	var refusal *problem.Error
	if d.state.ErasureOf(e.Member) != nil {
		return &pb.Record{Outcome: pb.Outcome_OUTCOME_REFUSED, Refusal: pb.RefusalOf(ErrErased)}
	}
	if def == nil {
		r.Outcome, refusal = d.decideHide(r)
	} else {
		d.Use(def)
		r.RuleVersion, r.Period = def.Version, d.periodOf(def, e)
		r.Before = d.standing(r)
		r.After = r.Before
		r.Outcome, refusal = d.decideScore(def, r)
	}
	if refusal == errHeld {
		return nil
	} else if refusal != nil {
		r.Outcome, r.Refusal = pb.Outcome_OUTCOME_REFUSED, pb.RefusalOf(refusal)
	}
	return d.add(r)
}

var errHeld = problem.New(problem.Busy, "held back")

func (d *Draft) add(r *pb.Record) *pb.Record {
	e := r.Event
	d.batch.Records = append(d.batch.Records, r)
	d.bytes += recordBytes + len(e.Member) + len(e.Id) + len(e.Source) + len(e.Meta) + len(e.KeyName) +
		len(e.Action) + len(e.Reason) + len(r.Origin) + len(e.Unusable.GetDetail()) + len(r.Refusal.GetDetail())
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

func (d *Draft) standing(r *pb.Record) *pb.Standing {
	e := r.Event
	if st, ok := d.standings[entryKey{e.Board, r.Period, e.Member}]; ok {
		return st
	}
	b := d.state.boards[e.Board]
	if it, ok := b.find(tableKey{period: r.Period}).get(e.Member); ok {
		return b.direction.standing(it)
	}
	return nil
}

// decideScore sets r.After if the event is taken. A refused event leaves no trace in the state,
// so sending it again has it decided afresh.
func (d *Draft) decideScore(def *Definition, r *pb.Record) (pb.Outcome, *problem.Error) {
	e := r.Event
	if e.Unusable != nil {
		return 0, e.Unusable.Problem()
	}
	var id eventID
	if e.Id != "" {
		id = idOf(e)
	}
	if seen, refusal := d.seen(e, id); seen || refusal != nil {
		return pb.Outcome_OUTCOME_DUPLICATE, refusal
	}
	if refusal := d.checkTime(def, r); refusal != nil {
		return 0, refusal
	}
	after, refusal := evaluate(def, e, r.Before)
	if refusal == nil && d.Wary {
		refusal = errHeld
	} else if refusal == nil {
		refusal = d.remember(r, id)
	}
	if refusal != nil {
		return 0, refusal
	}
	if after == r.Before {
		return pb.Outcome_OUTCOME_UNCHANGED, nil
	}
	r.After, d.standings[entryKey{e.Board, r.Period, e.Member}] = after, after
	return pb.Outcome_OUTCOME_APPLIED, nil
}

// seen goes by both the source and the id of an event that has both, as one from Kafka may.
func (d *Draft) seen(e *pb.Event, id eventID) (bool, *problem.Error) {
	if e.Source != "" {
		if seq, ok := d.seq(e.Source); ok && e.Seq <= seq {
			return true, nil
		}
	}
	if e.Id == "" {
		return false, nil
	}
	content, ok := d.ids[id.key]
	if !ok {
		content, ok = d.state.ids.find(id.key, int(d.batch.ForgetIds))
	}
	if ok && content != id.content {
		return false, problem.New(problem.IDConflict, "id %q was already used for member %q with other content", e.Id, e.Member)
	}
	return ok, nil
}

func (d *Draft) seq(source string) (uint64, bool) {
	if seq, ok := d.seqs[source]; ok {
		return seq, true
	}
	mark, ok := d.state.sources.marks.Get(source)
	return mark.GetSeq(), ok && mark.Heard >= d.batch.ForgetSourcesBefore
}

// remember makes room for an event that the rules have taken.
func (d *Draft) remember(r *pb.Record, id eventID) *problem.Error {
	s, e := d.state, r.Event
	if t := s.boards[e.Board].find(tableKey{period: r.Period}); t != nil && e.Op != pb.Op_OP_DELETE && t.visible.Full() {
		return problem.New(problem.LimitReached, "the board has its limit of 16 GiB of member ids and meta in one shard")
	}
	if e.Source != "" {
		if _, known := d.seq(e.Source); !known && s.sources.marks.Len()+len(d.seqs) >= MaxSources {
			return problem.New(problem.IDsFull, "the shard remembers its limit of %d sources; send ids instead", MaxSources)
		}
	}
	if e.Id != "" {
		if forgotten := int(d.batch.ForgetIds); s.ids.len()-forgotten+len(d.ids) >= d.idLimit {
			if forgotten >= s.ids.olderThan(d.now-int64(IDMinimumAge)) {
				return problem.New(problem.IDsFull,
					"the memory for event ids is full of ids under 10 minutes old; send source and seq instead, or raise --id-memory")
			}
			d.batch.ForgetIds++
		}
		d.ids[id.key] = id.content
	}
	if e.Source != "" {
		d.seqs[e.Source] = e.Seq
	}
	return nil
}

// evaluate applies a board's rules. It returns before itself if the score stays as it was.
func evaluate(def *Definition, e *pb.Event, before *pb.Standing) (*pb.Standing, *problem.Error) {
	old, score := before.GetScore(), e.Operand
	switch e.Op {
	case pb.Op_OP_DELETE:
		return nil, nil
	case pb.Op_OP_ADD:
		if score += old; (score > old) != (e.Operand > 0) {
			return nil, problem.New(problem.Overflow, "%s plus %s is outside the board's range, %s",
				format(def, old), format(def, e.Operand), fixed.Range(int(def.Decimals)))
		}
	}
	if refusal := CheckBounds(def, score); refusal != nil {
		return nil, refusal
	}
	if dir := directionOf(def); before != nil && (score == old || e.Op == pb.Op_OP_BEST && dir.score(score) > dir.score(old)) {
		return before, nil
	}
	// A first set or best is no step from anything.
	if before != nil || e.Op == pb.Op_OP_ADD {
		if refusal := CheckDelta(def, old, score); refusal != nil {
			return nil, refusal
		}
	}
	tie := timeOf(e)
	if before != nil {
		tie = max(tie, before.Tie)
	}
	return &pb.Standing{Score: score, Tie: tie}, nil
}
