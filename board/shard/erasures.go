package shard

import (
	"bytes"
	"cmp"
	"crypto/subtle"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/board"
	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
)

const (
	// MaxErasures is the most erased members in one shard.
	MaxErasures = 1_000_000
	maxScrubs   = 32
)

// ErrErased refuses a write. It is not journaled, and names nobody.
var ErrErased = problem.New(problem.Erased, "the member has been erased, and that id takes no more writes")

// Erasures holds what remains of erased members. An erasure is replaced, never changed.
type Erasures struct {
	// all and unswept have the keys of erasureKey.
	all, unswept *btree.Map[string, *stored.Erasure]
	// finished has the others, by their number.
	finished *btree.Map[uint64, *stored.Erasure]
	scrubs   []*stored.Scrub
	// lifts counts the finished erasures that have been lifted.
	lifts uint64
	// digest is the XOR of all erasures' keys, which are random.
	digest [board.HashBytes]byte
}

func newErasures() *Erasures {
	return &Erasures{
		all:      new(btree.Map[string, *stored.Erasure]),
		unswept:  new(btree.Map[string, *stored.Erasure]),
		finished: new(btree.Map[uint64, *stored.Erasure]),
	}
}

func erasureKey(bucket uint32, key []byte) string {
	return string(append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+board.HashBytes), bucket), key...))
}

func (x *Erasures) set(erasure *stored.Erasure) {
	key := erasureKey(erasure.Bucket, erasure.Key)
	old, known := x.all.Set(key, erasure)
	if !known {
		subtle.XORBytes(x.digest[:], x.digest[:], erasure.Key)
	}
	if isLifted(erasure) && !isLifted(old) {
		x.lifts++
	}
	if erasure.Unswept {
		x.unswept.Set(key, erasure)
		return
	}
	x.unswept.Delete(key)
	x.finished.Set(erasure.Number, erasure)
}

// addScrub makes a new list, as a snapshot may be reading the old one.
func (x *Erasures) addScrub(scrub *stored.Scrub) {
	kept := x.scrubs[max(len(x.scrubs)+1-maxScrubs, 0):]
	x.scrubs = append(slices.Clone(kept), scrub)
}

// isLifted takes nil too. An erasure that is lifted before a shard has heard of it is carried out there first.
func isLifted(erasure *stored.Erasure) bool { return erasure.GetLifted() != 0 && !erasure.Unswept }

// Lifts counts the erasures that have been lifted.
func (x *Erasures) Lifts() uint64 { return x.lifts }

// eachOf passes on the erasures of an id, of any entity, lifted or not.
func (x *Erasures) eachOf(member string, take func(*stored.Erasure)) {
	bucket := board.ErasureBucket(member)
	x.all.Ascend(erasureKey(bucket, nil), func(_ string, erasure *stored.Erasure) bool {
		if erasure.Bucket == bucket && erasure.Matches(member) {
			take(erasure)
		}
		return erasure.Bucket == bucket
	})
}

// Of returns nil unless an id has been erased from the boards of an entity, and that has not been lifted.
func (x *Erasures) Of(entity board.Entity, member string) (found *stored.Erasure) {
	if x.all.Len() == 0 {
		return nil
	}
	x.eachOf(member, func(erasure *stored.Erasure) {
		if erasure.AppliesTo(entity) && !isLifted(erasure) {
			found = erasure
		}
	})
	return found
}

// LeastLife tells an id's present events from those that have been erased, which have a lower Life. It is the time of
// the last erasure, 0 if there has been none, and board.Never while one is in force.
func (x *Erasures) LeastLife(entity board.Entity, member string) (life int64) {
	x.eachOf(member, func(erasure *stored.Erasure) {
		switch {
		case !erasure.AppliesTo(entity):
		case isLifted(erasure):
			life = max(life, erasure.Time)
		default:
			life = board.Never
		}
	})
	return life
}

// life is the Life of an id's events from now on, on the boards of any entity.
func (x *Erasures) life(member string) (life int64) {
	if x.lifts == 0 {
		return 0
	}
	x.eachOf(member, func(erasure *stored.Erasure) {
		if isLifted(erasure) {
			life = max(life, erasure.Time)
		}
	})
	return life
}

// checkLife refuses an event that is dated before its member's erasure, as it may be a retry of an erased one.
func (x *Erasures) checkLife(entity board.Entity, event *stored.Event) *problem.Error {
	if event.Life == 0 || event.At == nil || *event.At >= x.LeastLife(entity, event.Member) {
		return nil
	}
	return problem.New(problem.Erased, "the event is dated before its member was erased")
}

// List yields all erasures in a fixed order, after one unless that is nil.
func (x *Erasures) List(after *stored.Erasure) iter.Seq[*stored.Erasure] {
	return func(yield func(*stored.Erasure) bool) {
		from := erasureKey(after.GetBucket(), after.GetKey()) + "\x00"
		x.all.Ascend(from, func(_ string, erasure *stored.Erasure) bool { return yield(erasure) })
	}
}

// Find returns the shard's own record of an erasure, or nil.
func (x *Erasures) Find(like *stored.Erasure) *stored.Erasure {
	erasure, _ := x.all.Get(erasureKey(like.Bucket, like.Key))
	return erasure
}

