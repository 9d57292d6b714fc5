package shard

import (
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

// forgottenPerBatch bounds how long readers wait while old ids are forgotten.
const forgottenPerBatch = 20_000

// deduplicator makes each event of a batch count once, by its id or by its source and seq.
//
// An ordered sender's highest seq stands for all of its events up to there, except those that were refused. So each
// refusal is kept among the ids, for as long as an id is. So is the fact that the event was taken when it came
// again, which is the younger of the two and is forgotten later.
type deduplicator struct {
	ids     *IDs
	sources *Sources
	batch   *stored.Batch
	now     int64
	idLimit int

	// These maps hold what the batch so far adds.
	newIDs  map[idKey]uint32
	newSeqs map[string]uint64
}

func newDeduplicator(s *State, batch *stored.Batch, now int64, idLimit int) deduplicator {
	return deduplicator{
		ids: s.IDs, sources: s.Sources, batch: batch, now: now, idLimit: idLimit,
		newIDs: map[idKey]uint32{}, newSeqs: map[string]uint64{},
	}
}

// seqFate is what has become of one event of an ordered sender.
type seqFate byte

const (
	seqRefused seqFate = iota
	seqTakenAfterAll
)

// seqID is part of the stored format. Its text begins with zeros, where that of an id begins with its board.
func seqID(event *stored.Event, fate seqFate) eventID {
	var buffer [96]byte
	text := binary.LittleEndian.AppendUint64(buffer[:8], event.Seq)
	text = append(text, byte(fate))
	key := idKeyOf(xxh3.Hash128(append(text, event.Source...)))
	return eventID{idHashes{key: key}, secondAfter(event.Arrival)}
}

// changed reports that the batch changes the ids or sources in some way besides its records.
func (d *deduplicator) changed() bool {
	return d.batch.ForgetIds != 0 || d.batch.ForgetSourcesBefore != 0 || d.batch.RedateIds != 0 || len(d.batch.Ids) > 0
}

func (d *deduplicator) expire() {
	forget := d.ids.countThrough(d.now - int64(IDLifetime))
	if excess := d.ids.Len() - d.idLimit; excess > forget {
		forget = min(excess, d.ids.countThrough(d.now-int64(IDMinimumAge)))
	}
	d.batch.ForgetIds = uint32(min(forget, forgottenPerBatch))
	if d.sources.due() <= d.now {
		d.batch.ForgetSourcesBefore = d.now - int64(SourceLifetime)
	}
	// The queue is sorted, so each id that came after one from the future has that date, and none could be forgotten
	// to make room. Redating waits until room is short: if it is the present clock that is wrong, the ids would seem
	// old once that is right again.
	if count := d.ids.Len(); count > d.idLimit/2 && d.ids.arrivalAt(count-1) > d.now+int64(IDMinimumAge) {
		d.batch.RedateIds = d.now
	}
}

func (d *deduplicator) findID(key idKey) (content uint32, found bool) {
	if content, found := d.newIDs[key]; found {
		return content, true
	}
	return d.ids.find(key, int(d.batch.ForgetIds))
}

// awaitsResend reports that an ordered sender's event was refused, and has not been taken since.
func (d *deduplicator) awaitsResend(event *stored.Event) bool {
	if event.Source == "" || d.ids.Len()+len(d.newIDs) == 0 {
		return false
	}
	if _, refused := d.findID(seqID(event, seqRefused).key); !refused {
		return false
	}
	_, taken := d.findID(seqID(event, seqTakenAfterAll).key)
	return !taken
}

func (d *deduplicator) highestSeq(name string) (seq uint64, known bool) {
	if seq, known := d.newSeqs[name]; known {
		return seq, true
	}
	source, known := d.sources.byName.Get(name)
	return source.GetSeq(), known && source.Heard >= d.batch.ForgetSourcesBefore
}

// isOvertaken reports that an event with this seq or a later one has been taken from the event's source.
func (d *deduplicator) isOvertaken(event *stored.Event) bool {
	if event.Source == "" {
		return false
	}
	highest, known := d.highestSeq(event.Source)
	return known && event.Seq <= highest
}

// takenBefore goes by both the source and the id of an event that has both, as one from Kafka may.
func (d *deduplicator) takenBefore(event *stored.Event, id eventID) (taken bool, conflict *problem.Error) {
	if d.isOvertaken(event) && !d.awaitsResend(event) {
		return true, nil
	}
	if event.Id == "" {
		return false, nil
	}
	content, found := d.findID(id.key)
	if found && content != id.content {
		return false, problem.New(problem.IDConflict,
			"id %q was already used for member %q with other content", event.Id, event.Member)
	}
	return found, nil
}

// rememberTaken makes an event that the rules have taken count once.
func (d *deduplicator) rememberTaken(event *stored.Event, id eventID) *problem.Error {
	if event.Source != "" && d.sources.byName.Len()+len(d.newSeqs) >= MaxSources {
		if _, known := d.highestSeq(event.Source); !known {
			return problem.New(problem.IDsFull,
				"the shard remembers its limit of %d sources; send ids instead", MaxSources)
		}
	}
	isResent := d.awaitsResend(event)
	if event.Id != "" || isResent {
		if refusal := d.makeRoomForID(); refusal != nil {
			return refusal
		}
	}
	if event.Id != "" {
		d.newIDs[id.key] = id.content
	}
	if isResent {
		d.addSeqID(seqID(event, seqTakenAfterAll))
	}
	if event.Source != "" && !d.isOvertaken(event) {
		d.newSeqs[event.Source] = event.Seq
	}
	return nil
}

// rememberRefused keeps a later event of an ordered sender from making this one look taken. It returns the refusal
// to answer with. That is ids_full if a lasting refusal cannot be remembered: the sender must then send the event
// again before it goes on.
func (d *deduplicator) rememberRefused(event *stored.Event, refusal *problem.Error) *problem.Error {
	// A sender that stops after a refusal has put the event aside. It must not be taken if it is delivered again.
	if event.Source == "" || event.StopAfterRefusal || d.isOvertaken(event) {
		return refusal
	}
	id := seqID(event, seqRefused)
	if _, known := d.findID(id.key); known {
		return refusal
	}
	noRoom := d.makeRoomForID()
	if noRoom == nil {
		d.addSeqID(id)
	} else if !refusal.Code.Retryable() {
		return noRoom
	}
	return refusal
}

func (d *deduplicator) addSeqID(id eventID) {
	d.newIDs[id.key] = id.content
	d.batch.Ids = id.appendStored(d.batch.Ids)
}

// makeRoomForID forgets the oldest id if the shard has its limit, unless a retry may still need that id.
func (d *deduplicator) makeRoomForID() *problem.Error {
	forgotten := int(d.batch.ForgetIds)
	if d.ids.Len()-forgotten+len(d.newIDs) < d.idLimit {
		return nil
	}
	if forgotten < d.ids.countThrough(d.now-int64(IDMinimumAge)) {
		d.batch.ForgetIds++
		return nil
	}
	wait := IDMinimumAge
	if inTheWay := d.ids.Len() + len(d.newIDs) - d.idLimit; inTheWay < d.ids.Len() {
		wait += time.Duration(d.ids.arrivalAt(inTheWay) - d.now)
	}
	return IDsFull(wait)
}

// RoomForID returns the refusal that an event with a new id would get now, if any.
func (s *State) RoomForID(now time.Time, idLimit int) *problem.Error {
	dedup := newDeduplicator(s, new(stored.Batch), now.UnixNano(), idLimit)
	return dedup.makeRoomForID()
}

// IDsFull refuses an event whose id has no room until some time has passed.
func IDsFull(wait time.Duration) *problem.Error {
	refusal := problem.New(problem.IDsFull, "the memory for event ids is full of ids under 10 minutes old; "+
		"send source and seq instead, or raise --id-memory")
	refusal.RetryAfter = wait
	return refusal
}
