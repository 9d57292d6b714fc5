package board

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// An ordered sender's highest seq stands for all of its events up to there, but for those that were
// refused. Each refusal is therefore kept among the ids, for as long as an id is. So is the fact that
// the event was taken when it came again, which is the younger of the two and is forgotten later.

// seqFate is what has become of one event of an ordered sender.
type seqFate byte

const (
	seqRefused seqFate = iota
	seqTakenAfterAll
)

// seqID is part of the stored format. It begins with a zero where an id begins with its board.
func seqID(e *stored.Event, fate seqFate) eventID {
	var room [96]byte
	b := binary.LittleEndian.AppendUint64(room[:8], e.Seq)
	key := xxh3.Hash128(append(append(b, byte(fate)), e.Source...))
	return eventID{key: idKey{key.Hi, key.Lo}, arrival: arrivalSecond(e)}
}

func (d *Draft) findID(key idKey) (content uint32, found bool) {
	if content, found = d.ids[key]; found {
		return content, true
	}
	return d.state.ids.find(key, int(d.batch.ForgetIds))
}

// awaitsResend reports that an ordered sender's event was refused, and has not been taken since.
func (d *Draft) awaitsResend(e *stored.Event) bool {
	if e.Source == "" || d.state.ids.len()+len(d.ids) == 0 {
		return false
	}
	if _, refused := d.findID(seqID(e, seqRefused).key); !refused {
		return false
	}
	_, taken := d.findID(seqID(e, seqTakenAfterAll).key)
	return !taken
}

func (d *Draft) highestSeq(source string) (seq uint64, known bool) {
	if seq, ok := d.seqs[source]; ok {
		return seq, true
	}
	mark, ok := d.state.sources.marks.Get(source)
	return mark.GetSeq(), ok && mark.Heard >= d.batch.ForgetSourcesBefore
}

func (d *Draft) belowMark(e *stored.Event) bool {
	if e.Source == "" {
		return false
	}
	highest, known := d.highestSeq(e.Source)
	return known && e.Seq <= highest
}

// takenBefore goes by both the source and the id of an event that has both, as one from Kafka may.
func (d *Draft) takenBefore(e *stored.Event, id eventID) (bool, *problem.Error) {
	if d.belowMark(e) && !d.awaitsResend(e) {
		return true, nil
	}
	if e.Id == "" {
		return false, nil
	}
	content, found := d.findID(id.key)
	if found && content != id.content {
		return false, problem.New(problem.IDConflict,
			"id %q was already used for member %q with other content", e.Id, e.Member)
	}
	return found, nil
}

// rememberTaken makes an event that the rules have taken count once.
func (d *Draft) rememberTaken(e *stored.Event, id eventID) *problem.Error {
	highest, known := uint64(0), true
	if e.Source != "" {
		highest, known = d.highestSeq(e.Source)
	}
	if !known && d.state.sources.marks.Len()+len(d.seqs) >= MaxSources {
		return problem.New(problem.IDsFull, "the shard remembers its limit of %d sources; send ids instead", MaxSources)
	}
	resent := d.awaitsResend(e)
	if e.Id != "" || resent {
		if refusal := d.makeRoomForID(); refusal != nil {
			return refusal
		}
	}
	if e.Id != "" {
		d.ids[id.key] = id.content
	}
	if resent {
		d.addSeqID(seqID(e, seqTakenAfterAll))
	}
	if e.Source != "" && (!known || e.Seq > highest) {
		d.seqs[e.Source] = e.Seq
	}
	return nil
}

// rememberRefused keeps a later event of an ordered sender from making this one look taken. It returns
// the refusal to answer with, which is ids_full if a lasting one cannot be remembered: the sender must
// then send the event again before it goes on.
func (d *Draft) rememberRefused(e *stored.Event, refusal *problem.Error) *problem.Error {
	// A wary sender has put the event aside, and must not have it taken when it is delivered again.
	if e.Source == "" || e.StopAfterRefusal || d.belowMark(e) {
		return refusal
	}
	id := seqID(e, seqRefused)
	if _, known := d.findID(id.key); known {
		return refusal
	}
	if full := d.makeRoomForID(); full == nil {
		d.addSeqID(id)
	} else if !refusal.Code.Retryable() {
		return full
	}
	return refusal
}

func (d *Draft) addSeqID(id eventID) {
	d.ids[id.key] = id.content
	d.batch.Ids = id.append(d.batch.Ids)
	d.bytes += storedIDBytes + 4
}

// makeRoomForID forgets the oldest id if the shard has its limit, unless a retry may still need that.
func (d *Draft) makeRoomForID() *problem.Error {
	ids, forgotten := &d.state.ids, int(d.batch.ForgetIds)
	if ids.len()-forgotten+len(d.ids) < d.idLimit {
		return nil
	}
	if forgotten < ids.olderThan(d.now-int64(IDMinimumAge)) {
		d.batch.ForgetIds++
		return nil
	}
	wait := IDMinimumAge
	if inTheWay := ids.len() + len(d.ids) - d.idLimit; inTheWay < ids.len() {
		wait += time.Duration(ids.arrivalAt(inTheWay) - d.now)
	}
	return IDsFull(wait)
}

// RoomForID returns the refusal that an event with a new id would get now, if any.
func (s *State) RoomForID(now time.Time, idLimit int) *problem.Error {
	return s.Draft(now, idLimit).makeRoomForID()
}

// OldestID is when the oldest id that the shard remembers arrived. There must be one.
func (s *State) OldestID() time.Time { return time.Unix(0, s.ids.arrivalAt(0)) }

// IDsFull refuses an event whose id has no room until some time has passed.
func IDsFull(wait time.Duration) *problem.Error {
	refusal := problem.New(problem.IDsFull, "the memory for event ids is full of ids under 10 minutes old; "+
		"send source and seq instead, or raise --id-memory")
	refusal.RetryAfter = wait
	return refusal
}

// TurnAway answers an event that is refused before any rule is applied, as by a rate limit. It is not
// journaled. If the refusal would pass, an event that was taken before is a duplicate all the same.
// def is nil if the board is missing.
func (d *Draft) TurnAway(def *Definition, e *stored.Event, refusal *problem.Error) *stored.Record {
	r := &stored.Record{Event: e}
	if def != nil && refusal.Code.Retryable() && HasOperand(e.Op) {
		taken, _ := d.takenBefore(e, idOf(e))
		if taken && d.state.ErasureIn(EntityOf(def), e.Member) == nil {
			r.Period = d.periodOf(def, e)
			r.Outcome, r.After = stored.Outcome_OUTCOME_DUPLICATE, d.entry(r).standing
			return r
		}
	}
	r.Outcome, r.Refusal = stored.Outcome_OUTCOME_REFUSED, stored.RefusalOf(d.rememberRefused(e, refusal))
	return r
}
