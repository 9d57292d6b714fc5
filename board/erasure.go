package board

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/tidwall/btree"
	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/problem"
	"github.com/rungdb/rung/internal/stored"
	"github.com/rungdb/rung/ranking"
)

const (
	// MaxErasures is the most erased members in one shard.
	MaxErasures = 1_000_000
	// ErasureKeyBytes is the length of an erasure's key, and of its hash.
	ErasureKeyBytes = 16
	maxScrubs       = 32
)

// ErrErased refuses a write. It is journaled nowhere, and names nobody.
var ErrErased = problem.New(problem.Erased, "the member has been erased, and that id takes no more writes")

// Bucket narrows a search for a member without telling who they are.
func Bucket(member string) uint32 { return uint32(xxh3.HashString(member) >> 40) }

func keyed(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)[:ErasureKeyBytes]
}

// NewErasure takes a random key.
func NewErasure(entity, member string, key []byte) *stored.Erasure {
	return &stored.Erasure{Entity: entity, Bucket: Bucket(member), Key: key, Mac: keyed(key, subjectKey(entity, member))}
}

// Matches reports that an erasure is of this id. Entity.SubjectTo tells on which boards.
func Matches(e *stored.Erasure, member string) bool {
	return bytes.Equal(keyed(e.Key, subjectKey(e.Entity, member)), e.Mac)
}

func erasureKey(bucket uint32, key []byte) string {
	return string(append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+ErasureKeyBytes), bucket), key...))
}

// erasures holds what remains of erased members. A stored Erasure is replaced, never changed.
type erasures struct {
	all, unswept *btree.Map[string, *stored.Erasure] // by erasureKey
	finished     *btree.Map[uint64, *stored.Erasure] // by number
	scrubs       []*stored.Scrub                     // oldest first
	digest       [ErasureKeyBytes]byte               // the XOR of all their keys, which are random
}

func newErasures() erasures {
	return erasures{all: new(btree.Map[string, *stored.Erasure]), unswept: new(btree.Map[string, *stored.Erasure]), finished: new(btree.Map[uint64, *stored.Erasure])}
}

func (x *erasures) set(e *stored.Erasure) {
	key := erasureKey(e.Bucket, e.Key)
	if _, known := x.all.Set(key, e); !known {
		subtle.XORBytes(x.digest[:], x.digest[:], e.Key)
	}
	if e.Unswept {
		x.unswept.Set(key, e)
	} else {
		x.unswept.Delete(key)
		x.finished.Set(e.Number, e)
	}
}

func (x *erasures) scrubbed(s *stored.Scrub) {
	x.scrubs = append(slices.Clone(x.scrubs[max(len(x.scrubs)+1-maxScrubs, 0):]), s)
}

// ErasureIn returns nil unless an id has been erased from the boards of an entity.
func (s *State) ErasureIn(entity Entity, member string) (found *stored.Erasure) {
	if s.erasures.all.Len() == 0 {
		return nil
	}
	bucket := Bucket(member)
	s.erasures.all.Ascend(erasureKey(bucket, nil), func(_ string, e *stored.Erasure) bool {
		if e.Bucket == bucket && entity.SubjectTo(e) && Matches(e, member) {
			found = e
		}
		return e.Bucket == bucket && found == nil
	})
	return found
}

// Erasure finds the shard's own record of one, by its bucket and key.
func (s *State) Erasure(like *stored.Erasure) *stored.Erasure {
	e, _ := s.erasures.all.Get(erasureKey(like.Bucket, like.Key))
	return e
}

// Unswept lists the erasures whose members have yet to be looked for.
func (s *State) Unswept() []*stored.Erasure { return s.erasures.unswept.Values() }

// ErasuresAfter yields the finished erasures in order, starting after a number.
func (s *State) ErasuresAfter(number uint64) iter.Seq[*stored.Erasure] {
	return func(yield func(*stored.Erasure) bool) {
		s.erasures.finished.Ascend(number+1, func(_ uint64, e *stored.Erasure) bool { return yield(e) })
	}
}

// Erased is the number of the last finished erasure.
func (s *State) Erased() uint64 { return uint64(s.erasures.finished.Len()) }

// Scrubs lists the latest, oldest first. It must not be changed.
func (s *State) Scrubs() []*stored.Scrub { return s.erasures.scrubs }

// Sealed lists the sealed tables that rank a member, and that an erasure applies to.
func (s *State) Sealed(e *stored.Erasure, member string) (tables []TableID) {
	for board, b := range s.boards {
		if !b.entity().SubjectTo(e) {
			continue
		}
		for key, t := range b.tables() {
			if key.ranked() && b.sealed(key) {
				if _, ok := t.visible.Get(member); ok {
					tables = append(tables, TableID{Board: board, Period: key.period, Global: key.origin == everywhere})
				}
			}
		}
	}
	return tables
}