// Unswept lists the erasures that came without an id, and whose members have yet to be looked for.
func (x *Erasures) Unswept() []*stored.Erasure { return x.unswept.Values() }

// Finished is the number of the last finished erasure.
func (x *Erasures) Finished() uint64 { return uint64(x.finished.Len()) }

// After yields the finished erasures in order, starting after a number.
func (x *Erasures) After(number uint64) iter.Seq[*stored.Erasure] {
	return func(yield func(*stored.Erasure) bool) {
		x.finished.Ascend(number+1, func(_ uint64, erasure *stored.Erasure) bool { return yield(erasure) })
	}
}

// Scrubs lists the latest scrubs, oldest first. The list must not be changed.
func (x *Erasures) Scrubs() []*stored.Scrub { return x.scrubs }

// Digest is equal for two shards that have carried out the same erasures. It is nil while one is half done.
func (x *Erasures) Digest() []byte {
	if x.unswept.Len() > 0 {
		return nil
	}
	return slices.Clone(x.digest[:])
}

// Erasing is the removal of one member.
type Erasing struct {
	Erasure *stored.Erasure
	Member  string
	// OnlyFrom is 0 for all that the erasure applies to. Otherwise it is a board that has come from a backup.
	OnlyFrom board.Incarnation
}

// Erase removes a member. erasedSlots must cover the member's places in sealed tables.
func (d *Draft) Erase(what Erasing, erasedSlots []*stored.ErasedSlot) error {
	erasure := what.Erasure
	sealed := d.state.Boards.SealedTablesOf(what)
	erasedSlots = slices.DeleteFunc(erasedSlots, func(slot *stored.ErasedSlot) bool {
		return !slices.Contains(sealed, slot.Table())
	})
	if len(erasedSlots) < len(sealed) {
		return problem.New(problem.Unavailable, "a period was sealed during the erasure")
	}
	d.bytes += sizeOfSlots(erasedSlots)
	if d.Full() {
		return problem.New(problem.LimitReached,
			"the member is in %d final standings in memory, more than the %d KiB of one batch can describe; "+
				"lower --keep-final", len(erasedSlots), maxBatchBytes>>10)
	}
	d.add(&stored.Record{
		Event: &stored.Event{
			Board:  what.OnlyFrom,
			Entity: erasure.Entity,
			Member: what.Member,
			Op:     stored.Op_OP_ERASE,
		},
		Outcome:     stored.Outcome_OUTCOME_APPLIED,
		Stamp:       erasure.Time,
		ErasedSlots: erasedSlots,
	})
	return nil
}

// RememberErasure journals an erasure, unless the shard has come that far with it. An erasure that is not swept
// bars its member's writes, and leaves their entries to be looked for.
func (d *Draft) RememberErasure(erasure *stored.Erasure, swept bool) error {
	known := d.state.Erasures.Find(erasure)
	if known != nil && known.Lifted == 0 && erasure.Lifted != 0 && !swept {
		d.Lift(known, erasure.Lifted, erasure.LiftedBy)
		return nil
	}
	if known != nil && (!swept || !known.Unswept) {
		return nil
	}
	for _, earlier := range d.batch.Erasures {
		if bytes.Equal(earlier.Key, erasure.Key) {
			earlier.Lifted = cmp.Or(earlier.Lifted, erasure.Lifted)
			earlier.LiftedBy = cmp.Or(earlier.LiftedBy, erasure.LiftedBy)
			return nil
		}
	}
	if known == nil && swept && d.state.Erasures.all.Len() >= MaxErasures {
		return problem.New(problem.LimitReached, "the shard has its limit of %d erased members", MaxErasures)
	}
	erasure = proto.CloneOf(cmp.Or(known, erasure)) // It may have been lifted since the caller read it.
	erasure.Unswept = !swept
	erasure.Number = 0
	if swept {
		d.finishedErasures++
		erasure.Number = d.state.Erasures.Finished() + d.finishedErasures
	}
	d.batch.Erasures = append(d.batch.Erasures, erasure)
	d.bytes += recordBytes + len(erasure.KeyName) + len(erasure.Entity)
	return nil
}

// Lift lets the id of one of the shard's erasures start afresh.
func (d *Draft) Lift(erasure *stored.Erasure, at int64, keyName string) *stored.Erasure {
	erasure = proto.CloneOf(erasure)
	erasure.Lifted = at
	erasure.LiftedBy = keyName
	d.batch.Erasures = append(d.batch.Erasures, erasure)
	d.bytes += recordBytes + len(erasure.KeyName) + len(keyName) + len(erasure.Entity)
	return erasure
}

// SetScrub journals that erasures have left the checkpoints.
func (d *Draft) SetScrub(scrub *stored.Scrub) {
	d.batch.Scrub = scrub
	d.bytes += recordBytes
}

// sizeOfSlots is the most that some erased slots take in the journal.
func sizeOfSlots(slots []*stored.ErasedSlot) (bytes int) {
	const framingBytes = 4
	for _, slot := range slots {
		bytes += proto.Size(slot) + framingBytes
	}
	return bytes
}
