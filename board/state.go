package board

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/bits"
	"unique"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/rungdb/rung/internal/pb"
	"github.com/rungdb/rung/ranking"
)

// ShardOf places a member. The board plays no part, so all that is known of a member lies in one shard.
func ShardOf(member string, shards int) int {
	shard, _ := bits.Mul64(xxh3.HashString(member), uint64(shards))
	return int(shard)
}

// State is one shard's part of every board.
type State struct {
	boards      map[Incarnation]*shardBoard
	ids         idLog
	sources     sources
	hides       hides
	lastArrival int64
	entries     int
}

// shardBoard is kept small: there is one for each board in each shard.
type shardBoard struct {
	definition unique.Handle[string] // encoded, and shared with the other shards
	version    uint32
	direction  direction
	table      table // the board without periods, as written in this region; others are chained to it
}

// table holds the scores of one period that were written in one region.
type table struct {
	visible ranking.Index
	hidden  *ranking.Index // nil until a member here is hidden
	key     *tableKey      // nil for the zero key
	next    *table
}

type tableKey struct {
	period int64
	origin string
}

// metaTimeBytes precede a stored meta: the time that it was set, by which regions merge it.
const metaTimeBytes = 8

// NewState returns an empty shard.
func NewState() *State {
	return &State{boards: map[Incarnation]*shardBoard{}, sources: newSources(), hides: newHides()}
}

// Entries is the number of scores held, hidden ones included.
func (s *State) Entries() int { return s.entries }

// IDs is the number of event ids remembered.
func (s *State) IDs() int { return s.ids.len() }

// LastArrival is the latest arrival time applied.
func (s *State) LastArrival() int64 { return s.lastArrival }

// Holds reports whether the shard has anything of a board.
func (s *State) Holds(board Incarnation) bool { return s.boards[board] != nil }

// Definitions yields the definition that the shard last used for each of its boards.
func (s *State) Definitions() iter.Seq[*Definition] {
	return func(yield func(*Definition) bool) {
		for _, b := range s.boards {
			d := new(Definition)
			if err := proto.Unmarshal([]byte(b.definition.Value()), d); err != nil {
				panic("board: a definition no longer decodes: " + err.Error())
			}
			if !yield(d) {
				return
			}
		}
	}
}

func (b *shardBoard) tableFor(key tableKey) *table {
	t := &b.table
	for ; t.id() != key; t = t.next {
		if t.next == nil {
			t.next = &table{key: &tableKey{key.period, key.origin}}
		}
	}
	return t
}

func (t *table) id() tableKey {
	if t.key == nil {
		return tableKey{}
	}
	return *t.key
}

func (t *table) index(hidden bool) *ranking.Index {
	if !hidden {
		return &t.visible
	}
	if t.hidden == nil {
		t.hidden = new(ranking.Index)
	}
	return t.hidden
}

// get finds a member whether or not they are hidden.
func (t *table) get(member string) (ranking.Item, bool) {
	it, ok := t.visible.Get(member)
	if !ok && t.hidden != nil {
		return t.hidden.Get(member)
	}
	return it, ok
}

// Observer hears of each change to what readers see: the best place in the order that it touched,
// and how the number of ranked members changed. It may be nil.
type Observer func(board Incarnation, reach ranking.Key, members int)

// Apply takes a batch. It needs the state to itself.
func (s *State) Apply(batch *pb.Batch, observe Observer) error {
	if err := restore(s, batch.Restore, NewState); err != nil {
		return err
	}
	for _, encoded := range batch.Definitions {
		if err := s.define(encoded); err != nil {
			return err
		}
	}
	s.ids.forget(int(batch.ForgetIds))
	s.sources.forget(batch.ForgetSourcesBefore)
	for _, r := range batch.Records {
		if err := s.apply(r, observe); err != nil {
			return err
		}
	}
	for _, board := range batch.Dropped {
		if b := s.boards[board]; b != nil {
			for t := &b.table; t != nil; t = t.next {
				s.entries -= t.visible.Len() + t.index(true).Len()
			}
			delete(s.boards, board)
		}
	}
	return nil
}