// Find returns, for some erasures, the id of each that the snapshot has something of.
func (snap *Snapshot) Find(erased []*stored.Erasure) map[*stored.Erasure]string {
	found, byBucket := map[*stored.Erasure]string{}, map[uint32][]*stored.Erasure{}
	for _, e := range erased {
		byBucket[e.Bucket] = append(byBucket[e.Bucket], e)
	}
	try := func(entity Entity, member []byte) {
		for _, e := range byBucket[uint32(xxh3.Hash(member)>>40)] {
			if entity.SubjectTo(e) && Matches(e, string(member)) {
				found[e] = string(member)
			}
		}
	}
	for _, b := range snap.boards {
		for _, t := range b.tables {
			for it := range ranking.Scan(t.view) {
				try(b.entity, it.Member)
			}
		}
	}
	snap.hides.Scan(func(_ string, h *stored.Hide) bool {
		try(Entity{Name: h.Entity}, []byte(h.Member))
		return true
	})
	return found
}

// Erase removes a member from the boards that are subject to an erasure. erased slots must cover their
// places in sealed tables.
func (d *Draft) Erase(e *stored.Erasure, member string, erasedSlots []*stored.ErasedSlot) error {
	held := d.state.Sealed(e, member)
	erasedSlots = slices.DeleteFunc(erasedSlots, func(g *stored.ErasedSlot) bool { return !slices.Contains(held, erasedSlotTable(g)) })
	if len(erasedSlots) < len(held) {
		return problem.New(problem.Unavailable, "a period was sealed during the erasure")
	}
	d.bytes += storedErasedSlotBytes * len(erasedSlots)
	if d.Full() {
		return problem.New(problem.LimitReached,
			"the member is in %d final standings in memory, and the limit is %d; lower --keep-final",
			len(erasedSlots), draftBytes/storedErasedSlotBytes)
	}
	event := &stored.Event{Entity: e.Entity, Member: member, Op: stored.Op_OP_ERASE}
	d.add(&stored.Record{Event: event, Outcome: stored.Outcome_OUTCOME_APPLIED, Stamp: e.Time, ErasedSlots: erasedSlots})
	return nil
}

func erasedSlotTable(g *stored.ErasedSlot) TableID {
	return TableID{Board: g.Board, Period: g.Period, Global: g.Global}
}

// Remember journals an erasure, unless the shard has it that far. One that is not swept bars its
// member's writes, and leaves their entries to be looked for.
func (d *Draft) Remember(e *stored.Erasure, swept bool) error {
	known := d.state.Erasure(e)
	if known != nil && (!swept || !known.Unswept) || slices.ContainsFunc(d.batch.Erasures, func(o *stored.Erasure) bool { return bytes.Equal(o.Key, e.Key) }) {
		return nil
	}
	if known == nil && swept && d.state.erasures.all.Len() >= MaxErasures {
		return problem.New(problem.LimitReached, "the shard has its limit of %d erased members", MaxErasures)
	}
	e = proto.CloneOf(e)
	if e.Unswept, e.Number = !swept, 0; swept {
		d.erased++
		e.Number = d.state.Erased() + d.erased
	}
	d.batch.Erasures = append(d.batch.Erasures, e)
	d.bytes += recordBytes + len(e.KeyName) + len(e.Entity)
	return nil
}

// Pad journals bytes that mean nothing.
func (d *Draft) Pad(padding []byte) { d.batch.Padding, d.bytes = padding, d.bytes+len(padding) }

// SetScrub journals that erasures have left the checkpoints.
func (d *Draft) SetScrub(s *stored.Scrub) { d.batch.Scrub, d.bytes = s, d.bytes+recordBytes }

func (s *State) erase(r *stored.Record, observe Observer) {
	member, erasure := r.Event.Member, &stored.Erasure{Entity: r.Event.Entity, Time: r.Stamp}
	s.hides.remove(subjectKey(erasure.Entity, member))
	for board, b := range s.boards {
		if !b.entity().SubjectTo(erasure) {
			continue
		}
		for key, t := range b.tables() {
			for _, index := range t.whole() {
				if reach, existed := index.Delete(member); existed {
					if s.count(key, -1); observe != nil && key.ranked() && index == &t.visible {
						observe(b.id(board, key), reach, -1)
					}
				}
			}
			b.dropIfEmpty(key)
		}
		s.reschedule(board, b)
	}
	for _, g := range r.ErasedSlots {
		s.addErasedSlot(g)
	}
}

func (s *State) addErasedSlot(g *stored.ErasedSlot) {
	if b := s.boards[g.Board]; b != nil {
		t := b.tableFor(erasedSlotTable(g).key())
		t.erasedSlots = append(t.erasedSlots, g)
		s.meter.Add(erasedSlotBytes)
	}
}