// Steps cuts a batch into smaller ones with the same effect, so that readers can be let in between.
func Steps(batch *pb.Batch, records int) iter.Seq[*pb.Batch] {
	return func(yield func(*pb.Batch) bool) {
		step := &pb.Batch{
			Definitions:         batch.Definitions,
			ForgetIds:           batch.ForgetIds,
			ForgetSourcesBefore: batch.ForgetSourcesBefore,
			Restore:             batch.Restore,
		}
		rest := batch.Records
		for ; len(rest) > records; step = new(pb.Batch) {
			step.Records, rest = rest[:records], rest[records:]
			if !yield(step) {
				return
			}
		}
		step.Records, step.Dropped = rest, batch.Dropped
		yield(step)
	}
}

// Replay applies one message of the shard's journal.
func (s *State) Replay(message []byte) error {
	var batch pb.Batch
	if err := proto.Unmarshal(message, &batch); err != nil {
		return err
	}
	return s.Apply(&batch, nil)
}

func (s *State) define(encoded []byte) error {
	var d Definition
	if err := proto.Unmarshal(encoded, &d); err != nil {
		return fmt.Errorf("definition: %w", err)
	}
	b := s.boards[d.Incarnation]
	if b == nil {
		b = &shardBoard{direction: directionOf(&d)}
		s.boards[d.Incarnation] = b
	}
	b.definition, b.version = unique.Make(string(encoded)), d.Version
	return nil
}

func (s *State) apply(r *pb.Record, observe Observer) error {
	e := r.GetEvent()
	s.lastArrival = max(s.lastArrival, e.GetArrival())
	if r.Outcome != pb.Outcome_OUTCOME_APPLIED && r.Outcome != pb.Outcome_OUTCOME_UNCHANGED {
		return nil
	}
	switch e.GetOp() {
	case pb.Op_OP_HIDE:
		if s.hides.set(&pb.Hide{Member: e.Member, Reason: e.Reason, Since: e.Arrival, Until: e.Until, Origin: r.Origin}) {
			s.move(e.Member, true, observe)
		}
		return nil
	case pb.Op_OP_UNHIDE:
		if s.hides.remove(e.Member) {
			s.move(e.Member, false, observe)
		}
		return nil
	}
	b := s.boards[e.GetBoard()]
	if b == nil {
		return fmt.Errorf("a record names board %#x, which the shard has no definition of", e.GetBoard())
	}
	if e.Id != "" {
		s.ids.add(idOf(e))
	}
	if e.Source != "" {
		s.sources.advance(&pb.Source{Name: e.Source, Seq: e.Seq, Heard: e.Arrival})
	}
	if r.Outcome == pb.Outcome_OUTCOME_APPLIED || len(e.Meta) > 0 {
		s.store(b, r, observe)
	}
	return nil
}

func (s *State) store(b *shardBoard, r *pb.Record, observe Observer) {
	e, hidden := r.Event, s.hides.has(r.Event.Member)
	index := b.tableFor(tableKey{r.Period, r.Origin}).index(hidden)
	had := index.Len()
	var reach ranking.Key
	if r.After == nil {
		reach, _ = index.Delete(e.Member)
	} else {
		var meta []byte
		if len(e.Meta) > 0 {
			meta = append(binary.LittleEndian.AppendUint64(nil, uint64(e.Arrival)), e.Meta...)
		}
		reach = b.direction.key(r.After.Score, r.After.Tie, e.Member)
		if old, existed := index.Set(reach, meta); existed && old.Compare(reach) < 0 {
			reach = old
		}
	}
	s.entries += index.Len() - had
	if observe != nil && !hidden {
		observe(e.Board, reach, index.Len()-had)
	}
}

// move takes a member out of every ranking, or puts them back.
func (s *State) move(member string, hide bool, observe Observer) {
	for board, b := range s.boards {
		for t := &b.table; t != nil; t = t.next {
			if !hide && t.hidden == nil {
				continue
			}
			from := t.index(!hide)
			it, ok := from.Get(member)
			if !ok {
				continue
			}
			key, had := it.Key(), t.visible.Len()
			t.index(hide).Set(key, it.Meta)
			from.Delete(member)
			if observe != nil {
				observe(board, key, t.visible.Len()-had)
			}
		}
	}
}
